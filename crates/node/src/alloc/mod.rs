//! One allocation. Its steps (set-up, tasks, checks) run side by side and meet only in its
//! [`Record`]: each changes the record, and waits for the record to say what it needs.

mod directories;
mod launch;
mod life;
mod record;
mod restart;
mod resume;
mod services;
mod setup;
mod stop;
mod task;

use std::{io, sync::Arc};

pub use directories::Directories;
use kafila_host::TaskKey;
use kafila_model::{AllocId, Assignment, TaskName};
pub use life::{live, remove_files};
pub use record::Record;
pub use resume::KnownRuns;
use tokio::sync::{Mutex, watch};
use tokio_util::sync::CancellationToken;

use crate::shared::Shared;

pub struct Alloc {
    pub id: AllocId,
    pub node: Arc<Shared>,
    pub directories: Directories,
    /// Cancelled once the server has no more use for the allocation, or for its logs.
    pub removed: CancellationToken,
    /// The server's latest. The record's is the one in force.
    wanted: watch::Sender<Assignment>,
    record: watch::Sender<Record>,
    /// What is on disk. The lock keeps an older record from being written over a newer one.
    saved: Mutex<Option<Record>>,
}

impl Alloc {
    pub fn new(node: Arc<Shared>, mut record: Record) -> Arc<Self> {
        let id = record.assignment.allocation.id;
        record.settle();
        let alloc = Self {
            id,
            directories: Directories::new(&node.alloc_dir, id),
            node,
            removed: CancellationToken::new(),
            wanted: watch::Sender::new(record.assignment.clone()),
            record: watch::Sender::new(record),
            saved: Mutex::default(),
        };
        alloc.republish();
        Arc::new(alloc)
    }

    pub fn assign(&self, assignment: Assignment) {
        if *self.wanted.borrow() != assignment {
            self.wanted.send_replace(assignment);
        }
    }

    pub fn stop(&self, hurried: bool) {
        self.update(|record| {
            record.ending = true;
            record.hurried |= hurried;
        });
    }

    pub fn remove(&self) {
        self.stop(false);
        self.removed.cancel();
    }

    /// Not to be held across an update or an `await`.
    pub fn record(&self) -> watch::Ref<'_, Record> {
        self.record.borrow()
    }

    pub fn subscribe(&self) -> watch::Receiver<Record> {
        self.record.subscribe()
    }

    pub async fn until(&self, condition: impl FnMut(&Record) -> bool) {
        // The sender is `self`'s, so the channel cannot close.
        self.subscribe().wait_for(condition).await.ok();
    }

    /// Changes the record, and with it the status, the proxy's table and the file on disk. An
    /// allocation that has ended never changes again.
    pub fn update(&self, change: impl FnOnce(&mut Record)) {
        self.record.send_if_modified(|record| {
            if record.status.phase.has_ended() {
                return false;
            }
            let before = record.clone();
            change(record);
            record.settle();
            if record.status != before.status {
                self.node.unreported.add(self.id);
            }
            self.publish(record);
            *record != before
        });
    }

    pub fn republish(&self) {
        self.publish(&self.record());
        self.node.unreported.add(self.id);
    }

    fn publish(&self, record: &Record) {
        let Shared { routing, keyring, info, .. } = &*self.node;
        routing.set_site(self.id, record.site(&routing.cluster(), info));
        if let Some(keyring) = keyring {
            keyring.need(self.id, record.mesh_names());
        }
    }

    async fn save(&self) -> io::Result<()> {
        let mut saved = self.saved.lock().await;
        let record = self.record().clone();
        if saved.as_ref() != Some(&record) {
            self.node.disk.allocation(self.id).save(record.clone()).await?;
            *saved = Some(record);
        }
        Ok(())
    }

    pub fn task_key(&self, task: &TaskName) -> TaskKey {
        TaskKey { alloc: self.id, task: task.clone() }
    }
}

impl std::fmt::Display for Alloc {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} ({})", self.wanted.borrow().allocation.name(), self.id.short())
    }
}
