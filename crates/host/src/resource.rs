//! What the keeper holds open for the proxy. Each of the two has a copy of every descriptor, and
//! gives them to the other's successor, so that either may die.

use kafila_model::AllocId;
use kafila_routes::Socket;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Resource {
    Network(AllocId),
    Listener(Socket, Holder),
}

/// Whom a listener is held for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Holder {
    Tunnel,
    Alloc(AllocId),
}

impl Resource {
    pub fn alloc(self) -> Option<AllocId> {
        match self {
            Self::Network(alloc) | Self::Listener(_, Holder::Alloc(alloc)) => Some(alloc),
            Self::Listener(_, Holder::Tunnel) => None,
        }
    }
}
