use std::{cell::Cell, time::Duration};

use kafila_model::Timestamp;

/// The time of a plan. Every deadline is tested through it, so none can be left without an alarm.
pub struct Clock {
    pub now: Timestamp,
    alarm: Cell<Option<Timestamp>>,
}

impl Clock {
    pub fn new(now: Timestamp) -> Self {
        Self { now, alarm: Cell::new(None) }
    }

    /// Whether the time has come. If it has not, the job is planned again when it does.
    pub fn reached(&self, at: Timestamp) -> bool {
        if at > self.now {
            self.alarm.set(Some(self.alarm.get().map_or(at, |alarm| alarm.min(at))));
        }
        at <= self.now
    }

    pub fn alarm(&self) -> Option<Timestamp> {
        self.alarm.get()
    }
}

/// A duration too long to add means never.
pub fn later(start: Timestamp, by: Duration) -> Timestamp {
    start.checked_add(by).unwrap_or(Timestamp::MAX)
}
