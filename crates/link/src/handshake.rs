//! The first messages on a connection, by its purpose.

use std::net::SocketAddr;

use kafila_model::NodeId;
use serde::{Deserialize, Serialize};

use crate::Query;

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
    pub servers: Servers,
}

/// The servers, as one of them knows them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Servers {
    pub leader: Leader,
    /// The others, so that a node which was given one address outlives that server.
    pub others: Vec<SocketAddr>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Leader {
    Here,
    At(SocketAddr),
    Unknown,
}

/// A server's first word on a link. Only the leader takes one.
#[derive(Serialize, Deserialize)]
pub(crate) enum Greeting {
    Leading,
    NotLeading,
}

/// A query that a follower passes to the leader, which has the node's link.
#[derive(Serialize, Deserialize)]
pub(crate) struct Forwarded {
    pub node: NodeId,
    pub query: Query,
}
