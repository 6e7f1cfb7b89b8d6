//! What went wrong in a call, sorted by what can be done about it.

use std::{error::Error, fmt::Display};

use tonic::{Code, Status};

use crate::StoreError;

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Fault {
    pub kind: Kind,
    message: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// The member did nothing, and another may do better.
    Unavailable,
    /// The member may have done what was asked, or may yet.
    Unanswered,
    /// The member did nothing, and wants a new login.
    StaleToken,
    /// Every member would say the same until an operator steps in.
    Refused,
}

impl Fault {
    pub fn new(kind: Kind, message: impl Display) -> Self {
        Self { kind, message: message.to_string() }
    }

    pub fn at(self, member: impl Display) -> Self {
        Self::new(self.kind, format_args!("etcd at {member}: {self}"))
    }

    /// For a failure on the way to a request that has not been sent yet.
    pub fn before_sending(self) -> Self {
        Self {
            kind: if self.kind == Kind::Refused { self.kind } else { Kind::Unavailable },
            ..self
        }
    }
}

const FULL: &str = "its database is full. etcd keeps every old version unless it runs with \
                    --auto-compaction-retention=1h: set that, then compact, defragment and disarm \
                    the alarm with etcdctl";

/// etcd's codes are too coarse, so its own client tells errors apart by their text too.
impl From<Status> for Fault {
    fn from(status: Status) -> Self {
        let message = status.message().trim_start_matches("etcdserver: ");
        let kind = match (status.code(), message) {
            (_, "mvcc: database space exceeded") => return Self::new(Kind::Refused, FULL),
            (_, "no leader") => Kind::Unavailable,
            (Code::Unauthenticated, _)
            | (_, "revision of auth store is old" | "auth: revision in header is old") => {
                Kind::StaleToken
            }
            (_, "user name is empty") => {
                return Self::new(Kind::Refused, "it requires a username and password");
            }
            (
                Code::InvalidArgument
                | Code::PermissionDenied
                | Code::FailedPrecondition
                | Code::OutOfRange,
                _,
            ) => Kind::Refused,
            _ => Kind::Unanswered,
        };
        match std::iter::successors(status.source(), |&error| error.source()).last() {
            Some(cause) => Self::new(kind, cause),
            None => Self::new(kind, message),
        }
    }
}

impl From<Fault> for StoreError {
    fn from(fault: Fault) -> Self {
        match fault.kind {
            Kind::Refused => Self::Refused(fault.message),
            _ => Self::Failed(fault.into()),
        }
    }
}
