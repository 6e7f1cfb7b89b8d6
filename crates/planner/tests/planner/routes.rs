//! The routes that a leader keeps, updated from each change as the server does.

use std::collections::{BTreeMap, BTreeSet};

use kafila_model::{ServiceName, Snapshot};
use kafila_routes::{Destination, destination, services_affected};

#[derive(Default)]
pub struct Routes {
    seen: Snapshot,
    pub to: BTreeMap<ServiceName, Destination>,
}

impl Routes {
    pub fn catch_up(&mut self, latest: &Snapshot) {
        let changed = latest.changed_since(&self.seen);
        let names = changed.iter().flat_map(|key| services_affected(&self.seen, latest, key));
        for name in BTreeSet::from_iter(names) {
            self.to.insert(name.clone(), destination(latest, &name));
        }
        self.seen = latest.clone();
    }
}
