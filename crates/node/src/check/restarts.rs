//! `check_restart`: an allocation's checks appeal for a restart, and get it in the allocation's turn.

use std::{sync::Arc, time::Duration};

use kafila_model::TaskEventKind;
use tokio::sync::watch;

use super::monitor::Monitor;
use crate::{alloc::Alloc, turns::Turn};

/// A turn that nobody else has comes well within this.
const WORTH_A_MENTION: Duration = Duration::from_secs(1);

/// The appeals of one allocation that have yet to be heard.
#[derive(Clone, Default)]
pub struct Appeals(watch::Sender<Vec<Arc<Grounds>>>);

struct Grounds {
    monitor: Monitor,
    why: TaskEventKind,
}

/// Withdrawn when dropped.
pub struct Appeal<'a> {
    appeals: &'a Appeals,
    grounds: Arc<Grounds>,
}

impl Appeals {
    pub fn lodge(&self, monitor: Monitor, why: TaskEventKind) -> Appeal<'_> {
        let grounds = Arc::new(Grounds { monitor, why });
        self.0.send_modify(|all| all.push(grounds.clone()));
        Appeal { appeals: self, grounds }
    }

    pub async fn keep_hearing(&self, alloc: &Alloc) {
        loop {
            self.until(|all| !all.is_empty()).await;
            let turn = alloc.node.turns.ask(alloc.id);
            tokio::select! {
                biased;
                () = self.until(|all| all.is_empty()) => {
                    tracing::info!("{alloc} no longer needs a restart");
                    continue;
                }
                () = self.wait_for(&turn, alloc) => {}
            }
            for grounds in self.0.send_replace(Vec::new()) {
                grounds.monitor.restart_tasks(alloc, &grounds.why);
            }
            // One that the restart has not cured goes to the back of the queue.
            tokio::select! {
                () = alloc.until(|record| record.has_passed() || record.is_ending()) => {}
                () = self.until(|all| !all.is_empty()) => {}
            }
        }
    }

    async fn wait_for(&self, turn: &Turn<'_>, alloc: &Alloc) {
        if tokio::time::timeout(WORTH_A_MENTION, turn.come()).await.is_err() {
            for grounds in self.0.borrow().iter() {
                tracing::warn!(
                    "{alloc} fails check {:?}, and waits for its turn to restart: a group restarts \
                     no more than update.max_parallel instances at once",
                    grounds.monitor.check.name
                );
            }
            turn.come().await;
        }
    }

    async fn until(&self, condition: impl Fn(&[Arc<Grounds>]) -> bool) {
        self.0.subscribe().wait_for(|all| condition(all)).await.ok();
    }
}

impl Appeal<'_> {
    pub fn is_heard(&self) -> bool {
        !self.appeals.0.borrow().iter().any(|it| Arc::ptr_eq(it, &self.grounds))
    }
}

impl Drop for Appeal<'_> {
    fn drop(&mut self) {
        self.appeals.0.send_modify(|all| all.retain(|it| !Arc::ptr_eq(it, &self.grounds)));
    }
}
