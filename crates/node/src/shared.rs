use std::{
    collections::BTreeSet,
    path::PathBuf,
    sync::{Mutex, MutexGuard, PoisonError},
};

use kafila_host::Host;
use kafila_model::{AllocId, NodeInfo};
use tokio::sync::Notify;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{disk::Disk, keyring::Keyring, routing::Routing, servers::KnownServers, turns::Turns};

/// What every allocation needs of its node.
pub struct Shared {
    pub info: NodeInfo,
    pub alloc_dir: PathBuf,
    pub disk: Disk,
    pub host: Host,
    pub routing: Routing,
    /// `None` on a node that is alone.
    pub keyring: Option<Keyring>,
    pub servers: KnownServers,
    pub unreported: Unreported,
    pub turns: Turns,
    /// Cancelled once a server's orders have been taken.
    pub welcomed: CancellationToken,
    pub background: Background,
}

/// The allocations whose status has changed since it was last sent.
#[derive(Default)]
pub struct Unreported {
    ids: Mutex<BTreeSet<AllocId>>,
    added: Notify,
}

impl Unreported {
    pub fn add(&self, id: AllocId) {
        lock(&self.ids).insert(id);
        self.added.notify_waiters();
    }

    pub async fn until_any(&self) {
        let added = self.added.notified();
        if lock(&self.ids).is_empty() {
            added.await;
        }
    }

    pub fn take(&self, most: usize) -> Vec<AllocId> {
        let mut ids = lock(&self.ids);
        std::iter::from_fn(|| ids.pop_first()).take(most).collect()
    }
}

/// Work that lasts as long as the node.
#[derive(Default)]
pub struct Background {
    pub over: CancellationToken,
    tracker: TaskTracker,
}

impl Background {
    pub fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.tracker.spawn(self.over.clone().run_until_cancelled_owned(work));
    }

    pub async fn stop(&self) {
        self.over.cancel();
        self.tracker.close();
        self.tracker.wait().await;
    }
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
