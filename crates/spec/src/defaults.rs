//! Nomad's defaults, and the policies that pass from job to group to task.
//!
//! Filling a document a second time changes nothing, so a job that is read back and submitted
//! again is the same job.

use kafila_model::interpolate::expand;

use crate::{
    document::*,
    schema::{Nanos, Shape},
};

const fn seconds(count: i64) -> Option<Nanos> {
    Some(Nanos(count * 1_000_000_000))
}

pub(crate) const STAGGER: Option<Nanos> = seconds(30);

/// A block whose unset fields come from an outer one.
trait Inherit: Default {
    fn inherit(&mut self, outer: &Self);
}

macro_rules! inherit {
    ($($block:ident { $($field:ident),* })*) => {$(
        impl Inherit for $block {
            fn inherit(&mut self, Self { $($field),* }: &Self) {
                $(if self.$field.is_none() {
                    self.$field.clone_from($field);
                })*
            }
        }
    )*};
}

inherit! {
    Update {
        stagger, max_parallel, health_check, min_healthy_time, healthy_deadline, progress_deadline,
        canary, auto_revert, auto_promote
    }
    Restart { interval, attempts, delay, mode, render_templates }
    Reschedule { attempts, interval, delay, delay_function, max_delay, unlimited }
    Migrate { max_parallel, health_check, min_healthy_time, healthy_deadline }
    EphemeralDisk { sticky, migrate, size }
    Logs { max_files, max_file_size, enabled, disabled }
}

fn inherit<'a, T: Inherit + 'a>(block: &mut Option<T>, outer: impl IntoIterator<Item = &'a T>) {
    for outer in outer {
        block.get_or_insert_default().inherit(outer);
    }
}

/// For the fields where clients send a zero to mean "not given".
fn unless_set<T: Shape>(field: &mut T, default: impl Into<T>) {
    if !field.is_set() {
        *field = default.into();
    }
}

pub(crate) fn fill(job: &mut Document) {
    job.stamp(ServerFields::default());
    unless_set(&mut job.id, job.name.clone());
    unless_set(&mut job.name, job.id.clone());
    unless_set(&mut job.region, "global".to_owned());
    unless_set(&mut job.namespace, "default".to_owned());
    unless_set(&mut job.kind, "service".to_owned());
    unless_set(&mut job.priority, 50);
    unless_set(&mut job.all_at_once, false);
    unless_set(&mut job.datacenters, ["*".to_owned()]);
    unless_set(&mut job.node_pool, "default".to_owned());
    let Document { parent_id, dispatch_token, consul_namespace, vault_namespace, .. } = job;
    for text in [parent_id, dispatch_token, consul_namespace, vault_namespace] {
        text.get_or_insert_default();
    }
    placement(&mut job.constraints, &mut job.affinities, &mut job.spreads);
    let mut groups = std::mem::take(&mut job.groups);
    groups.iter_mut().for_each(|each| group(each, job));
    job.groups = groups;
}

fn placement(constraints: &mut [Constraint], affinities: &mut [Affinity], spreads: &mut [Spread]) {
    for constraint in constraints {
        unless_set(&mut constraint.operator, "=");
    }
    for affinity in affinities {
        unless_set(&mut affinity.operator, "=");
        affinity.weight.get_or_insert(50);
    }
    for spread in spreads {
        spread.weight.get_or_insert(50);
    }
}

fn group(group: &mut Group, job: &Document) {
    group.count.get_or_insert(1);
    placement(&mut group.constraints, &mut group.affinities, &mut group.spreads);
    policies(group, job);
    let disk = EphemeralDisk { sticky: Some(false), migrate: Some(false), size: Some(300) };
    inherit(&mut group.ephemeral_disk, [&disk]);
    let names = [&job.name, &group.name].map(|name| name.as_deref().unwrap_or_default());
    group.services.iter_mut().for_each(|each| service(each, &names));
    for each in &mut group.tasks {
        task(each);
        inherit(&mut each.restart, &group.restart);
        let names = [names[0], names[1], &each.name];
        each.services.iter_mut().for_each(|each| service(each, &names));
    }
}

fn policies(group: &mut Group, job: &Document) {
    let update = Update {
        stagger: STAGGER,
        max_parallel: Some(1),
        health_check: Some("checks".into()),
        min_healthy_time: seconds(10),
        healthy_deadline: seconds(5 * 60),
        progress_deadline: seconds(10 * 60),
        canary: Some(0),
        auto_revert: Some(false),
        auto_promote: Some(false),
    };
    inherit(&mut group.update, job.update.iter().chain([&update]));
    let restart = Restart {
        interval: seconds(30 * 60),
        attempts: Some(2),
        delay: seconds(15),
        mode: Some("fail".into()),
        render_templates: Some(false),
    };
    inherit(&mut group.restart, [&restart]);
    inherit(&mut group.reschedule, &job.reschedule);
    inherit(&mut group.migrate, &job.migrate);
    if let Some(disconnect) = &mut group.disconnect {
        disconnect.replace.get_or_insert(true);
        unless_set(&mut disconnect.reconcile, "best_score".to_owned());
    }
    if job.kind.as_deref() == Some("system") {
        return;
    }
    let reschedule = Reschedule {
        attempts: Some(0),
        interval: seconds(0),
        delay: seconds(30),
        delay_function: Some("exponential".into()),
        max_delay: seconds(60 * 60),
        unlimited: Some(true),
    };
    inherit(&mut group.reschedule, [&reschedule]);
    let Update { max_parallel, health_check, min_healthy_time, healthy_deadline, .. } = update;
    let migrate = Migrate { max_parallel, health_check, min_healthy_time, healthy_deadline };
    inherit(&mut group.migrate, [&migrate]);
}

fn task(task: &mut Task) {
    placement(&mut task.constraints, &mut task.affinities, &mut []);
    task.kill_timeout = task.kill_timeout.or(seconds(5));
    let logs = Logs { max_files: Some(10), max_file_size: Some(10), ..Logs::default() };
    inherit(&mut task.logs, [&logs]);
    if let Some(logs) = &mut task.logs {
        let older_spelling = logs.enabled.take() == Some(false);
        logs.disabled = Some(logs.disabled.is_set() || older_spelling);
    }
    let resources = task.resources.get_or_insert_default();
    resources.cpu.get_or_insert(100);
    resources.memory.get_or_insert(300);
    let Resources { cores, memory_max, disk, secrets, iops, .. } = resources;
    for amount in [cores, memory_max, disk, secrets, iops] {
        amount.get_or_insert(0);
    }
}

/// `owners` are the names of the job, the group and, for a task's service, the task.
fn service(service: &mut Service, owners: &[&str]) {
    unless_set(&mut service.name, "${BASE}");
    service.name = expand(&service.name, |name| match name {
        "BASE" => Some(owners.join("-")),
        _ => (["JOB", "TASKGROUP", "TASK"].iter().zip(owners))
            .find_map(|(key, owner)| (*key == name).then(|| (*owner).to_owned())),
    });
    unless_set(&mut service.address_mode, "auto");
    unless_set(&mut service.on_update, "require_healthy");
    unless_set(&mut service.provider, "consul");
    unless_set(&mut service.cluster, "default");
    for check in &mut service.checks {
        unless_set(&mut check.name, format!("service: \"{}\" check", service.name));
        unless_set(&mut check.on_update, service.on_update.clone());
        if let Some(outer) = &service.check_restart {
            let own = check.check_restart.get_or_insert_default();
            unless_set(&mut own.limit, outer.limit);
            own.grace = own.grace.or(outer.grace);
            own.ignore_warnings |= outer.ignore_warnings;
        }
        if let Some(restart) = &mut check.check_restart {
            restart.grace = restart.grace.or(seconds(1));
        }
    }
}
