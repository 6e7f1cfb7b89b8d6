//! The keys by which servers know of each other. They are no part of the model or of a snapshot.

use std::{collections::BTreeMap, net::SocketAddr};

use kafila_model::Revision;
use kafila_store::Commit;

use crate::ServerInfo;

pub const PREFIX: &str = "servers/";
pub const LEADER: &str = "servers/leader";
pub const RESTORING: &str = "servers/restoring";
const MEMBERS: &str = "servers/member/";

#[derive(Clone, Default)]
pub struct Roster {
    /// With the revision of its lease.
    pub leader: Option<(ServerInfo, Revision)>,
    pub members: BTreeMap<String, ServerInfo>,
    /// The store holds part of a snapshot, so nobody may lead or write.
    pub restoring: bool,
}

pub fn member_key(server: &ServerInfo) -> String {
    format!("{MEMBERS}{}", server.rpc)
}

impl Roster {
    /// Those that another machine can dial.
    pub fn addresses(&self) -> impl Iterator<Item = SocketAddr> {
        self.members.values().map(|member| member.rpc).filter(|it| !it.ip().is_unspecified())
    }

    pub fn apply(&mut self, commit: &Commit) {
        for (key, entry) in commit.entries.iter().filter(|(key, _)| key.starts_with(PREFIX)) {
            let server = entry.as_ref().and_then(|entry| serde_json::from_slice(&entry.value).ok());
            match (key.as_str(), server) {
                (RESTORING, _) => self.restoring = entry.is_some(),
                (LEADER, server) => self.leader = server.zip(entry.as_ref().map(|it| it.modified)),
                (_, Some(server)) => drop(self.members.insert(key.clone(), server)),
                (_, None) => drop(self.members.remove(key)),
            }
        }
    }
}
