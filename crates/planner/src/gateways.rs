//! The gateways in front of a service: the zones they serve and the nodes they reach.

use std::{
    borrow::Cow,
    cell::{OnceCell, RefCell},
    collections::{BTreeMap, HashMap},
    rc::Rc,
    sync::Arc,
};

use kafila_model::{
    Allocation, Group, Ingress, InstanceId, Job, JobVersion, NodeId, NodeInfo, PathFault, Phase,
    Service, ServiceName, Snapshot, Timestamp,
};

use crate::in_place::services_of;

/// One gateway in front of one service.
pub struct Front<'a> {
    pub name: ServiceName,
    pub ingress: Ingress,
    /// `None` for a gateway that the job declares, whether or not it is placed.
    pub allocation: Option<&'a Allocation>,
    /// `None` unless the gateway runs on a ready node: no other's word is current.
    pub paths: Option<Paths<'a>>,
    /// False for a gateway of the job itself that its wanted version is about to change.
    pub lasting: bool,
}

#[derive(Default)]
pub struct Paths<'a> {
    /// `None` is a good path.
    pub to_instance: HashMap<&'a InstanceId, Option<&'a PathFault>>,
    pub unreachable_since: BTreeMap<NodeId, Timestamp>,
    /// Whether it reaches any node but its own. If not, the fault may well be the gateway's.
    pub reaches_out: bool,
}

impl Front<'_> {
    /// Whether the node's zone rules it out for the services behind this gateway.
    pub fn excludes(&self, node: &NodeInfo) -> bool {
        self.lasting && !self.ingress.serves(node.zone())
    }

    pub fn misses(&self, node: NodeId) -> bool {
        self.paths.as_ref().is_some_and(|paths| paths.unreachable_since.contains_key(&node))
    }

    pub fn is_suspect(&self) -> bool {
        self.paths.as_ref().is_none_or(|paths| !paths.reaches_out)
    }
}

/// Finds the gateways of each service once, and only if asked.
pub struct Gateways<'a> {
    snapshot: &'a Snapshot,
    declaring: Option<&'a JobVersion>,
    declared: OnceCell<Vec<Service>>,
    fronts: RefCell<HashMap<ServiceName, Vec<Rc<Front<'a>>>>>,
}

impl<'a> Gateways<'a> {
    /// The gateways of `declaring` count even before they are placed.
    pub fn new(snapshot: &'a Snapshot, declaring: Option<&'a JobVersion>) -> Self {
        Self { snapshot, declaring, declared: OnceCell::new(), fronts: RefCell::default() }
    }

    pub fn before(&self, service: &Service) -> Vec<Rc<Front<'a>>> {
        if !service.takes_traffic() {
            return Vec::new();
        }
        let mut known = self.fronts.borrow_mut();
        known.entry(service.name.clone()).or_insert_with_key(|name| self.find(name)).clone()
    }

    /// The gateways that an allocation would have in front of it on this node.
    pub fn before_group(
        &self,
        job: &Job,
        group: &Arc<Group>,
        index: u32,
        node: &NodeInfo,
    ) -> Vec<Rc<Front<'a>>> {
        let services = if group.services.iter().any(|service| service.name.contains("${")) {
            Cow::Owned(foreseen_services(job, group, index, node))
        } else {
            Cow::Borrowed(&group.services)
        };
        services.iter().flat_map(|service| self.before(service)).collect()
    }

    fn find(&self, name: &ServiceName) -> Vec<Rc<Front<'a>>> {
        let front = |gateway: &Service, allocation: Option<&'a Allocation>| {
            let ingress = gateway.ingress().filter(|it| it.destinations().any(|to| to == name))?;
            let is_outdated = |(allocation, wanted): (&Allocation, &JobVersion)| {
                allocation.job == wanted.job.key && allocation.version != wanted.version
            };
            Some(Rc::new(Front {
                name: gateway.name.clone(),
                ingress: ingress.clone(),
                allocation,
                paths: allocation.and_then(|allocation| self.paths(allocation, gateway)),
                lasting: !allocation.zip(self.declaring).is_some_and(is_outdated),
            }))
        };
        let callers = self.snapshot.callers_of(name).filter(|caller| caller.stop.is_none());
        let placed =
            callers.flat_map(|it| it.services.iter().map(|gateway| (gateway, Some(&**it))));
        let declared = self.declared().iter().filter_map(|gateway| front(gateway, None));
        placed.filter_map(|(gateway, caller)| front(gateway, caller)).chain(declared).collect()
    }

    /// Where these will run is not known yet, so any node stands in to fill in their `${...}`.
    fn declared(&self) -> &[Service] {
        self.declared.get_or_init(|| {
            let Some((wanted, node)) = self.declaring.zip(self.snapshot.nodes().next()) else {
                return Vec::new();
            };
            let has_gateway = |group: &Group| group.services.iter().any(|s| s.ingress().is_some());
            let groups = wanted.job.groups.iter().filter(|it| it.count > 0 && has_gateway(it));
            groups.flat_map(|group| foreseen_services(&wanted.job, group, 0, &node.info)).collect()
        })
    }

    fn paths(&self, allocation: &Allocation, gateway: &Service) -> Option<Paths<'a>> {
        self.snapshot.node(allocation.node).filter(|node| node.is_ready())?;
        let report = self.snapshot.report(allocation.id)?;
        if report.status.phase != Phase::Running || report.status.fault.is_some() {
            return None;
        }
        let mut paths = Paths::default();
        for path in report.status.paths.iter().filter(|path| path.gateway == gateway.id) {
            paths.to_instance.extend(path.instance.as_ref().map(|id| (id, path.fault.as_ref())));
            match (&path.fault, report.unreachable_since.get(&path.node)) {
                (Some(PathFault::Transport(_)), Some(since)) => {
                    paths.unreachable_since.insert(path.node, *since);
                }
                (_, Some(_)) => {}
                (_, None) => paths.reaches_out |= path.node != allocation.node,
            }
        }
        Some(paths)
    }
}

/// A group's services as they would be, but for what depends on an allocation's ID and ports.
fn foreseen_services(job: &Job, group: &Arc<Group>, index: u32, node: &NodeInfo) -> Vec<Service> {
    let allocation =
        Allocation { job: job.key.clone(), group: group.name.clone(), index, ..Default::default() };
    services_of(Arc::new(allocation), job, group, node)
}
