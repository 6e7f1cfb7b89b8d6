//! Which jobs need planning, now and later. It is all that a leader keeps in memory, and a new one
//! needs nothing from the last.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use kafila_model::{JobKey, RecordKey, Snapshot, Timestamp};

use crate::{
    Moment, Plan,
    affected::{frees_room, jobs_affected},
    plan,
};

pub struct Agenda {
    seen: Arc<Snapshot>,
    elected_at: Timestamp,
    dirty: BTreeSet<JobKey>,
    blocked: BTreeSet<JobKey>,
    alarms: BTreeMap<JobKey, Timestamp>,
    aside: BTreeSet<JobKey>,
}

impl Agenda {
    /// For a term that starts now, with every job to plan.
    pub fn new(seen: Arc<Snapshot>, now: Timestamp) -> Self {
        Self {
            dirty: seen.job_keys().cloned().collect(),
            seen,
            elected_at: now,
            blocked: BTreeSet::new(),
            alarms: BTreeMap::new(),
            aside: BTreeSet::new(),
        }
    }

    /// The snapshot that plans are made from.
    pub fn basis(&self) -> &Snapshot {
        &self.seen
    }

    pub fn moment(&self, now: Timestamp) -> Moment {
        Moment { now, elected_at: self.elected_at }
    }

    pub fn is_idle(&self) -> bool {
        self.dirty.is_empty()
    }

    pub fn next_alarm(&self) -> Option<Timestamp> {
        self.alarms.values().min().copied()
    }

    /// Takes on the jobs that a change or the clock has touched.
    pub fn catch_up(&mut self, latest: Arc<Snapshot>, now: Timestamp) {
        for key in latest.changed_since(&self.seen) {
            self.dirty.extend(jobs_affected(&self.seen, &latest, &key));
            if !self.blocked.is_empty() && frees_room(&self.seen, &latest, &key) {
                self.dirty.append(&mut self.blocked);
            }
            if let RecordKey::Job(job) = &key {
                self.aside.remove(job);
            }
        }
        for (job, _) in self.alarms.extract_if(.., |_, at| *at <= now) {
            self.aside.remove(&job);
            self.dirty.insert(job);
        }
        self.dirty.retain(|job| !self.aside.contains(job));
        self.seen = latest;
    }

    /// Plans the jobs by priority, each on a snapshot that has the earlier ones' plans. They stay on
    /// the agenda until all is [`committed`](Self::committed).
    pub fn plan(&mut self, now: Timestamp, seed: u64) -> Vec<(JobKey, Plan)> {
        let mut jobs = Vec::from_iter(self.dirty.iter().cloned());
        jobs.sort_by_cached_key(|job| {
            let version = self.seen.current_version(job);
            version.map(|version| (Reverse(version.job.priority), version.created))
        });
        let (mut draft, mut random) = (Snapshot::clone(&self.seen), fastrand::Rng::with_seed(seed));
        let plan_next = |job: JobKey| {
            let plan = plan(&draft, &job, self.moment(now), random.u64(..));
            self.alarms.remove(&job);
            self.alarms.extend(plan.wake_at.map(|at| (job.clone(), at)));
            self.blocked.remove(&job);
            self.blocked.extend(plan.blocked.then(|| job.clone()));
            if !plan.steps.is_empty() {
                draft.advance(plan.steps.iter().flatten().cloned());
            }
            (job, plan)
        };
        jobs.into_iter().map(plan_next).collect()
    }

    pub fn committed(&mut self) {
        self.dirty.clear();
    }

    /// Leaves a job unplanned until that time, or until it is changed, stopped or purged.
    pub fn set_aside(&mut self, job: JobKey, until: Timestamp) {
        self.dirty.remove(&job);
        self.alarms.insert(job.clone(), until);
        self.aside.insert(job);
    }
}
