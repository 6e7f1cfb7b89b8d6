//! One task, from wherever its record says it is until it is dead.

use std::time::Duration;

use kafila_link::LogPosition;
use kafila_model::{
    Exit, LogStream, Task, TaskEventKind, TaskName, TaskState, Timestamp, between, later,
};

use super::{Alloc, Record, launch, stop};
use crate::{disk::blocking, query::LogFiles};

pub async fn run(alloc: &Alloc, name: &TaskName) {
    loop {
        let state = alloc.record().state(name);
        match state {
            TaskState::Pending => start(alloc, name).await,
            TaskState::Running => supervise(alloc, name).await,
            TaskState::Dead => return,
        }
    }
}

/// Looked up for each use, because an update in place may change its policies.
fn current(alloc: &Alloc, name: &TaskName) -> Task {
    alloc.record().assignment.group.task(name).cloned().unwrap_or_default()
}

async fn start(alloc: &Alloc, name: &TaskName) {
    let not_before = alloc.record().runs.get(name).map(|runs| runs.not_before).unwrap_or_default();
    let delay = between(Timestamp::now(), not_before);
    if delay > Duration::ZERO {
        tokio::time::timeout(delay, alloc.until(|record| record.ending)).await.ok();
    }
    alloc.until(|record| record.ready || record.ending).await;
    if alloc.record().ending {
        return alloc.update(|record| record.finished(name));
    }

    let task = current(alloc, name);
    let launched = alloc.node.host.launch(launch::describe(alloc, &task).await).await;
    match &launched {
        Ok(()) => tracing::debug!("{alloc}: task \"{name}\" started"),
        Err(error) => tracing::warn!("{alloc}: task \"{name}\" could not start: {error}"),
    }
    alloc.update(|record| {
        record.runs_mut(name).attempts.starting(&task.restart, Timestamp::now());
        match launched {
            Ok(()) => record.started(name),
            Err(error) => ended(record, &task, TaskEventKind::StartFailed(error.to_string())),
        }
    });
}

async fn supervise(alloc: &Alloc, name: &TaskName) {
    // An earlier agent may have begun to stop it.
    let signalled = alloc.record().signalled(name).is_some();
    let unasked = if signalled { None } else { exit_while_wanted(alloc, name).await };
    let task = current(alloc, name);
    let exit = match unasked {
        Some(exit) => exit,
        None => stop::kill(alloc, &task).await,
    };
    let (stderr, stderr_end) = last_words(alloc, name).await;
    let event = if unasked.is_some() {
        tracing::warn!("{alloc}: task \"{name}\" ended: {exit}");
        TaskEventKind::Exited { exit, stderr }
    } else {
        TaskEventKind::Killed(exit)
    };
    alloc.update(|record| {
        record.runs_mut(name).stderr_from = stderr_end;
        ended(record, &task, event);
    });
}

/// `None` once the task is to be stopped, and the way is clear for that.
async fn exit_while_wanted(alloc: &Alloc, name: &TaskName) -> Option<Exit> {
    let key = alloc.task_key(name);
    let unwanted = async {
        alloc.until(|record| record.ending || record.is_condemned(name)).await;
        stop::make_way(alloc, &current(alloc, name)).await;
    };
    tokio::select! {
        biased;
        exit = alloc.node.host.wait(&key) => Some(exit),
        () = unwanted => None,
    }
}

async fn last_words(alloc: &Alloc, name: &TaskName) -> (String, LogPosition) {
    let from = alloc.record().runs.get(name).map(|runs| runs.stderr_from).unwrap_or_default();
    let files = LogFiles::new(alloc.directories.logs(), name, LogStream::Stderr);
    let lines = blocking(move || files.last_lines(from)).await;
    lines.unwrap_or_else(|error| (format!("(it cannot be read: {error})"), from))
}

/// A service's task is meant to run for good, so an exit code of 0 is a failure like any other.
fn ended(record: &mut Record, task: &Task, how: TaskEventKind) {
    let (name, policy, now) = (&task.name, &task.restart, Timestamp::now());
    record.note(name, how);
    if record.ending {
        return record.finished(name);
    }
    let runs = record.runs_mut(name);
    let Some(delay) = runs.attempts.failed(policy, now, fastrand::f64()) else {
        let (attempts, interval) = (policy.attempts, policy.interval);
        return record.failed(name, TaskEventKind::NotRestarting { attempts, interval });
    };
    runs.not_before = later(now, delay);
    let status = record.note(name, TaskEventKind::Restarting { delay });
    (status.state, status.restarts) = (TaskState::Pending, status.restarts.saturating_add(1));
}
