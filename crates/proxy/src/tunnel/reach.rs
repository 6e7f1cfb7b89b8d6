//! Whether another node answers. Every link to it shares this, so one failure takes all its
//! instances out of rotation. A scout finds out when it is back, so that no call has to.

use std::{
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use kafila_model::{Backoff, PathFault};
use parking_lot::Mutex;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use super::{Link, LinkKey, dial::dial};
use crate::{mesh::Mesh, peer::is_local};

const SCOUTING: Backoff = Backoff::new(Duration::from_millis(25), Duration::from_secs(1));

#[derive(Default)]
pub struct Reach {
    /// Whether there is an outage, for every call to read without the lock.
    lost: AtomicBool,
    outage: Mutex<Option<Outage>>,
}

struct Outage {
    /// Why the last dial failed. `None` while the only sign is a tunnel that fell silent.
    fault: Option<PathFault>,
    _scout: AbortOnDropHandle<()>,
}

impl Reach {
    pub fn is_lost(&self) -> bool {
        self.lost.load(Relaxed)
    }

    /// What a dial would run into, as far as is known.
    pub(super) fn fault(&self) -> Option<PathFault> {
        self.outage.lock().as_ref()?.fault.clone()
    }

    pub(super) fn lose(self: &Arc<Self>, link: &Link, fault: Option<PathFault>) {
        let mut outage = self.outage.lock();
        let outage = outage.get_or_insert_with(|| {
            let scout = scout(Arc::downgrade(self), link.mesh.clone(), link.key.clone());
            Outage { fault: None, _scout: AbortOnDropHandle::new(tokio::spawn(scout)) }
        });
        outage.fault = fault.or(outage.fault.take());
        self.lost.store(true, Relaxed);
    }

    pub(super) fn regain(&self) {
        let mut outage = self.outage.lock();
        *outage = None;
        self.lost.store(false, Relaxed);
    }
}

async fn scout(reach: Weak<Reach>, mesh: Arc<Mesh>, key: LinkKey) {
    let mut backoff = SCOUTING;
    loop {
        sleep(backoff.next_pause()).await;
        let outcome = dial(&mesh, &key.caller, &key.wanted, key.address).await;
        let Some(reach) = reach.upgrade() else { return };
        match outcome {
            Err(fault @ PathFault::Transport(_)) => {
                if let Some(outage) = &mut *reach.outage.lock() {
                    outage.fault = Some(fault);
                }
            }
            Err(fault) if is_local(&fault) => {}
            // A quarrel over certificates concerns one link, and not the node.
            Ok(_) | Err(_) => return reach.regain(),
        }
    }
}
