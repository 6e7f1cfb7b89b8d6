//! A count of things in progress that cannot drift, because ending is being dropped.

use std::sync::Arc;

#[derive(Default)]
pub struct Tally(Arc<()>);

#[derive(Clone)]
pub struct Mark {
    _counted: Arc<()>,
}

impl Tally {
    pub fn mark(&self) -> Mark {
        Mark { _counted: self.0.clone() }
    }

    pub fn count(&self) -> usize {
        Arc::strong_count(&self.0) - 1
    }
}
