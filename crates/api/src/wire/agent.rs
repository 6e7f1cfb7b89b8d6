use std::net::IpAddr;

use kafila_model::{NodeId, TextMap};
use serde::{Deserialize, Serialize};

/// `GET /v1/agent/self`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AgentSelf {
    pub config: AgentConfig,
    pub member: AgentMember,
    pub stats: AgentStats,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AgentStats {
    /// `None` if the agent is not a node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client: Option<ClientStats>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ClientStats {
    pub node_id: NodeId,
}

/// `GET /v1/agent/health`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AgentHealth {
    pub server: RoleHealth,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client: Option<RoleHealth>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RoleHealth {
    pub ok: bool,
    pub message: String,
}

go_structs! {
    pub struct AgentConfig {
        pub node_name: String,
        pub region: String,
        pub datacenter: String,
        pub version: AgentVersion,
    }

    pub struct AgentVersion {
        pub version: String,
    }

    /// `GET /v1/agent/members`. The leader's `addr` and `port` are `GET /v1/status/leader`.
    pub struct AgentMembers {
        pub server_name: String,
        pub server_region: String,
        #[serde(rename = "ServerDC")]
        pub server_dc: String,
        pub members: Vec<AgentMember>,
    }

    /// A server. Its `name` ends in `.<region>`, and its tags include `region` and `dc`.
    pub struct AgentMember {
        pub name: String,
        pub addr: IpAddr,
        pub port: u16,
        pub status: String,
        pub tags: TextMap,
    }
}
