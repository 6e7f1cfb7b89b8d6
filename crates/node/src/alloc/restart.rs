//! A task's `restart` block, applied to its failures.

use std::time::Duration;

use kafila_model::{Restart, RestartMode, Timestamp, between};
use serde::{Deserialize, Serialize};

/// Up to this share is added to each delay, as in Nomad, so that tasks which failed together do
/// not all start together.
const JITTER: f64 = 0.25;

/// Keeps a policy with no delay from spinning on a command that fails at once.
const BETWEEN_STARTS: Duration = Duration::from_millis(100);

/// The restarts of the current interval.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Attempts {
    since: Option<Timestamp>,
    used: u32,
    latest_start: Timestamp,
}

impl Attempts {
    pub fn starting(&mut self, policy: &Restart, now: Timestamp) {
        self.latest_start = now;
        self.roll_over(policy, now);
    }

    /// A start or a failure that follows the end of an interval begins the next.
    fn roll_over(&mut self, policy: &Restart, now: Timestamp) {
        if self.since.is_none_or(|since| between(since, now) >= policy.interval) {
            (self.since, self.used) = (Some(now), 0);
        }
    }

    /// How long to wait before the next start; `None` if there is to be none. `luck` is in `0..1`.
    pub fn failed(&mut self, policy: &Restart, now: Timestamp, luck: f64) -> Option<Duration> {
        self.roll_over(policy, now);
        self.used = self.used.saturating_add(1);
        let delay = policy.delay.saturating_add(policy.delay.mul_f64(JITTER * luck));
        let delay = delay.max(BETWEEN_STARTS.saturating_sub(between(self.latest_start, now)));
        match policy.mode {
            _ if self.used <= policy.attempts => Some(delay),
            RestartMode::Fail => None,
            RestartMode::Delay => {
                let elapsed = between(self.since.unwrap_or(now), now);
                Some(policy.interval.saturating_sub(elapsed).max(delay))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The delays, in seconds, given to a task that starts at 0 and fails at each of these times.
    fn delays(mode: RestartMode, attempts: u32, failures: &[i64]) -> Vec<Option<u64>> {
        let (interval, delay) = (Duration::from_secs(100), Duration::from_secs(8));
        let policy = Restart { attempts, interval, delay, mode };
        let at = |second| Timestamp::from_second(second).unwrap();
        let mut tracker = Attempts::default();
        tracker.starting(&policy, at(0));
        let fail = |second: &i64| {
            let delay = tracker.failed(&policy, at(*second), 0.0)?.as_secs();
            tracker.starting(&policy, at(second + delay as i64));
            Some(delay)
        };
        failures.iter().map(fail).collect()
    }

    #[test]
    fn fails_once_an_intervals_attempts_are_used() {
        assert_eq!(delays(RestartMode::Fail, 2, &[1, 10, 20]), [Some(8), Some(8), None]);
        assert_eq!(delays(RestartMode::Fail, 0, &[500]), [None]);
    }

    #[test]
    fn each_interval_has_its_own_attempts() {
        assert_eq!(delays(RestartMode::Fail, 1, &[1, 150, 160]), [Some(8), Some(8), None]);
    }

    #[test]
    fn delay_mode_waits_out_the_interval() {
        let expected = [Some(8), Some(70), Some(8), Some(80)];
        assert_eq!(delays(RestartMode::Delay, 1, &[1, 30, 101, 120]), expected);
    }

    #[test]
    fn jitter_adds_up_to_a_quarter_and_an_instant_failure_waits() {
        let delay = |delay, luck| {
            let policy = Restart { delay, ..Restart::default() };
            Attempts::default().failed(&policy, Timestamp::UNIX_EPOCH, luck)
        };
        assert_eq!(delay(Duration::from_secs(8), 1.0), Some(Duration::from_secs(10)));
        assert_eq!(delay(Duration::ZERO, 0.5), Some(BETWEEN_STARTS));
    }
}
