//! When a check is tried. Until it first passes, extra tries come between the regular ones, so
//! that a new instance gets traffic soon after it listens, however long its `interval`.

use std::time::Duration;

/// About the least that a process takes to start listening.
const SOONEST: Duration = Duration::from_millis(20);

/// An extra try comes after this share of the time waited so far: an app is noticed at most a
/// fifth late, for some thirty tries in its first half minute.
const EARLY_SHARE: u32 = 5;

/// Nearly every app refuses connections at first. Reporting that would be a write for nothing.
const QUIET_START: Duration = Duration::from_secs(1);

/// Times are counted from the first try.
pub struct Schedule {
    interval: Duration,
    latest: Duration,
    next_regular: Duration,
    has_passed: bool,
}

impl Schedule {
    pub fn new(interval: Duration) -> Self {
        let interval = interval.max(SOONEST);
        Self { interval, latest: Duration::ZERO, next_regular: interval, has_passed: false }
    }

    /// Notes a try, and says whether it is a regular one. Only their failures count.
    pub fn begin(&mut self, now: Duration) -> bool {
        self.latest = now;
        let regular = now >= self.next_regular;
        if regular {
            self.next_regular = now.saturating_add(self.interval);
        }
        regular
    }

    pub fn is_past_start(&self) -> bool {
        self.has_passed || self.latest >= QUIET_START.min(self.interval)
    }

    pub fn pause(&mut self, now: Duration, passed: bool) -> Duration {
        if passed && !self.has_passed {
            (self.has_passed, self.next_regular) = (true, now.saturating_add(self.interval));
        }
        let regular = self.next_regular.saturating_sub(now);
        if self.has_passed { regular } else { regular.min((now / EARLY_SHARE).max(SOONEST)) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The time of each try in the first minute, and whether it is regular.
    fn tries(listens_at: Duration) -> Vec<(Duration, bool)> {
        let (mut schedule, mut now) = (Schedule::new(Duration::from_secs(10)), Duration::ZERO);
        let mut tries = Vec::new();
        while now <= Duration::from_mins(1) {
            tries.push((now, schedule.begin(now)));
            now += schedule.pause(now, now >= listens_at);
        }
        tries
    }

    #[test]
    fn a_new_app_is_noticed_soon_and_then_left_to_the_interval() {
        let listens_at = Duration::from_secs(1);
        let passing: Vec<_> =
            tries(listens_at).into_iter().filter(|it| it.0 >= listens_at).collect();
        assert!(passing[0].0 <= Duration::from_millis(1200));
        assert!(passing.windows(2).all(|two| two[1] == (two[0].0 + Duration::from_secs(10), true)));
    }

    #[test]
    fn extra_tries_are_few_and_never_count() {
        let tries = tries(Duration::MAX);
        let regular = tries.iter().filter(|(_, regular)| *regular).map(|(at, _)| at.as_secs());
        assert_eq!(regular.collect::<Vec<_>>(), [10, 20, 30, 40, 50, 60]);
        assert!(tries.len() < 50, "{} tries", tries.len());
    }
}
