//! Why a job is not where it should be. The CLI and the APIs only render these.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{AllocId, GroupName, SetupFault};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Cause {
    Unplaced { group: GroupName, unplaced: Unplaced },
    Allocation { id: AllocId, name: String, obstacle: Obstacle },
}

/// What keeps an allocation from being healthy.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Obstacle {
    Setup(SetupFault),
}

/// Allocations of one group that no node takes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Unplaced {
    pub count: u32,
    pub nodes_considered: u32,
    /// Each reason, with how many nodes it ruled out.
    pub refusals: Vec<(Refusal, u32)>,
}

/// Why a node does not take an allocation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Refusal {
    Constraint(crate::Constraint),
}

impl Refusal {
    /// Whether the node is suitable and merely full.
    pub fn is_exhaustion(&self) -> bool {
        match self {
            Self::Constraint(_) => false,
        }
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unplaced { group, unplaced } => write!(f, "group \"{group}\": {unplaced}"),
            Self::Allocation { id, name, obstacle } => {
                write!(f, "{name} ({}): {obstacle}", id.short())
            }
        }
    }
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Setup(fault) => fault.fmt(f),
        }
    }
}

impl fmt::Display for Unplaced {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "no node takes {} of its allocations", self.count)?;
        self.refusals.iter().try_for_each(|(refusal, _)| write!(f, "; {refusal}"))
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Constraint(constraint) => write!(f, "constraint {constraint} does not hold"),
        }
    }
}
