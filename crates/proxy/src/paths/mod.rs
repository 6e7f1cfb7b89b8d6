//! Whether each gateway reaches each instance behind it, and each node that the table lists: one
//! probe a path, and their verdicts.
//!
//! The server dates an outage from the first of an unbroken run of bad verdicts, and lists a node
//! only while that run lasts. So a bad verdict must never lapse merely for want of a probe.

mod probe;

use std::{
    collections::BTreeMap,
    mem,
    sync::{Arc, Weak},
};

use kafila_model::{AllocId, InstanceId, NodeId, PathFault, PathVerdict, ServiceId, SpiffeId};
use kafila_routes::Probes;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use self::probe::Knock;
use crate::{
    mesh::Mesh,
    peer::{Peer, is_local},
};

type Verdicts = BTreeMap<AllocId, Vec<PathVerdict>>;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GatewayKey {
    pub alloc: AllocId,
    pub id: ServiceId,
}

/// A gateway, with the instances behind it.
pub struct Prober {
    pub caller: SpiffeId,
    pub peers: Vec<Arc<Peer>>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Path {
    gateway: GatewayKey,
    node: NodeId,
    /// `None` is the node as a whole.
    instance: Option<InstanceId>,
}

enum Subject {
    Instance(Arc<Peer>),
    Listed(Knock),
    /// A node that was out of reach when its last instance left, and that no table has listed yet.
    Vacated(Knock),
}

struct Probe {
    subject: Subject,
    /// `None` until there is a verdict.
    fault: Option<Option<PathFault>>,
    task: AbortOnDropHandle<()>,
}

/// The probes of one allocation's gateways, whose verdicts are published together.
type Round = BTreeMap<Path, Probe>;

pub struct Paths {
    mesh: Arc<Mesh>,
    rounds: Mutex<BTreeMap<AllocId, Round>>,
    verdicts: watch::Sender<Verdicts>,
}

/// Where a probe's task sends what it finds.
struct Reporter {
    paths: Weak<Paths>,
    path: Path,
}

impl Paths {
    pub fn new(mesh: Arc<Mesh>) -> Arc<Self> {
        Arc::new(Self { mesh, rounds: Mutex::default(), verdicts: watch::Sender::default() })
    }

    pub fn subscribe(&self) -> watch::Receiver<Verdicts> {
        self.verdicts.subscribe()
    }

    pub fn update(self: &Arc<Self>, gateways: &BTreeMap<GatewayKey, Prober>, nodes: &Probes) {
        let mut rounds = self.rounds.lock();
        let mut before: Round = mem::take(&mut *rounds).into_values().flatten().collect();
        for (gateway, prober) in gateways {
            let round = rounds.entry(gateway.alloc).or_default();
            for (path, subject) in prober.paths(gateway, nodes) {
                let probe = match before.remove(&path) {
                    Some(probe) if probe.subject.is(&subject) => probe,
                    replaced => self.start(&path, subject, replaced.and_then(|probe| probe.fault)),
                };
                round.insert(path, probe);
            }
        }
        for (path, probe) in before {
            let Some(round) = rounds.get_mut(&path.gateway.alloc) else { continue };
            // An update in place may have renamed the gateway.
            let sibling = || gateways.keys().find(|other| other.alloc == path.gateway.alloc);
            let heir = gateways.get_key_value(&path.gateway).map(|(key, _)| key).or_else(sibling);
            if let Some(gateway) = heir.cloned() {
                self.hand_over(round, gateway, path, probe);
            }
        }
        self.publish(&rounds);
        drop(rounds);
        self.retry_broken();
    }

    /// Something has changed that may have mended them.
    pub fn retry_broken(&self) {
        for probe in self.rounds.lock().values().flat_map(Round::values) {
            if let Subject::Instance(peer) = &probe.subject
                && peer.is_path_broken()
            {
                peer.doubt.notify_one();
            }
        }
    }

    /// Keeps a node unreachable when the last path that said so leaves the table.
    fn hand_over(self: &Arc<Self>, round: &mut Round, heir: GatewayKey, path: Path, gone: Probe) {
        let whole = Path { gateway: heir, node: path.node, instance: None };
        let to_node = |path: &Path| path.gateway == whole.gateway && path.node == whole.node;
        let mut others = round.range(&whole..).take_while(|(path, _)| to_node(path));
        if !gone.is_unreachable() || others.any(|(_, probe)| probe.is_unreachable()) {
            return;
        }
        match (round.get_mut(&whole), &gone.subject) {
            (Some(listed), _) => listed.fault = listed.fault.take().or(gone.fault),
            (None, Subject::Instance(peer)) => {
                let Some(link) = peer.link() else { return };
                let knock = Knock { caller: link.key.caller.clone(), address: link.key.address };
                let probe = self.start(&whole, Subject::Vacated(knock), gone.fault);
                round.insert(whole, probe);
            }
            (None, Subject::Vacated(_)) if whole == path => drop(round.insert(whole, gone)),
            (None, Subject::Vacated(knock)) => {
                let probe = self.start(&whole, Subject::Vacated(knock.clone()), gone.fault);
                round.insert(whole, probe);
            }
            (None, Subject::Listed(_)) => {}
        }
    }

    fn start(
        self: &Arc<Self>,
        path: &Path,
        subject: Subject,
        fault: Option<Option<PathFault>>,
    ) -> Probe {
        let (mesh, to) =
            (self.mesh.clone(), Reporter { paths: Arc::downgrade(self), path: path.clone() });
        let task = match &subject {
            Subject::Instance(peer) => tokio::spawn(probe::instance(peer.clone(), to)),
            Subject::Listed(knock) => tokio::spawn(probe::listed(mesh, knock.clone(), to)),
            Subject::Vacated(knock) => tokio::spawn(probe::vacated(mesh, knock.clone(), to)),
        };
        Probe { subject, fault, task: AbortOnDropHandle::new(task) }
    }

    /// Leaves out an allocation until its first round has ended: a part of one would unsay what
    /// the proxy before this one found.
    fn publish(&self, rounds: &BTreeMap<AllocId, Round>) {
        self.verdicts.send_if_modified(|published| {
            let due =
                rounds.iter().filter(|(id, round)| published.contains_key(id) || has_ended(round));
            let verdicts = due.map(|(id, round)| (*id, verdicts(round))).collect();
            mem::replace(published, verdicts) != *published
        });
    }
}

fn has_ended(round: &Round) -> bool {
    round.values().all(|probe| probe.fault.is_some())
}

fn verdicts(round: &Round) -> Vec<PathVerdict> {
    round.iter().filter_map(|(path, probe)| Some(path.verdict(probe.fault.clone()?))).collect()
}

impl Prober {
    fn paths(&self, gateway: &GatewayKey, nodes: &Probes) -> BTreeMap<Path, Subject> {
        let path = |node, instance| Path { gateway: gateway.clone(), node, instance };
        let instances = self.peers.iter().filter_map(|peer| {
            let (instance, node) = peer.instance()?;
            Some((path(node, Some(instance.clone())), Subject::Instance(peer.clone())))
        });
        let nodes = nodes.iter().map(|(&node, &address)| {
            (path(node, None), Subject::Listed(Knock { caller: self.caller.clone(), address }))
        });
        instances.chain(nodes).collect()
    }
}

impl Path {
    fn verdict(&self, fault: Option<PathFault>) -> PathVerdict {
        let (gateway, instance) = (self.gateway.id.clone(), self.instance.clone());
        PathVerdict { gateway, node: self.node, instance, fault }
    }
}

impl Subject {
    fn is(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Instance(one), Self::Instance(other)) => Arc::ptr_eq(one, other),
            (Self::Listed(one), Self::Listed(other)) => one == other,
            _ => false,
        }
    }
}

impl Probe {
    fn is_unreachable(&self) -> bool {
        matches!(self.fault, Some(Some(PathFault::Transport(_))))
    }

    /// A task that has been aborted still runs up to its next `await`.
    fn is_this_task(&self) -> bool {
        self.task.abort_handle().id() == tokio::task::id()
    }
}

impl Reporter {
    fn report(&self, fault: Option<PathFault>) {
        let Some(paths) = self.paths.upgrade() else { return };
        let Path { gateway, node, instance } = &self.path;
        let mut rounds = paths.rounds.lock();
        let Some(round) = rounds.get_mut(&gateway.alloc) else { return };
        let Some(probe) = round.get_mut(&self.path).filter(|probe| probe.is_this_task()) else {
            return;
        };
        // A probe that could not be made is worth telling only for want of anything better.
        let is_moot = fault.as_ref().is_some_and(is_local);
        if probe.fault.as_ref().is_some_and(|known| is_moot || *known == fault) {
            return;
        }
        probe.fault = Some(fault.clone());
        paths.verdicts.send_if_modified(|published| {
            let Some(verdicts) = published.get_mut(&gateway.alloc) else {
                published.extend(has_ended(round).then(|| (gateway.alloc, verdicts(round))));
                return published.contains_key(&gateway.alloc);
            };
            let place = (&gateway.id, node, instance);
            match verdicts.binary_search_by(|v| (&v.gateway, &v.node, &v.instance).cmp(&place)) {
                Ok(index) => verdicts[index].fault = fault,
                Err(index) => verdicts.insert(index, self.path.verdict(fault)),
            }
            true
        });
    }

    /// Takes the path, and its verdict, off the books.
    fn finish(self) {
        let Some(paths) = self.paths.upgrade() else { return };
        let mut rounds = paths.rounds.lock();
        if let Some(round) = rounds.get_mut(&self.path.gateway.alloc)
            && round.get(&self.path).is_some_and(Probe::is_this_task)
        {
            round.remove(&self.path);
            paths.publish(&rounds);
        }
    }
}
