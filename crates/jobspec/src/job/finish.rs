//! What Nomad does to a job after reading its blocks, and the one thing that kafila does besides.

use std::collections::BTreeSet;

use kafila_spec::{
    Document,
    document::{Network, Service, Task},
    is_run_time,
};
use serde_json::Value as Json;

pub(super) fn as_nomad_does(job: &mut Document) {
    if let Some(periodic) = &mut job.periodic
        && (periodic.cron.is_some() || !periodic.crons.is_empty())
    {
        periodic.spec_type = Some("cron".into());
    }
    for group in &mut job.groups {
        group.networks.iter_mut().for_each(sort_ports);
        group.services.iter_mut().for_each(sidecar_ports);
        group.tasks.iter_mut().for_each(task);
    }
}

fn task(task: &mut Task) {
    task.resources.iter_mut().flat_map(|own| &mut own.networks).for_each(sort_ports);
    let unnamed = task.identities.extract_if(.., |own| ["", "default"].contains(&&*own.name));
    task.identity = unnamed.last();
    for policy in &mut task.scaling {
        policy.kind.insert_str(0, "vertical_");
    }
}

fn sidecar_ports(service: &mut Service) {
    let task = service.connect.iter_mut().flat_map(|connect| &mut connect.sidecar_task);
    let resources = task.flat_map(|task| &mut task.resources);
    resources.flat_map(|own| &mut own.networks).for_each(sort_ports);
}

fn sort_ports(network: &mut Network) {
    network.reserved_ports = network.dynamic_ports.extract_if(.., |port| port.fixed > 0).collect();
}

/// A file's `$${x}` and `${x}` come out of HCL as the same text, which is why Nomad can neither
/// refuse the one nor pass on the other. This escapes again, for the node, each `${` in a task's
/// `config` and `env` that the file did not leave for run time; `deferred` are those that it did.
/// Nomad's own names are filled in however they were written, as they are in Nomad.
pub(super) fn keep_text_as_text(job: &mut Document, deferred: &BTreeSet<String>) {
    for task in job.groups.iter_mut().flat_map(|group| &mut group.tasks) {
        task.env.values_mut().for_each(|text| escape(text, deferred));
        task.config.values_mut().for_each(|value| escape_within(value, deferred));
    }
}

fn escape_within(value: &mut Json, deferred: &BTreeSet<String>) {
    match value {
        Json::String(text) => escape(text, deferred),
        Json::Array(items) => items.iter_mut().for_each(|item| escape_within(item, deferred)),
        Json::Object(map) => map.values_mut().for_each(|item| escape_within(item, deferred)),
        _ => {}
    }
}

fn escape(text: &mut String, deferred: &BTreeSet<String>) {
    let mut parts = text.split("${");
    let mut escaped = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let name = part.split_once('}').map_or("", |(name, _)| name.trim());
        let stays = escaped.ends_with('$') || is_run_time(name) || deferred.contains(name);
        escaped.extend([if stays { "${" } else { "$${" }, part]);
    }
    *text = escaped;
}
