//! The pauses between tries.

use std::time::Duration;

use kafila_model::Backoff;

/// Most faults pass in an instant, such as a port that another allocation is just giving up. And
/// whoever has just put a lasting one right is waiting to see it clear.
pub const RETRY: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(10));
