use std::io;

use tokio::signal::unix::{Signal, SignalKind, signal};

/// The signals that end an agent. They are caught from the moment this is made.
pub struct StopSignals {
    interrupt: Signal,
    terminate: Signal,
    hangup: Signal,
    hangup_stops: bool,
}

impl StopSignals {
    /// A hangup ends an agent that lives in a terminal. To a service, it is a request to reload.
    pub fn listen(hangup_stops: bool) -> io::Result<Self> {
        Ok(Self {
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
            hangup: signal(SignalKind::hangup())?,
            hangup_stops,
        })
    }

    pub async fn next(&mut self) {
        loop {
            tokio::select! {
                _ = self.interrupt.recv() => return,
                _ = self.terminate.recv() => return,
                _ = self.hangup.recv() => if self.hangup_stops { return },
            }
            tracing::warn!("SIGHUP reloads nothing; restart the agent, which disturbs no task");
        }
    }
}
