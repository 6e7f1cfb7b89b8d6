//! An HTTP/1 client that has half-closed looks just like one that has gone. The first is owed its
//! answer, and the second must not wait on a hanging app for ever. So the end of its input is kept
//! from hyper, which would cancel the request, for as long as the answer makes progress.

use std::{
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

use tokio::time::{Instant, Sleep, sleep};

use crate::tally::Gauge;

pub struct HalfClose {
    exchanges: Gauge,
    patience: Duration,
    give_up: Option<Pin<Box<Sleep>>>,
}

impl HalfClose {
    pub fn new(exchanges: Gauge, patience: Duration) -> Self {
        Self { exchanges, patience, give_up: None }
    }

    /// Ready when hyper may learn that the input has ended.
    pub fn poll_end(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        if self.exchanges.is_zero() {
            return Poll::Ready(());
        }
        self.give_up.get_or_insert_with(|| Box::pin(sleep(self.patience))).as_mut().poll(cx)
    }

    /// A client that has gone answers a write with a reset, so this cannot go on.
    pub fn wrote(&mut self) {
        if let Some(give_up) = &mut self.give_up {
            give_up.as_mut().reset(Instant::now() + self.patience);
        }
    }
}
