use std::{sync::Arc, time::Duration};

use kafila_model::*;

pub fn key(name: &str) -> JobKey {
    JobKey { namespace: "default".into(), id: name.into() }
}

/// A node with room for ten of [`web`]. Its zone is the first letter of its name.
pub fn node(name: &str) -> NodeInfo {
    NodeInfo {
        id: node_id(name),
        name: name.into(),
        datacenter: "dc1".into(),
        pool: "default".into(),
        class: String::new(),
        address: [192, 0, 2, 1].into(),
        tunnel: Some(([192, 0, 2, 1], 4648).into()),
        attributes: TextMap::new(),
        meta: [("zone".into(), name[..1].into())].into(),
        capacity: Resources { cpu_mhz: 1000, memory_mb: 1000, disk_mb: 1000 },
        reserved_ports: Default::default(),
        dynamic_ports: 20000..=20011,
        drivers: DriverKind::ALL.into(),
        no_bridge: None,
    }
}

pub fn node_id(name: &str) -> NodeId {
    NodeId::from_bits(name.bytes().fold(0, |bits, byte| bits << 8 | u128::from(byte)))
}

pub fn job(name: &str, groups: impl IntoIterator<Item = Group>) -> Job {
    Job {
        key: key(name),
        name: name.into(),
        kind: JobKind::Service,
        priority: 50,
        region: "global".into(),
        datacenters: vec!["*".into()],
        node_pool: "default".into(),
        groups: groups.into_iter().map(Arc::new).collect(),
    }
}

pub fn system_job(name: &str, group: Group) -> Job {
    let never = RescheduleLimit { attempts: 0, interval: Duration::ZERO };
    let reschedule = Reschedule { limit: Some(never), ..group.reschedule };
    Job { kind: JobKind::System, ..job(name, [Group { count: 1, reschedule, ..group }]) }
}

/// A group with one task, one dynamic port, and a checked service of the group's name.
pub fn app(name: &str, count: u32) -> Group {
    let resources = TaskResources { cpu_mhz: 100, memory_mb: 100, memory_max_mb: None };
    let port = PortRequest { label: "http".into(), fixed: None, to: None };
    Group {
        name: name.into(),
        count,
        update: Some(Update::default()),
        network: Network { mode: NetworkMode::Host, ports: vec![port] },
        services: vec![Service {
            id: name.into(),
            name: name.into(),
            port: Some(PortRef::Label("http".into())),
            tags: vec!["port-${NOMAD_PORT_http}".into()],
            checks: vec![Check { name: "up".into(), ..Check::default() }],
            ..Service::default()
        }],
        tasks: vec![Task { name: "app".into(), resources, ..Task::default() }],
        ..Group::default()
    }
}

pub fn web(count: u32) -> Group {
    app("web", count)
}

/// A gateway to `backend`. `zones` has a letter for each zone it serves; none stands for all.
pub fn edge(backend: &str, zones: &str) -> Group {
    let services = vec![IngressService { name: backend.into(), hosts: Vec::new() }];
    let ingress = Ingress {
        listeners: vec![IngressListener { port: 8080, protocol: Protocol::Http, services }],
        connect_timeout: Duration::from_secs(1),
        zones: (!zones.is_empty()).then(|| zones.chars().map(|it| it.to_string().into()).collect()),
    };
    let connect = Some(Connect::Ingress(ingress));
    let service = Service { id: "edge".into(), name: "edge".into(), connect, ..Service::default() };
    Group { services: vec![service], tasks: Vec::new(), ..app("edge", 1) }
}

pub fn test(attribute: &str, operator: Operator, value: &str) -> Constraint {
    Constraint { attribute: attribute.into(), operator, value: value.into() }
}

pub trait Tweak: Sized {
    fn with(self, change: impl FnOnce(&mut Group)) -> Group;

    /// The simulated agents make `crashing`, `quitting` and `sick` behave so.
    fn running(self, program: &str) -> Group {
        self.with(|group| group.tasks[0].env = [("PROGRAM".into(), program.into())].into())
    }

    fn in_zone(self, pattern: &str) -> Group {
        let constraint = test("${meta.zone}", Operator::Regexp, pattern);
        self.with(|group| group.placement.constraints.push(constraint))
    }

    fn spread(self) -> Group {
        let spread = Spread { attribute: "${meta.zone}".into(), weight: 100, targets: Vec::new() };
        self.with(|group| group.placement.spreads.push(spread))
    }

    fn memory(self, memory_mb: u64) -> Group {
        self.with(|group| group.tasks[0].resources.memory_mb = memory_mb)
    }

    fn pinned(self) -> Group {
        self.with(|group| group.disconnect.replace = false)
    }

    fn calling(self, destination: &str, bind_port: u16) -> Group {
        let (destination, bind_address) = (destination.into(), [127, 0, 0, 1].into());
        let upstreams = vec![Upstream { destination, bind_address, bind_port, protocol: None }];
        let sidecar = Sidecar { upstreams, ..Sidecar::default() };
        self.with(|group| group.services[0].connect = Some(Connect::Sidecar(sidecar)))
    }

    fn static_port(self, port: u16) -> Group {
        self.with(|group| group.network.ports[0].fixed = Some(port))
    }
}

impl Tweak for Group {
    fn with(mut self, change: impl FnOnce(&mut Group)) -> Group {
        change(&mut self);
        self
    }
}
