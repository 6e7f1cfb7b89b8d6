//! All that the node knows of an allocation, and all that the next agent needs to carry on.

use std::{collections::BTreeMap, sync::Arc};

use kafila_link::{LogPosition, Order};
use kafila_model::{
    AllocId, AllocStatus, Allocation, Assignment, Phase, TaskEvent, TaskEventKind, TaskName,
    TaskState, TaskStatus, Timestamp,
};
use serde::{Deserialize, Serialize};

use super::restart::Attempts;

/// As many as Nomad keeps.
const EVENTS_KEPT: usize = 10;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub assignment: Assignment,
    pub status: AllocStatus,
    pub(super) stage: Stage,
    pub(super) runs: BTreeMap<TaskName, Runs>,
    /// It was told to stop, or one of its tasks has failed for good.
    pub(super) ending: bool,
    /// Skip `shutdown_delay`.
    pub(super) hurried: bool,
    /// Its tasks were lost with the machine, and may have been replaced since.
    #[serde(skip)]
    pub(super) in_doubt: bool,
    /// This agent has seen to the network and the routes, so tasks may start.
    #[serde(skip)]
    pub(super) ready: bool,
}

/// How much of the allocation exists, apart from its tasks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stage {
    Nothing,
    Directories,
    /// It has its network and its listeners too, and so a site in the proxy's table.
    Routed,
}

/// What one task's next start depends on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Runs {
    pub attempts: Attempts,
    pub not_before: Timestamp,
    /// A check has failed too often, so the running task is to be stopped and started again.
    pub condemned: bool,
    /// When the running task was sent its `kill_signal`.
    #[serde(default)]
    pub signalled: Option<Timestamp>,
    /// Where the stderr of earlier runs ends.
    pub stderr_from: LogPosition,
}

impl Record {
    pub fn new(id: AllocId, order: Order) -> Self {
        let (assignment, phase) = match order {
            Order::Run(assignment) => (assignment, Phase::Pending),
            Order::Stop { .. } => (nothing_to_run(id), Phase::Complete),
        };
        let version = assignment.allocation.version;
        let mut record = Self {
            status: AllocStatus { phase, version, ..AllocStatus::default() },
            assignment,
            stage: Stage::Nothing,
            runs: BTreeMap::new(),
            ending: false,
            hurried: false,
            in_doubt: false,
            ready: false,
        };
        for task in &record.assignment.group.clone().tasks {
            record.note(&task.name, TaskEventKind::Received);
        }
        record
    }

    pub fn is_ending(&self) -> bool {
        self.ending
    }

    pub fn state(&self, task: &TaskName) -> TaskState {
        self.status.tasks.get(task).map_or(TaskState::Dead, |task| task.state)
    }

    pub(super) fn is_condemned(&self, task: &TaskName) -> bool {
        self.runs.get(task).is_some_and(|runs| runs.condemned)
    }

    pub(super) fn signalled(&self, task: &TaskName) -> Option<Timestamp> {
        self.runs.get(task)?.signalled
    }

    pub(super) fn runs_mut(&mut self, task: &TaskName) -> &mut Runs {
        self.runs.entry(task.clone()).or_default()
    }

    /// Adds an event to a task's status, and returns that for whatever else the event changes.
    pub(super) fn note(&mut self, task: &TaskName, kind: TaskEventKind) -> &mut TaskStatus {
        let status = self.status.tasks.entry(task.clone()).or_default();
        status.events.push(TaskEvent { at: Timestamp::now(), kind });
        status.events.drain(..status.events.len().saturating_sub(EVENTS_KEPT));
        status
    }

    pub(super) fn started(&mut self, task: &TaskName) {
        self.status.phase = Phase::Running;
        let runs = self.runs_mut(task);
        (runs.condemned, runs.signalled) = (false, None);
        let status = self.note(task, TaskEventKind::Started);
        (status.state, status.started_at) = (TaskState::Running, Some(Timestamp::now()));
    }

    /// Has a running task restarted, as its restart policy allows.
    pub fn condemn(&mut self, task: &TaskName, why: TaskEventKind) {
        if self.state(task) == TaskState::Running && !self.ending && !self.is_condemned(task) {
            self.runs_mut(task).condemned = true;
            self.note(task, why);
        }
    }

    pub(super) fn finished(&mut self, task: &TaskName) {
        if let Some(status) = self.status.tasks.get_mut(task) {
            (status.state, status.finished_at) = (TaskState::Dead, Some(Timestamp::now()));
        }
    }

    /// A task that fails for good takes the allocation with it.
    pub(super) fn failed(&mut self, task: &TaskName, why: TaskEventKind) {
        self.note(task, why).failed = true;
        self.finished(task);
        self.ending = true;
        for sibling in &self.assignment.group.clone().tasks {
            if self.state(&sibling.name) != TaskState::Dead {
                self.note(&sibling.name, TaskEventKind::SiblingFailed(task.clone()));
            }
        }
    }
}

/// Stands in for the assignment of an allocation that was stopped before it reached the node.
fn nothing_to_run(id: AllocId) -> Assignment {
    Assignment {
        allocation: Arc::new(Allocation { id, ..Allocation::default() }),
        group: Arc::default(),
        job_name: String::new(),
        region: String::new(),
    }
}
