//! Pauses that double.

use std::time::Duration;

use tokio::time::{Sleep, sleep};

#[derive(PartialEq)]
pub struct Backoff {
    next: Duration,
    longest: Duration,
}

impl Backoff {
    pub const fn new(first: Duration, longest: Duration) -> Self {
        Self { next: first, longest }
    }

    pub fn wait(&mut self) -> Sleep {
        let pause = self.next;
        self.next = (pause * 2).min(self.longest);
        sleep(pause)
    }
}
