//! What a leader keeps in memory, updated from each change as the server does.

use std::collections::{BTreeMap, BTreeSet};

use kafila_model::{JobKey, ServiceName, Snapshot, Timestamp};
use kafila_planner::{Plan, frees_room, jobs_affected};
use kafila_routes::{Destination, destination, services_affected};

#[derive(Default)]
pub struct Agenda {
    seen: Snapshot,
    pub dirty: BTreeSet<JobKey>,
    blocked: BTreeSet<JobKey>,
    pub alarms: BTreeMap<JobKey, Timestamp>,
    pub routes: BTreeMap<ServiceName, Destination>,
}

impl Agenda {
    /// A new leader knows only what is stored.
    pub fn new(snapshot: &Snapshot) -> Self {
        let routes = snapshot.service_names().map(|it| (it.clone(), destination(snapshot, it)));
        let dirty = snapshot.job_keys().cloned().collect();
        Self { seen: snapshot.clone(), dirty, routes: routes.collect(), ..Self::default() }
    }

    pub fn catch_up(&mut self, latest: &Snapshot, now: Timestamp) {
        let mut services = BTreeSet::new();
        for key in latest.changed_since(&self.seen) {
            self.dirty.extend(jobs_affected(&self.seen, latest, &key));
            if frees_room(&self.seen, latest, &key) {
                self.dirty.append(&mut self.blocked);
            }
            services.extend(services_affected(&self.seen, latest, &key));
        }
        self.routes.extend(services.into_iter().map(|it| (it.clone(), destination(latest, &it))));
        self.dirty.extend(self.alarms.extract_if(.., |_, at| *at <= now).map(|(job, _)| job));
        self.seen = latest.clone();
    }

    pub fn note(&mut self, job: &JobKey, plan: &Plan) {
        self.alarms.remove(job);
        self.alarms.extend(plan.wake_at.map(|at| (job.clone(), at)));
        self.blocked.remove(job);
        self.blocked.extend(plan.blocked.then(|| job.clone()));
    }
}
