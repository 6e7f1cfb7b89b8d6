//! Whether each gateway reaches each instance behind it: one probe a path, and their verdicts.

mod probe;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Weak},
};

use kafila_model::{AllocId, InstanceId, NodeId, PathFault, PathVerdict, ServiceId};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use crate::{mesh::Mesh, peer::Peer};

type Verdicts = BTreeMap<AllocId, Vec<PathVerdict>>;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GatewayKey {
    pub alloc: AllocId,
    pub id: ServiceId,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Path {
    gateway: GatewayKey,
    node: NodeId,
    /// `None` is the node as a whole.
    instance: Option<InstanceId>,
}

struct Probe {
    /// `None` when a node is probed as a whole.
    peer: Option<Arc<Peer>>,
    /// `None` until there is a verdict.
    fault: Option<Option<PathFault>>,
    task: AbortOnDropHandle<()>,
}

pub struct Paths {
    mesh: Arc<Mesh>,
    probes: Mutex<BTreeMap<Path, Probe>>,
    verdicts: watch::Sender<Verdicts>,
}

/// Where a probe's task sends what it finds.
struct Reporter {
    paths: Weak<Paths>,
    path: Path,
}

impl Paths {
    pub fn new(mesh: Arc<Mesh>) -> Arc<Self> {
        Arc::new(Self { mesh, probes: Mutex::default(), verdicts: watch::Sender::default() })
    }

    pub fn subscribe(&self) -> watch::Receiver<Verdicts> {
        self.verdicts.subscribe()
    }

    pub fn update(self: &Arc<Self>, gateways: &BTreeMap<GatewayKey, Vec<Arc<Peer>>>) {
        let mut probes = self.probes.lock();
        let mut before = std::mem::take(&mut *probes);
        let mut occupied = BTreeSet::new();
        for (gateway, peer) in gateways.iter().flat_map(|(g, ps)| ps.iter().map(move |p| (g, p))) {
            let Some((instance, node)) = peer.instance() else { continue };
            let path = Path { gateway: gateway.clone(), node, instance: Some(instance.clone()) };
            let probe = match before.remove(&path) {
                Some(probe) if probe.peer.as_ref().is_some_and(|p| Arc::ptr_eq(p, peer)) => probe,
                replaced => Probe {
                    peer: Some(peer.clone()),
                    fault: replaced.and_then(|probe| probe.fault),
                    task: self.spawn(&path, |to| probe::instance(peer.clone(), to)),
                },
            };
            occupied.insert((gateway, node));
            probes.insert(path, probe);
        }
        // A node's own probe sorts before its instances', so it is kept and not started again.
        for (path, probe) in before {
            if !gateways.contains_key(&path.gateway) {
                continue;
            }
            if path.instance.is_none() {
                probes.insert(path, probe);
            } else if !occupied.contains(&(&path.gateway, path.node))
                && let Some(Some(PathFault::Transport(_))) = probe.fault
                && let Some(link) = probe.peer.as_ref().and_then(|peer| peer.link())
            {
                probes.entry(Path { instance: None, ..path }).or_insert_with_key(|path| {
                    let (mesh, key) = (self.mesh.clone(), link.key.clone());
                    let task = self.spawn(path, |to| probe::node(mesh, key, to));
                    Probe { peer: None, fault: probe.fault, task }
                });
            }
        }
        self.publish(&probes);
        drop(probes);
        self.retry_broken();
    }

    /// Something has changed that may have mended them.
    pub fn retry_broken(&self) {
        let probes = self.probes.lock();
        let peers = probes.values().filter_map(|probe| probe.peer.as_ref());
        peers.filter(|peer| peer.is_path_broken()).for_each(|peer| peer.doubt.notify_one());
    }

    fn spawn<F: Future<Output = ()> + Send + 'static>(
        self: &Arc<Self>,
        path: &Path,
        probe: impl FnOnce(Reporter) -> F,
    ) -> AbortOnDropHandle<()> {
        let reporter = Reporter { paths: Arc::downgrade(self), path: path.clone() };
        AbortOnDropHandle::new(tokio::spawn(probe(reporter)))
    }

    fn publish(&self, probes: &BTreeMap<Path, Probe>) {
        let mut verdicts = Verdicts::new();
        for (path, probe) in probes {
            if let Some(fault) = &probe.fault {
                verdicts.entry(path.gateway.alloc).or_default().push(path.verdict(fault.clone()));
            }
        }
        self.verdicts.send_if_modified(|published| {
            let changed = *published != verdicts;
            *published = verdicts;
            changed
        });
    }
}

impl Path {
    fn verdict(&self, fault: Option<PathFault>) -> PathVerdict {
        let (gateway, instance) = (self.gateway.id.clone(), self.instance.clone());
        PathVerdict { gateway, node: self.node, instance, fault }
    }
}

impl Reporter {
    fn report(&self, fault: Option<PathFault>) {
        let Some(paths) = self.paths.upgrade() else { return };
        let mut probes = paths.probes.lock();
        let Some(probe) = probes.get_mut(&self.path).filter(|probe| probe.is_this_task()) else {
            return;
        };
        if probe.fault.as_ref() == Some(&fault) {
            return;
        }
        probe.fault = Some(fault.clone());
        let Path { gateway, node, instance } = &self.path;
        paths.verdicts.send_modify(|verdicts| {
            let verdicts = verdicts.entry(gateway.alloc).or_default();
            let place = (&gateway.id, node, instance);
            match verdicts.binary_search_by(|v| (&v.gateway, &v.node, &v.instance).cmp(&place)) {
                Ok(index) => verdicts[index].fault = fault,
                Err(index) => verdicts.insert(index, self.path.verdict(fault)),
            }
        });
    }

    /// Takes the path, and its verdict, off the books.
    fn finish(self) {
        let Some(paths) = self.paths.upgrade() else { return };
        let mut probes = paths.probes.lock();
        if probes.get(&self.path).is_some_and(Probe::is_this_task) {
            probes.remove(&self.path);
            paths.publish(&probes);
        }
    }
}

impl Probe {
    /// A task that has been aborted still runs up to its next `await`.
    fn is_this_task(&self) -> bool {
        self.task.abort_handle().id() == tokio::task::id()
    }
}
