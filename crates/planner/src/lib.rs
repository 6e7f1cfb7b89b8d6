//! Snapshot to plan: placement, rollouts, drains and rescheduling.
//!
//! The planner is a pure function of a snapshot, the time and a seed, and plans one job at a time.
//! It keeps no state, so a plan that is cut short or a leader that is replaced loses nothing.
//! `stages` is the place to start reading, and `agenda` says which jobs to plan.
//!
//! An inner crate of kafila, not a public API.

mod affected;
mod agenda;
mod clock;
mod collect;
mod deployment;
mod draft;
mod explain;
mod gateways;
mod health;
mod in_place;
mod moves;
mod placement;
mod preview;
mod reschedule;
mod retire;
mod roster;
mod silence;
mod staffing;
mod stages;
mod view;

pub use agenda::Agenda;
pub use clock::Moment;
pub use deployment::{Progress, progress};
pub use explain::{avoided, explain};
use kafila_model::{Change, JobKey, Snapshot, Timestamp};
pub use preview::{Preview, Updates, preview};

#[derive(Clone, Debug, Default)]
pub struct Plan {
    /// To be committed in order. Each step is atomic and leaves a valid cluster, whether or not the
    /// rest follow. A step has a few changes at most, and no record is in two steps.
    pub steps: Vec<Vec<Change>>,
    /// When time alone may change the plan.
    pub wake_at: Option<Timestamp>,
    /// Something waits for room: plan the job again when a change may have made some.
    pub blocked: bool,
}

/// What should change for one job. Planning again after these steps changes nothing.
pub fn plan(snapshot: &Snapshot, job: &JobKey, moment: Moment, seed: u64) -> Plan {
    let mut draft = draft::Draft::new(snapshot, seed);
    let settled = stages::settle(&mut draft, job, moment, staffing::Pace::AsTheJobSays);
    Plan { steps: draft.into_steps(), wake_at: settled.wake_at, blocked: settled.blocked }
}
