//! What the agent asks of the keeper.

use std::net::SocketAddr;

use kafila_model::{AllocId, NodeId, Signal};
use kafila_routes::Socket;
use serde::{Deserialize, Serialize};

use crate::{
    record::RunId,
    resource::Holder,
    types::{Abilities, Launch, TaskKey},
};

/// Each can safely be made again, as it is when a keeper dies before it answers. Each is answered
/// with `()` unless it says otherwise.
#[derive(Serialize, Deserialize)]
pub enum Request {
    /// The first on a connection. Answered with a [`Greeting`].
    Hello {
        node: NodeId,
        tied: bool,
    },
    Launch {
        launch: Box<Launch>,
        user: Option<Account>,
        run: RunId,
    },
    /// Answered with `Vec<(TaskKey, TaskRun)>`.
    Tasks,
    /// Answered with an `Exit`.
    Wait(TaskKey),
    Signal(TaskKey, Signal),
    /// Answered with `Option<Usage>`.
    Usage(TaskKey),
    /// Answered with the allocation's network namespace. If it has none, it gets the one that
    /// comes with the request, or else a new one.
    Network(AllocId),
    /// Answered with a socket in the allocation's network, fit for the address.
    Socket(AllocId, SocketAddr),
    /// Answered with `Result<(), SetupFault>`.
    Hold(Holder, Vec<Socket>),
    /// Answered with `BTreeSet<AllocId>`.
    Allocs,
    Release(AllocId),
    /// Answered with the keeper's `Process`, which exits when the connection is next closed.
    Teardown,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Greeting {
    pub privilege: Privilege,
    pub abilities: Abilities,
    /// About tasks that could not be adopted.
    #[serde(default)]
    pub warnings: Vec<String>,
}

/// What lets the keeper make network namespaces.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Privilege {
    Root,
    UserNamespace,
    /// Why not, with the fix.
    None(String),
}

/// Looked up by the agent, because a directory service may keep its caller waiting.
#[derive(Serialize, Deserialize)]
pub struct Account {
    pub uid: u32,
    pub gid: u32,
    pub groups: Vec<u32>,
}
