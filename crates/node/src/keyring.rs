//! The mesh certificates that the node needs and has.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use kafila_host::Host;
use kafila_link::Subject;
use kafila_model::{AllocId, Cluster, NodeId, ServiceName, Timestamp};
use kafila_routes::{Credentials, Leaf};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use crate::{NodeError, disk::Saved, retry::RETRY};

/// Certificates take a round trip to the server. Without one, calls within the node still work.
const ISSUE_WAIT: Duration = Duration::from_secs(3);

pub struct Keyring {
    file: Saved,
    pub needs: watch::Sender<Needs>,
    ring: watch::Sender<Ring>,
    /// What the proxy has been given.
    installed: watch::Sender<BTreeSet<Subject>>,
}

/// The services of each live allocation that call or are called through the mesh.
#[derive(Default)]
pub struct Needs(BTreeMap<AllocId, BTreeSet<ServiceName>>);

impl Needs {
    pub fn subjects(&self) -> BTreeSet<Subject> {
        let services = self.0.values().flatten().cloned().map(Subject::Service);
        services.chain([Subject::Proxy]).collect()
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Ring {
    cluster: Cluster,
    held: Vec<Held>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Held {
    pub subject: Subject,
    pub leaf: Leaf,
    pub renew_at: Timestamp,
}

impl Keyring {
    pub fn load(file: Saved) -> Result<Self, NodeError> {
        let ring = watch::Sender::new(file.load()?.unwrap_or_default());
        Ok(Self { file, ring, needs: Default::default(), installed: Default::default() })
    }

    pub fn need(&self, alloc: AllocId, names: BTreeSet<ServiceName>) {
        self.needs.send_if_modified(|Needs(needs)| {
            if names.is_empty() {
                return needs.remove(&alloc).is_some();
            }
            needs.insert(alloc, names.clone()) != Some(names)
        });
    }

    /// Lets an app call another node in its first instant.
    pub async fn until_installed(&self, names: BTreeSet<ServiceName>) {
        let subjects = names.into_iter().map(Subject::Service).collect();
        let mut installed = self.installed.subscribe();
        let complete = installed.wait_for(|installed| installed.is_superset(&subjects));
        tokio::time::timeout(ISSUE_WAIT, complete).await.ok();
    }

    /// Another cluster's certificates are of no use.
    pub fn welcome(&self, cluster: &Cluster) {
        if self.ring.borrow().cluster != *cluster {
            self.ring.send_replace(Ring { cluster: cluster.clone(), held: Vec::new() });
        }
    }

    pub fn renewal(&self, subject: &Subject) -> Option<Timestamp> {
        let ring = self.ring.borrow();
        ring.held.iter().find(|held| held.subject == *subject).map(|held| held.renew_at)
    }

    pub fn insert(&self, new: Held) {
        self.ring.send_modify(|ring| {
            ring.held.retain(|held| held.subject != new.subject);
            ring.held.push(new);
        });
    }

    pub fn retain(&self, subjects: &BTreeSet<Subject>) {
        self.ring.send_if_modified(|ring| {
            ring.held.extract_if(.., |held| !subjects.contains(&held.subject)).count() > 0
        });
    }

    pub async fn keep_installing(&self, host: &Host, node: NodeId) {
        let (mut rings, mut backoff) = (self.ring.subscribe(), RETRY);
        loop {
            let ring = rings.borrow_and_update().clone();
            if !ring.held.is_empty() {
                if let Err(error) = self.file.save(ring.clone()).await {
                    tracing::error!("{error}");
                }
                if let Err(error) = host.set_credentials(ring.credentials(node)).await {
                    tracing::error!("the proxy has not taken its certificates: {error}");
                    tokio::time::sleep(backoff.next_pause()).await;
                    continue;
                }
            }
            self.installed.send_replace(ring.held.into_iter().map(|held| held.subject).collect());
            backoff.reset();
            rings.changed().await.ok();
        }
    }
}

impl Ring {
    fn credentials(&self, node: NodeId) -> Credentials {
        let leaves = self.held.iter().map(|held| {
            let identity = match &held.subject {
                Subject::Proxy => self.cluster.proxy_identity(node),
                Subject::Service(name) => self.cluster.identity(name),
            };
            (identity, held.leaf.clone())
        });
        Credentials { cluster: self.cluster.clone(), leaves: leaves.collect() }
    }
}
