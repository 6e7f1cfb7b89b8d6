//! Runs the planner on the jobs that a change or the clock has touched, and commits what it says.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use kafila_model::{Change, JobKey, Snapshot, Timestamp};
use kafila_planner::{frees_room, jobs_affected, plan};

use crate::{ServerError, state::State};

/// Returns when a commit fails. It may yet be applied, and planning without knowing would place
/// its allocations twice, so the term has to end: the next lease fences it off.
pub async fn run(state: &State) -> ServerError {
    let mut agenda = Agenda::new(state.snapshot());
    loop {
        agenda.catch_up(state.snapshot(), Timestamp::now());
        if agenda.dirty.is_empty() {
            let changed = state.wait_for(|snapshot| snapshot.revision > agenda.seen.revision);
            let pause = agenda.until_next_alarm(Timestamp::now());
            tokio::time::timeout(pause, changed).await.ok();
            continue;
        }
        let steps = agenda.plan(Timestamp::now());
        match commit(state, &agenda.seen, steps).await {
            Ok(Committed::All) => agenda.dirty.clear(),
            Ok(Committed::Overtaken) => {}
            Err(error) => return error,
        }
    }
}

/// Which jobs need planning, now and later.
struct Agenda {
    seen: Arc<Snapshot>,
    dirty: BTreeSet<JobKey>,
    blocked: BTreeSet<JobKey>,
    alarms: BTreeMap<JobKey, Timestamp>,
}

impl Agenda {
    fn new(seen: Arc<Snapshot>) -> Self {
        let dirty = seen.job_keys().cloned().collect();
        Self { seen, dirty, blocked: BTreeSet::new(), alarms: BTreeMap::new() }
    }

    fn catch_up(&mut self, latest: Arc<Snapshot>, now: Timestamp) {
        for key in latest.changed_since(&self.seen) {
            self.dirty.extend(jobs_affected(&self.seen, &latest, &key));
            if !self.blocked.is_empty() && frees_room(&self.seen, &latest, &key) {
                self.dirty.append(&mut self.blocked);
            }
        }
        self.dirty.extend(self.alarms.extract_if(.., |_, at| *at <= now).map(|(job, _)| job));
        self.seen = latest;
    }

    fn until_next_alarm(&self, now: Timestamp) -> Duration {
        let until = |at: &Timestamp| at.duration_since(now).try_into().unwrap_or(Duration::ZERO);
        self.alarms.values().min().map_or(Duration::MAX, until)
    }

    /// Plans the dirty jobs by priority, each on a snapshot that has the earlier ones' plans.
    fn plan(&mut self, now: Timestamp) -> Vec<Vec<Change>> {
        let mut jobs = Vec::from_iter(&self.dirty);
        jobs.sort_by_cached_key(|job| {
            let version = self.seen.current_version(job);
            version.map(|version| (Reverse(version.job.priority), version.created))
        });
        let mut draft = Snapshot::clone(&self.seen);
        let mut steps = Vec::new();
        for job in jobs {
            let plan = plan(&draft, job, now, fastrand::u64(..));
            match plan.wake_at {
                Some(at) => self.alarms.insert(job.clone(), at),
                None => self.alarms.remove(job),
            };
            if plan.blocked {
                self.blocked.insert(job.clone());
            } else {
                self.blocked.remove(job);
            }
            draft.advance(plan.steps.iter().flatten().cloned());
            steps.extend(plan.steps);
        }
        steps
    }
}

enum Committed {
    All,
    /// Another write came first. The steps committed so far are valid on their own.
    Overtaken,
}

/// Packs whole steps into as few transactions as the store allows.
async fn commit(
    state: &State,
    basis: &Snapshot,
    steps: Vec<Vec<Change>>,
) -> Result<Committed, ServerError> {
    let mut steps = steps.into_iter().filter(|step| !step.is_empty()).peekable();
    while let Some(mut changes) = steps.next() {
        let limit = state.transaction_limit();
        while let Some(step) = steps.next_if(|step| changes.len() + step.len() <= limit) {
            changes.extend(step);
        }
        if state.commit(basis, &[], &changes).await?.is_none() {
            return Ok(Committed::Overtaken);
        }
    }
    Ok(Committed::All)
}
