//! What both APIs say alike about the catalog.

use std::collections::{BTreeMap, BTreeSet};

use kafila_model::{CheckStatus, ServiceName, Snapshot};
use kafila_routes::catalog::{self, Instance};

pub fn id(instance: &Instance) -> String {
    format!("_nomad-task-{}-{}", instance.allocation.id, instance.service.id)
}

pub fn check_id(instance: &Instance, check: &CheckStatus) -> String {
    format!("_nomad-check-{}-{}-{}", instance.allocation.id, instance.service.id, check.name)
}

/// Each service, with every tag that any instance of it has.
pub fn tags_by_name(snapshot: &Snapshot) -> BTreeMap<ServiceName, BTreeSet<String>> {
    let tags = |name| {
        let instances = catalog::instances(snapshot, name);
        instances.flat_map(|instance| instance.service.tags.iter().cloned()).collect()
    };
    catalog::names(snapshot).map(|name| (name.clone(), tags(name))).collect()
}
