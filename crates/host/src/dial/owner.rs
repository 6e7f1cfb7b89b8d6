//! Whose a listening socket is.

use std::{
    collections::{BTreeSet, HashMap},
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use kafila_model::{AllocId, PortHolder};
use tokio::sync::OnceCell;

use crate::{
    dir::{self, HostDir},
    netlink::listeners::Listening,
    process,
    record::{TaskRecord, listeners_file},
    types::Result,
    util::{blocking, lock},
};

/// Naming a stranger reads all of `/proc`, which must not happen for each connection. The answer
/// is not kept for good, since the socket may be handed to the allocation.
const STRANGER_MEMORY: Duration = Duration::from_secs(1);

pub struct Owners {
    dir: HostDir,
    by_port: Mutex<HashMap<u16, Arc<Inquiry>>>,
}

/// One look through `/proc`, shared by all who ask the same question.
struct Inquiry {
    alloc: AllocId,
    listeners: Vec<Listening>,
    finding: OnceCell<Option<(PortHolder, Instant)>>,
}

impl Owners {
    pub fn new(dir: HostDir) -> Self {
        Self { dir, by_port: Mutex::default() }
    }

    /// Who has one of these listeners, if any of them is not the allocation's.
    pub async fn stranger(
        &self,
        alloc: AllocId,
        port: u16,
        listeners: &[Listening],
    ) -> Result<Option<PortHolder>> {
        let inquiry = self.inquiry(alloc, port, listeners);
        let look = || {
            let (dir, listeners) = (self.dir.clone(), listeners.to_vec());
            blocking(move || {
                let foreign = foreign(&dir, alloc, &listeners)?;
                Ok((!foreign.is_empty()).then(|| (holder_of(port, &foreign), Instant::now())))
            })
        };
        let finding = inquiry.finding.get_or_try_init(look).await?;
        Ok(finding.as_ref().map(|(holder, _)| holder.clone()))
    }

    fn inquiry(&self, alloc: AllocId, port: u16, listeners: &[Listening]) -> Arc<Inquiry> {
        let mut by_port = lock(&self.by_port);
        if let Some(last) = by_port.get(&port)
            && (last.alloc, &last.listeners[..]) == (alloc, listeners)
            && !matches!(last.finding.get(), Some(Some((_, at))) if at.elapsed() > STRANGER_MEMORY)
        {
            return last.clone();
        }
        let listeners = listeners.to_vec();
        let inquiry = Arc::new(Inquiry { alloc, listeners, finding: OnceCell::new() });
        by_port.insert(port, inquiry.clone());
        inquiry
    }
}

/// The inodes of the listeners that the allocation neither has open nor has held for it.
fn foreign(dir: &HostDir, alloc: AllocId, listeners: &[Listening]) -> Result<BTreeSet<u64>> {
    let held: BTreeSet<u64> = dir::load(&listeners_file(dir, alloc))?.unwrap_or_default();
    let mut foreign: BTreeSet<_> = listeners.iter().map(|listener| listener.inode).collect();
    foreign.retain(|inode| !held.contains(inode));
    // Twice, because a parent may hand its socket to a new child between listing and looking.
    for _ in 0..2 {
        let tasks = TaskRecord::load_all(dir, alloc)?;
        let running = tasks.iter().filter(|task| task.exit.is_none());
        for inode in running.flat_map(TaskRecord::pids).flat_map(process::sockets) {
            foreign.remove(&inode);
            if foreign.is_empty() {
                return Ok(foreign);
            }
        }
    }
    Ok(foreign)
}

/// The first process that has one of these sockets open.
pub fn holder_of(port: u16, inodes: &BTreeSet<u64>) -> PortHolder {
    let pid =
        process::all().find(|pid| process::sockets(*pid).any(|inode| inodes.contains(&inode)));
    PortHolder { port, process: pid.map(|pid| (pid, process::command_line(pid))) }
}
