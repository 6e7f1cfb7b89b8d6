use std::{cell::Cell, time::Duration};

use kafila_model::{Timestamp, later};

/// Nodes report only to a leader, so what a new one finds stored may be long out of date. This is
/// the time that they have to find it and say what is true now.
const ELECTION_GRACE: Duration = Duration::from_secs(15);

/// When a plan is made.
#[derive(Clone, Copy, Debug)]
pub struct Moment {
    pub now: Timestamp,
    /// When the leader's term began.
    pub elected_at: Timestamp,
}

impl Moment {
    /// With no election in recent memory.
    pub fn at(now: Timestamp) -> Self {
        Self { now, elected_at: Timestamp::MIN }
    }
}

/// The time of a plan. Every deadline is tested through it, so none can be left without an alarm.
pub struct Clock {
    pub now: Timestamp,
    /// Before this, nothing is given up on for a silent node or a bad path.
    pub grace_ends: Timestamp,
    alarm: Cell<Option<Timestamp>>,
}

impl Clock {
    pub fn new(Moment { now, elected_at }: Moment) -> Self {
        Self { now, grace_ends: later(elected_at, ELECTION_GRACE), alarm: Cell::new(None) }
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
