//! Arithmetic on wall-clock times that cannot fail.

use std::time::Duration;

use crate::Timestamp;

/// Zero if `end` is before `start`.
pub fn between(start: Timestamp, end: Timestamp) -> Duration {
    end.duration_since(start).try_into().unwrap_or_default()
}

/// A duration too long to add means never.
pub fn later(start: Timestamp, by: Duration) -> Timestamp {
    start.checked_add(by).unwrap_or(Timestamp::MAX)
}
