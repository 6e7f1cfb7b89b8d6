//! Keeps something that fails out of rotation, for longer each time. Reading it takes no lock.

use std::{
    sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use tokio::time::Instant;

/// Longer than a dial to another node may take, so that a gateway's probe has its verdict before
/// traffic would return.
const FIRST: Duration = Duration::from_secs(3);
/// The longest that a sidecar, which has no probes, overlooks an app's recovery.
const LONGEST: Duration = Duration::from_secs(30);

pub struct Ejection {
    epoch: Instant,
    /// Milliseconds after `epoch`; zero while all is well.
    until: AtomicU64,
    failures: AtomicU32,
}

impl Ejection {
    pub fn new() -> Self {
        Self { epoch: Instant::now(), until: AtomicU64::new(0), failures: AtomicU32::new(0) }
    }

    pub fn is_ejected(&self) -> bool {
        let until = self.until.load(Relaxed);
        until != 0 && self.epoch.elapsed() < Duration::from_millis(until)
    }

    /// Ejects once more than `tolerated` failures have come in a row.
    pub fn fail(&self, tolerated: u32) {
        // Calls that were under way together are one failure.
        if self.is_ejected() {
            return;
        }
        if let Some(repeats) = self.failures.fetch_add(1, Relaxed).checked_sub(tolerated) {
            self.eject_for(FIRST.saturating_mul(2_u32.saturating_pow(repeats)).min(LONGEST));
        }
    }

    pub fn eject_for(&self, period: Duration) {
        self.until.store((self.epoch.elapsed() + period).as_millis() as u64, Relaxed);
    }

    pub fn succeed(&self) {
        // Most calls succeed, and should not fight over a cache line to say so.
        if self.failures.load(Relaxed) != 0 || self.until.load(Relaxed) != 0 {
            self.failures.store(0, Relaxed);
            self.until.store(0, Relaxed);
        }
    }
}
