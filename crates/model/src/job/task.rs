use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Restart, TaskName, TextMap};

/// A task. Its driver's settings and `env` may hold run-time `${...}`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Task {
    pub name: TaskName,
    pub driver: Driver,
    pub user: Option<String>,
    pub env: TextMap,
    /// The task's own meta, which overlays the group's.
    pub meta: TextMap,
    pub resources: TaskResources,
    pub restart: Restart,
    /// `None` discards the task's output.
    pub logs: Option<LogRotation>,
    /// `None` is the driver's default.
    pub kill_signal: Option<Signal>,
    pub kill_timeout: Duration,
    pub shutdown_delay: Duration,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Driver {
    RawExec(RawExec),
}

impl Driver {
    pub fn kind(&self) -> DriverKind {
        match self {
            Self::RawExec(_) => DriverKind::RawExec,
        }
    }
}

impl Default for Driver {
    fn default() -> Self {
        Self::RawExec(RawExec::default())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum DriverKind {
    RawExec,
}

impl DriverKind {
    pub const ALL: [Self; 1] = [Self::RawExec];

    pub fn name(self) -> &'static str {
        match self {
            Self::RawExec => "raw_exec",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RawExec {
    pub command: String,
    pub args: Vec<String>,
    /// `None` is the task's directory.
    pub work_dir: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskResources {
    /// A share of the processor when it is contended, not a cap.
    pub cpu_mhz: u64,
    pub memory_mb: u64,
    /// The hard limit, where it is above the `memory_mb` that placement counts.
    pub memory_max_mb: Option<u64>,
}

impl TaskResources {
    pub fn memory_limit_mb(&self) -> u64 {
        self.memory_max_mb.unwrap_or(self.memory_mb)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LogRotation {
    pub max_files: u32,
    pub max_file_mb: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LogStream {
    Stdout,
    Stderr,
}

impl LogStream {
    pub fn name(self) -> &'static str {
        match self {
            Self::Stdout => "stdout",
            Self::Stderr => "stderr",
        }
    }
}

/// A signal that a job may name. Numbers differ between architectures, so they stay on the node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Signal {
    Abrt,
    Alrm,
    Hup,
    Int,
    Kill,
    Quit,
    Term,
    Usr1,
    Usr2,
    Winch,
}

impl Signal {
    pub const NAMED: [(&str, Self); 10] = [
        ("SIGABRT", Self::Abrt),
        ("SIGALRM", Self::Alrm),
        ("SIGHUP", Self::Hup),
        ("SIGINT", Self::Int),
        ("SIGKILL", Self::Kill),
        ("SIGQUIT", Self::Quit),
        ("SIGTERM", Self::Term),
        ("SIGUSR1", Self::Usr1),
        ("SIGUSR2", Self::Usr2),
        ("SIGWINCH", Self::Winch),
    ];
}
