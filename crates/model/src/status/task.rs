use std::{fmt, time::Duration};

use serde::{Deserialize, Serialize};

use crate::Timestamp;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TaskStatus {
    pub state: TaskState,
    pub failed: bool,
    pub restarts: u32,
    pub started_at: Option<Timestamp>,
    pub finished_at: Option<Timestamp>,
    /// The latest few, oldest first.
    pub events: Vec<TaskEvent>,
}

impl TaskStatus {
    /// The latest thing that went wrong.
    pub fn last_failure(&self) -> Option<&TaskEventKind> {
        self.events.iter().rev().map(|event| &event.kind).find(|kind| {
            matches!(kind, TaskEventKind::Exited { .. } | TaskEventKind::StartFailed(_))
        })
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TaskState {
    #[default]
    Pending,
    Running,
    Dead,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TaskEvent {
    pub at: Timestamp,
    pub kind: TaskEventKind,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum TaskEventKind {
    Received,
    Started,
    StartFailed(String),
    /// The task ended without being asked to. `stderr` is its last few lines.
    Exited {
        exit: Exit,
        stderr: String,
    },
    CheckFailed {
        check: String,
        outcome: String,
    },
    Restarting {
        delay: Duration,
    },
    NotRestarting {
        attempts: u32,
        interval: Duration,
    },
    SiblingFailed(crate::TaskName),
    Killing {
        timeout: Duration,
    },
    Killed(Exit),
}

impl fmt::Display for TaskEventKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Received => f.write_str("received by the node"),
            Self::Started => f.write_str("started"),
            Self::StartFailed(error) => write!(f, "could not start: {error}"),
            Self::Exited { exit, stderr } if stderr.is_empty() => exit.fmt(f),
            Self::Exited { exit, stderr } => write!(f, "{exit}; last of stderr: {stderr}"),
            Self::CheckFailed { check, outcome } => {
                write!(f, "restarting because check {check:?} keeps failing: {outcome}")
            }
            Self::Restarting { delay } => write!(f, "restarting in {delay:.1?}"),
            Self::NotRestarting { attempts, interval } => {
                write!(f, "not restarting: all {attempts} attempts in {interval:?} are used")
            }
            Self::SiblingFailed(task) => write!(f, "stopping because task \"{task}\" failed"),
            Self::Killing { timeout } => write!(f, "asked to stop, with {timeout:?} to do so"),
            Self::Killed(exit) => write!(f, "stopped: {exit}"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exit {
    Code(i32),
    Signal(i32),
    OutOfMemory {
        limit_mb: u64,
    },
    /// The process outlived its parent, which alone could learn how it ended.
    Unknown,
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Code(code) => write!(f, "exit code {code}"),
            Self::Signal(signal) => write!(f, "killed by signal {signal}"),
            Self::OutOfMemory { limit_mb } => write!(f, "out of memory, limit {limit_mb} MiB"),
            Self::Unknown => f.write_str("exited with an unknown code"),
        }
    }
}
