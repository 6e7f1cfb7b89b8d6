use std::collections::BTreeMap;

use kafila_model::{DeploymentId, GroupName, JobId, Namespace, Revision, Timestamp};

use super::{Nanos, UnixNanos};

words!(DeploymentStatus {
    Running = "running",
    Successful = "successful",
    Failed = "failed",
    Cancelled = "cancelled",
});

go_structs! {
    /// `GET /v1/deployment/ID`, and `/v1/job/ID/deployment`, which is `null` if there is none.
    pub struct Deployment {
        #[serde(rename = "ID")]
        pub id: DeploymentId,
        #[serde(rename = "JobID")]
        pub job_id: JobId,
        pub namespace: Namespace,
        pub job_version: u64,
        pub status: DeploymentStatus,
        /// For a deployment that is stalled or has failed, this holds the cause.
        pub status_description: String,
        pub task_groups: BTreeMap<GroupName, DeploymentGroup>,
        pub create_time: UnixNanos,
        pub create_index: Revision,
        pub modify_index: Revision,
    }

    pub struct DeploymentGroup {
        pub desired_total: u32,
        pub placed_allocs: u32,
        pub healthy_allocs: u32,
        pub unhealthy_allocs: u32,
        pub progress_deadline: Nanos,
        pub require_progress_by: Option<Timestamp>,
    }
}
