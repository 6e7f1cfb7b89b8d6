use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Cause, DeploymentId, GroupName, Incarnation, JobKey, Timestamp};

/// The rollout of one job version. While it runs, its counts of placed and healthy allocations
/// are not stored: they are read from each allocation's [`Rollout`](crate::Rollout).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Deployment {
    pub id: DeploymentId,
    pub job: JobKey,
    pub incarnation: Incarnation,
    pub version: u64,
    pub created_at: Timestamp,
    /// How many healthy allocations each group needs.
    pub desired: BTreeMap<GroupName, u32>,
    pub state: DeploymentState,
    /// Written when it ends, because its allocations go on to other deployments.
    pub final_counts: BTreeMap<GroupName, RolloutCounts>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RolloutCounts {
    pub placed: u32,
    pub healthy: u32,
    pub unhealthy: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum DeploymentState {
    Running,
    Successful,
    Failed(Box<Cause>),
    Superseded,
    JobStopped,
}
