use anyhow::{Context, Result, bail};
use futures_util::future::try_join_all;
use http::Method;
use kafila_api::wire::{AllocationStub, ClientStatus, TaskPhase};
use kafila_model::{AllocId, LogStream, TaskName};

use crate::{
    client::{Client, ClientArgs, Endpoint},
    job, lookup,
    terminal::{self, units},
};

/// Holds the default ten lines of nearly any log. It is doubled until the lines asked for fit.
const FIRST_WINDOW: usize = 16 << 10;

#[derive(clap::Args)]
pub struct LogsArgs {
    /// An allocation's ID or the start of one; with -job, a job's
    id: String,
    /// Needed only if the allocation has several tasks
    #[arg(value_name = "TASK")]
    task_word: Option<String>,
    /// The task, as a flag
    #[arg(long)]
    task: Option<String>,
    /// Take ID as a job, and read its newest running allocation
    #[arg(long)]
    job: bool,
    /// With -job, choose an allocation of this group
    #[arg(long, requires = "job")]
    group: Option<String>,
    /// Print standard output: the default
    #[arg(long)]
    stdout: bool,
    /// Print standard error
    #[arg(long)]
    stderr: bool,
    /// Keep printing until the task ends; both streams, unless one is chosen
    #[arg(short = 'f')]
    follow: bool,
    /// Start near the end: ten lines from it, unless -n or -c says otherwise
    #[arg(long)]
    tail: bool,
    /// Start this many lines from the end
    #[arg(short = 'n', conflicts_with = "bytes")]
    lines: Option<usize>,
    /// Start this many bytes from the end
    #[arg(short = 'c')]
    bytes: Option<usize>,
    /// As in Nomad; IDs are shown in full either way
    #[arg(long)]
    verbose: bool,
    #[command(flatten)]
    client: ClientArgs,
}

/// The whole of a log, as its bytes alone.
pub fn log(allocation: AllocId, task: &TaskName, stream: LogStream) -> Endpoint {
    let endpoint = Endpoint::new("client/fs/logs").join(allocation);
    endpoint.with("task", task).with("type", stream.name()).with("plain", true)
}

impl LogsArgs {
    pub async fn run(self) -> Result<()> {
        let client = self.client.open()?;
        let allocation = match self.job {
            true => self.allocation_of_job(&client).await?,
            false => lookup::allocation(&client, &self.id).await?,
        };
        let task = self.choose_task(&allocation)?;
        let streams: &[LogStream] = match (self.stdout, self.stderr, self.follow) {
            (true, true, _) | (false, false, true) => &[LogStream::Stdout, LogStream::Stderr],
            (false, true, _) => &[LogStream::Stderr],
            (_, false, _) => &[LogStream::Stdout],
        };
        // Read together, each stream goes to its namesake. One alone goes where a pipe finds it.
        let sinks: [fn(&[u8]); 2] = [terminal::raw, terminal::raw_to_stderr];
        let copies = streams.iter().zip(sinks);
        let copies =
            copies.map(|(stream, to)| self.copy(&client, log(allocation.id, task, *stream), to));
        tokio::select! {
            copied = try_join_all(copies) => copied.map(drop),
            () = terminal::closed() => Ok(()),
        }
    }

    fn wanted_task(&self) -> Option<&str> {
        self.task.as_deref().or(self.task_word.as_deref())
    }

    async fn allocation_of_job(&self, client: &Client) -> Result<AllocationStub> {
        let job = lookup::job(client, &self.id).await?;
        let all: Vec<AllocationStub> =
            client.in_namespace(&job.namespace).get(job::allocations(&job.id)).await?;
        let groups = units::list(job.job_summary.summary.keys());
        all.into_iter()
            .filter(|one| self.group.as_deref().is_none_or(|group| &*one.task_group == group))
            .max_by_key(|one| {
                let has_task = match self.wanted_task() {
                    Some(task) => one.task_states.contains_key(task),
                    None => !one.task_states.is_empty(),
                };
                (has_task, one.client_status == ClientStatus::Running, one.create_time)
            })
            .with_context(|| match &self.group {
                Some(group) => format!("no allocation is of group {group:?}; the job has {groups}"),
                None => format!("job \"{}\" has no allocations", job.id),
            })
    }

    fn choose_task<'a>(&self, allocation: &'a AllocationStub) -> Result<&'a TaskName> {
        let (name, tasks) = (&allocation.name, &allocation.task_states);
        let names = units::list(tasks.keys());
        let chosen = match self.wanted_task() {
            Some(wanted) => tasks.get_key_value(wanted),
            None => tasks.first_key_value().filter(|_| tasks.len() == 1),
        };
        match (chosen, self.wanted_task()) {
            (Some((task, state)), _)
                if state.state == TaskPhase::Pending && state.events.is_empty() =>
            {
                bail!("task \"{task}\" of {name} has not started yet")
            }
            (Some((task, _)), _) => Ok(task),
            _ if tasks.is_empty() => bail!("{name} runs no task, so it has no logs"),
            (None, Some(wanted)) => bail!("{name} has no task {wanted:?}; it has {names}"),
            (None, None) => bail!("{name} has several tasks; name one of {names}"),
        }
    }

    async fn copy(&self, client: &Client, log: Endpoint, sink: fn(&[u8])) -> Result<()> {
        let from_end = match (self.bytes, self.lines.or(self.tail.then_some(10))) {
            (None, Some(lines)) => {
                let tail = last_lines(client, &log, lines).await?;
                if !self.follow {
                    sink(&tail);
                    return Ok(());
                }
                Some(tail.len())
            }
            (bytes, _) => bytes,
        };
        let log = from_end.into_iter().fold(log, last_bytes).with("follow", self.follow);
        let mut download = client.download(log).await?;
        while let Some(data) = download.next().await? {
            sink(&data);
        }
        Ok(())
    }
}

fn last_bytes(log: Endpoint, count: usize) -> Endpoint {
    log.with("origin", "end").with("offset", count)
}

async fn last_lines(client: &Client, log: &Endpoint, count: usize) -> Result<bytes::Bytes> {
    let mut window = FIRST_WINDOW;
    loop {
        let text = client.call(Method::GET, last_bytes(log.clone(), window), "".into()).await?;
        match start_of_last(count, &text) {
            Some(start) => return Ok(text.slice(start..)),
            None if text.len() < window => return Ok(text),
            None => window *= 2,
        }
    }
}

/// `None` if that many lines may reach back beyond the start of `text`.
fn start_of_last(count: usize, text: &[u8]) -> Option<usize> {
    let Some(skipped) = count.checked_sub(1) else { return Some(text.len()) };
    let text = text.strip_suffix(b"\n").unwrap_or(text);
    let mut breaks = text.iter().enumerate().rev().filter(|(_, byte)| **byte == b'\n');
    breaks.nth(skipped).map(|(at, _)| at + 1)
}

#[cfg(test)]
mod tests {
    use super::start_of_last;

    #[test]
    fn counts_lines_as_tail_does() {
        let starts = |text: &str| [0, 1, 2, 3].map(|count| start_of_last(count, text.as_bytes()));
        assert_eq!(starts("a\nb\nc\n"), [Some(6), Some(4), Some(2), None]);
        assert_eq!(starts("a\n\nc"), [Some(4), Some(3), Some(2), None]);
        assert_eq!(starts(""), [Some(0), None, None, None]);
    }
}
