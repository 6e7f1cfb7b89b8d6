//! The output of every task in the cluster, a line at a time, each with its task's name.

use std::collections::BTreeSet;

use anyhow::Result;
use futures_util::{FutureExt, StreamExt, future::BoxFuture, stream::FuturesUnordered};
use kafila_api::wire::{AllocationStub, TaskEventType, TaskState};
use kafila_model::{AllocId, LogStream, TaskName};

use crate::{
    alloc,
    client::{ApiError, Client, Endpoint, Watch},
    job::JobFile,
    terminal::{self, Tone},
};

/// A task that never ends its line must not fill our memory.
const LONGEST_LINE: usize = 64 << 10;

pub struct Logs {
    client: Client,
    allocations: Watch<Vec<AllocationStub>>,
    /// The job of a one-job cluster, which labels need not name.
    only_job: Option<String>,
    label_width: usize,
    seen: BTreeSet<(AllocId, TaskName)>,
    readers: FuturesUnordered<BoxFuture<'static, ()>>,
}

impl Logs {
    pub fn new(client: &Client, files: &[JobFile]) -> Self {
        let only_job = if let [file] = files { Some(format!("{}.", file.job.key)) } else { None };
        let mut logs = Self {
            client: client.clone(),
            allocations: client.watch(Endpoint::new("allocations")),
            only_job,
            label_width: 0,
            seen: BTreeSet::new(),
            readers: FuturesUnordered::new(),
        };
        for JobFile { job, .. } in files {
            for group in &job.groups {
                let last = format!("{}.{}[{}]", job.key, group.name, group.count.saturating_sub(1));
                for task in &group.tasks {
                    let label = logs.label(&last, &task.name, group.tasks.len());
                    logs.label_width = logs.label_width.max(label.chars().count());
                }
            }
        }
        logs
    }

    /// Returns only if it fails. It may be cancelled and called again, and loses no line.
    pub async fn follow(&mut self) -> anyhow::Error {
        loop {
            tokio::select! {
                Some(()) = self.readers.next() => {}
                latest = self.allocations.next() => match latest {
                    Ok(latest) => self.read_new(&latest),
                    Err(error) => return error.into(),
                },
            }
        }
    }

    /// Prints what is left, once every task has ended.
    pub async fn finish(&mut self) -> Result<()> {
        let last: Vec<AllocationStub> = self.client.get(Endpoint::new("allocations")).await?;
        self.read_new(&last);
        while self.readers.next().await.is_some() {}
        Ok(())
    }

    fn read_new(&mut self, allocations: &[AllocationStub]) {
        for allocation in allocations {
            for (task, state) in &allocation.task_states {
                if !has_started(state) || !self.seen.insert((allocation.id, task.clone())) {
                    continue;
                }
                let name = self.label(&allocation.name, task, allocation.task_states.len());
                let label = format!("{name:width$} | ", width = self.label_width);
                for stream in [LogStream::Stdout, LogStream::Stderr] {
                    let log = alloc::log(allocation.id, task, stream).with("follow", true);
                    self.readers.push(read(self.client.clone(), log, label.clone()).boxed());
                }
            }
        }
    }

    fn label(&self, allocation: &str, task: &str, tasks_in_group: usize) -> String {
        let short = self.only_job.as_ref().and_then(|job| allocation.strip_prefix(job));
        let name = short.unwrap_or(allocation);
        if tasks_in_group == 1 { name.to_owned() } else { format!("{name}.{task}") }
    }
}

fn has_started(task: &TaskState) -> bool {
    task.started_at.is_some()
        || task.events.iter().any(|event| event.kind == TaskEventType::Started)
}

async fn read(client: Client, log: Endpoint, label: String) {
    let print = |line: &[u8]| terminal::labelled(Tone::Label.of(&label), line);
    let mut pending = Vec::new();
    let copied: Result<(), ApiError> = async {
        let mut download = client.download(log).await?;
        while let Some(data) = download.next().await? {
            split(&mut pending, &data, print);
        }
        Ok(())
    }
    .await;
    if !pending.is_empty() {
        print(&pending);
    }
    // A task may have its logs turned off.
    if let Some(error) = copied.err().filter(|error| !error.is_not_found()) {
        terminal::warn(format!("{label}cannot read the log: {error}"));
    }
}

/// Hands over each line that `data` completes, and keeps the rest in `pending`.
fn split(pending: &mut Vec<u8>, data: &[u8], mut each: impl FnMut(&[u8])) {
    for piece in data.split_inclusive(|byte| *byte == b'\n') {
        let whole = piece.strip_suffix(b"\n");
        pending.extend_from_slice(whole.unwrap_or(piece));
        if whole.is_some() || pending.len() >= LONGEST_LINE {
            each(pending);
            pending.clear();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_are_whole_however_they_arrive_and_never_endless() {
        let (mut pending, mut lengths) = (Vec::new(), Vec::new());
        for data in [&b"a"[..], b"b\n\nc", b"\n", &[b'x'; LONGEST_LINE], b"yy"] {
            split(&mut pending, data, |line| lengths.push(line.len()));
        }
        assert_eq!((lengths, pending), (vec![2, 0, 1, LONGEST_LINE], b"yy".to_vec()));
    }
}
