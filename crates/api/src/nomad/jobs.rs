//! Reading and stopping jobs.

use std::collections::BTreeMap;

use axum::extract::Path;
use kafila_model::{
    Allocation, DeploymentState, JobHead, JobId, JobKey, JobKind, JobVersion, Snapshot, Stored,
};
use kafila_server::Receipt;
use kafila_spec::{Document, ServerFields};

use super::{NAMESPACE, allocation_view::client_status, listing::Listing};
use crate::{
    call::{Call, Reply},
    error::{ApiError, Result},
    wire::{ClientStatus, GroupSummary, JobReceipt, JobStatus, JobStub, JobSummary, UnixNanos},
};

pub fn job_key(id: &JobId) -> JobKey {
    JobKey { namespace: NAMESPACE.into(), id: id.clone() }
}

pub fn find_job<'a>(snapshot: &'a Snapshot, id: &JobId) -> Result<&'a Stored<JobHead>> {
    snapshot.job(&job_key(id)).ok_or_else(|| ApiError::not_found("job"))
}

pub async fn list(mut call: Call) -> Reply {
    let listing = Listing::take(&mut call.params)?;
    call.read_page(|snapshot| {
        listing.page(snapshot.jobs(), |head| head.key.id.clone(), |head| stub(snapshot, head))
    })
    .await
}

pub async fn read(Path(id): Path<JobId>, call: Call) -> Reply {
    call.read(|snapshot| {
        let version = snapshot.current_version(&job_key(&id));
        document(snapshot, version.ok_or_else(|| ApiError::not_found("job"))?)
    })
    .await
}

pub async fn summary(Path(id): Path<JobId>, call: Call) -> Reply {
    call.read(|snapshot| Ok(summarize(snapshot, find_job(snapshot, &id)?))).await
}

pub async fn stop(Path(id): Path<JobId>, mut call: Call) -> Reply {
    let (purge, hurried) = (call.params.flag("purge")?, call.params.flag("no_shutdown_delay")?);
    // With one region and no queue of evaluations, these have nothing to change.
    call.params.flag("global")?;
    call.params.parsed::<u8>("eval_priority")?;
    let stopped = call.server()?.stop_job(&job_key(&id), purge, hurried).await?;
    call.reply(stopped.revision, &receipt(stopped, String::new()))
}

pub fn receipt(receipt: Receipt, warnings: String) -> JobReceipt {
    JobReceipt {
        eval_id: receipt.evaluation,
        eval_create_index: receipt.revision,
        job_modify_index: receipt.job_revision,
        index: receipt.revision,
        warnings,
    }
}

/// A version as it was resolved, with none of the server's fields.
pub fn stored_document(version: &JobVersion) -> Result<Document> {
    serde_json::from_str(version.document.get()).map_err(|error| {
        ApiError::internal(format!("cannot read the stored job \"{}\": {error}", version.job.key))
    })
}

pub fn document(snapshot: &Snapshot, version: &Stored<JobVersion>) -> Result<Document> {
    let head = find_job(snapshot, &version.job.key.id)?;
    let stable = snapshot.deployments_of(&head.key).any(|deployment| {
        (deployment.incarnation, deployment.version) == (head.incarnation, version.version)
            && deployment.state == DeploymentState::Successful
    });
    let modified = if head.version == version.version { head.modified } else { version.modified };
    let mut document = stored_document(version)?;
    document.stamp(ServerFields {
        version: version.version,
        stop: head.stopped,
        stable,
        status: status(snapshot, head).to_string(),
        submit_time: UnixNanos::from(version.submitted_at).0,
        create_index: head.created.0,
        modify_index: modified.0,
        job_modify_index: modified.0,
    });
    Ok(document)
}

fn stub(snapshot: &Snapshot, head: &Stored<JobHead>) -> Option<JobStub> {
    let JobVersion { job, submitted_at, .. } = &**snapshot.current_version(&head.key)?;
    Some(JobStub {
        id: head.key.id.clone(),
        parent_id: String::new(),
        name: job.name.clone(),
        namespace: head.key.namespace.clone(),
        datacenters: job.datacenters.clone(),
        node_pool: job.node_pool.clone(),
        kind: job.kind,
        priority: job.priority,
        periodic: false,
        parameterized_job: false,
        stop: head.stopped,
        status: status(snapshot, head),
        job_summary: summarize(snapshot, head),
        submit_time: (*submitted_at).into(),
        create_index: head.created,
        modify_index: head.modified,
        job_modify_index: head.modified,
    })
}

/// Without those of a purged job that had the same ID.
fn own_allocations<'a>(
    snapshot: &'a Snapshot,
    head: &'a JobHead,
) -> impl Iterator<Item = &'a Stored<Allocation>> {
    snapshot.allocations_of(&head.key).filter(|it| it.incarnation == head.incarnation)
}

fn status(snapshot: &Snapshot, head: &JobHead) -> JobStatus {
    let live = |it: &Stored<Allocation>| it.stop.is_none() && !snapshot.has_ended(it.id);
    let mut groups = snapshot.current_version(&head.key).into_iter().flat_map(|it| &it.job.groups);
    if head.stopped {
        JobStatus::Dead
    } else if own_allocations(snapshot, head).any(live) {
        JobStatus::Running
    } else if groups.all(|group| group.count == 0) {
        JobStatus::Dead
    } else {
        JobStatus::Pending
    }
}

fn summarize(snapshot: &Snapshot, head: &Stored<JobHead>) -> JobSummary {
    let mut summary = BTreeMap::new();
    if let Some(version) = snapshot.current_version(&head.key) {
        let counted = version.job.kind == JobKind::Service && !head.stopped;
        for group in &version.job.groups {
            let queued = if counted { group.count } else { 0 };
            summary.insert(group.name.clone(), GroupSummary { queued, ..Default::default() });
        }
    }
    let mut modify_index = head.modified;
    for allocation in own_allocations(snapshot, head) {
        let group: &mut GroupSummary = summary.entry(allocation.group.clone()).or_default();
        group.queued = group.queued.saturating_sub(allocation.stop.is_none().into());
        *match client_status(snapshot, allocation) {
            ClientStatus::Pending => &mut group.starting,
            ClientStatus::Running => &mut group.running,
            ClientStatus::Complete => &mut group.complete,
            ClientStatus::Failed => &mut group.failed,
            ClientStatus::Lost => &mut group.lost,
            ClientStatus::Unknown => &mut group.unknown,
        } += 1;
        modify_index = modify_index.max(allocation.modified);
    }
    JobSummary {
        job_id: head.key.id.clone(),
        namespace: head.key.namespace.clone(),
        summary,
        create_index: head.created,
        modify_index,
    }
}
