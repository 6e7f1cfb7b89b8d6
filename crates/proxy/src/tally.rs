//! A count of things in progress that cannot drift, because ending is being dropped.

use std::sync::{Arc, Weak};

#[derive(Default)]
pub struct Tally(Arc<()>);

#[derive(Clone)]
pub struct Mark {
    _counted: Arc<()>,
}

/// Reads a tally from elsewhere.
pub struct Gauge(Weak<()>);

impl Gauge {
    pub fn is_zero(&self) -> bool {
        self.0.strong_count() <= 1
    }
}

impl Tally {
    pub fn gauge(&self) -> Gauge {
        Gauge(Arc::downgrade(&self.0))
    }

    pub fn mark(&self) -> Mark {
        Mark { _counted: self.0.clone() }
    }

    pub fn count(&self) -> usize {
        Arc::strong_count(&self.0) - 1
    }
}
