use std::time::Duration;

use kafila_model::Timestamp;
use serde::{Deserialize, Serialize};

/// An instant, in nanoseconds since 1970.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct UnixNanos(pub i64);

impl From<Timestamp> for UnixNanos {
    fn from(at: Timestamp) -> Self {
        Self(at.as_nanosecond().try_into().unwrap_or(i64::MAX))
    }
}

impl UnixNanos {
    pub fn timestamp(self) -> Timestamp {
        // Every `i64` of nanoseconds is within a timestamp's range.
        Timestamp::from_nanosecond(self.0.into()).unwrap_or_default()
    }
}

/// A length of time, in nanoseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Nanos(pub i64);

impl From<Duration> for Nanos {
    fn from(duration: Duration) -> Self {
        Self(duration.as_nanos().try_into().unwrap_or(i64::MAX))
    }
}

impl Nanos {
    pub fn duration(self) -> Duration {
        Duration::from_nanos(self.0.try_into().unwrap_or_default())
    }
}
