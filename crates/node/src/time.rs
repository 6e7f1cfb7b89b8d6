//! Spans between wall-clock times, which outlast the agent, and pauses between tries.

use std::time::Duration;

use kafila_model::{Backoff, Timestamp};

/// Most faults pass in an instant, such as a port that another allocation is just giving up. And
/// whoever has just put a lasting one right is waiting to see it clear.
pub const RETRY: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(10));

/// Zero if `later` is not.
pub fn between(earlier: Timestamp, later: Timestamp) -> Duration {
    later.duration_since(earlier).try_into().unwrap_or_default()
}

pub fn after(start: Timestamp, pause: Duration) -> Timestamp {
    start.checked_add(pause).unwrap_or(Timestamp::MAX)
}
