//! What a template asks of the cluster, and the answers.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::{AllocId, Health, JobId, NodeId, ServiceName, TextMap};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Lookup {
    Service(ServiceName),
    Services,
    Nodes,
    Variable(String),
    /// By the start of the path.
    Variables(String),
    Key(String),
    /// By the start of the key.
    Keys(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Found {
    /// Passing or not, in a stable order.
    Instances(Vec<FoundInstance>),
    /// With the tags of all their instances.
    Services(BTreeMap<ServiceName, BTreeSet<String>>),
    Nodes(Vec<FoundNode>),
    Variable(Option<TextMap>),
    Paths(Vec<String>),
    /// For one key, that key or nothing. Bytes that are not UTF-8 are replaced.
    Keys(TextMap),
    Refused(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FoundInstance {
    pub id: String,
    pub job: JobId,
    pub alloc: AllocId,
    pub address: String,
    pub port: Option<u16>,
    pub tags: Vec<String>,
    pub meta: TextMap,
    pub health: Health,
    pub node: FoundNode,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FoundNode {
    pub id: NodeId,
    pub name: String,
    pub address: std::net::IpAddr,
    pub datacenter: String,
    pub meta: TextMap,
}
