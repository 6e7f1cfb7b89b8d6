//! The first messages on a connection, by its purpose.

use std::net::SocketAddr;

use kafila_model::NodeId;
use serde::{Deserialize, Serialize};

use crate::{LinkError, Query};

/// The node proves the secret first, so that a stranger who dials a server gets nothing to test
/// guesses against.
#[derive(Serialize, Deserialize)]
pub(crate) struct JoinRequest {
    pub proof: Vec<u8>,
    pub signing_request: String,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum JoinReply {
    Joined { proof: Vec<u8>, joined: Joined },
    WrongSecret,
    NoSecret,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Joined {
    pub root: String,
    pub certificate: String,
    pub leader: Leader,
}

/// Where the leader is, as one server knows it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Leader {
    Here,
    At(SocketAddr),
    Unknown,
}

/// The first word on a link.
#[derive(Serialize, Deserialize)]
pub(crate) enum LinkRequest {
    /// The secret is proved again, so that a certificate does not outlast a change of it.
    Node { proof: Vec<u8> },
    /// A server asks for the node in its own process.
    OwnNode(NodeId),
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Greeting {
    Leading,
    NotLeading,
    WrongSecret,
    AlreadyLinked,
}

impl Greeting {
    pub fn into_result(self) -> Result<(), LinkError> {
        match self {
            Self::Leading => Ok(()),
            Self::NotLeading => Err(LinkError::NoLeader),
            Self::WrongSecret => Err(LinkError::WrongSecret),
            Self::AlreadyLinked => Err(LinkError::AlreadyLinked),
        }
    }
}

/// A query that a follower passes to the leader, which has the node's link.
#[derive(Serialize, Deserialize)]
pub(crate) struct Forwarded {
    pub node: NodeId,
    pub query: Query,
}
