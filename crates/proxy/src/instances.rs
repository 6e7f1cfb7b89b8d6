//! The instances on this node: the one admission step, for callers near and far.
//!
//! What is counted is connections, not requests. When an instance stops accepting, its
//! connections are *recalled*: whoever pools one closes it once the request on it is answered. So
//! the app is stopped only after every caller has let go, and no request can race the stop.

use std::{collections::HashMap, mem, sync::Arc, time::Duration};

use arc_swap::ArcSwap;
use kafila_model::{InstanceId, PathFault, SpiffeId};
use kafila_routes::{LocalInstance, Table, Target};
use parking_lot::Mutex;
use tokio::{sync::watch, time::Instant};
use tokio_util::sync::CancellationToken;

/// How long a withdrawal outranks a table that says otherwise. A live agent has sent a new table
/// well within it, and a dead one must not shut an instance out for ever.
const WITHDRAWAL: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Instances(ArcSwap<HashMap<InstanceId, Arc<Instance>>>);

struct Instance {
    state: Mutex<State>,
    /// Each open connection holds a receiver.
    connections: watch::Sender<()>,
}

struct State {
    /// `None` once it has left the table, while connections to it remain.
    listed: Option<LocalInstance>,
    withdrawn_until: Option<Instant>,
    recall: CancellationToken,
}

/// Leave to open one connection to an app.
pub struct Admission {
    pub target: Target,
    /// Cancelled when the instance stops accepting.
    pub recall: CancellationToken,
    pub pass: Pass,
}

/// Holds up a drain until it is dropped.
pub struct Pass {
    _counted: watch::Receiver<()>,
}

impl Instances {
    pub fn admit(&self, id: &InstanceId, wanted: &SpiffeId) -> Result<Admission, PathFault> {
        let instances = self.0.load();
        let instance = instances.get(id).ok_or(PathFault::NotAccepting)?;
        let state = instance.state.lock();
        let listed = state.listed.as_ref().ok_or(PathFault::NotAccepting)?;
        if listed.identity != *wanted {
            return Err(PathFault::WrongIdentity(format!("the instance is not {wanted}")));
        }
        if !listed.accepting || state.withdrawn_until.is_some_and(|until| Instant::now() < until) {
            return Err(PathFault::NotAccepting);
        }
        Ok(Admission {
            target: listed.target.clone(),
            recall: state.recall.child_token(),
            pass: Pass { _counted: instance.connections.subscribe() },
        })
    }

    pub fn update(&self, table: &Table) {
        let before = self.0.load_full();
        let mut after = HashMap::new();
        for (alloc, site) in &table.sites {
            for listed in &site.instances {
                let id = InstanceId { alloc: *alloc, service: listed.service.clone() };
                let instance = before.get(&id).cloned().unwrap_or_else(Instance::new);
                instance.state.lock().list(Some(listed));
                after.insert(id, instance);
            }
        }
        for (id, instance) in before.iter() {
            if !after.contains_key(id) {
                instance.state.lock().list(None);
                if !instance.connections.is_closed() {
                    after.insert(id.clone(), instance.clone());
                }
            }
        }
        self.0.store(Arc::new(after));
    }

    pub fn withdraw(&self, id: &InstanceId) {
        if let Some(instance) = self.0.load().get(id) {
            instance.state.lock().withdraw(Duration::ZERO);
        }
    }

    pub async fn drain(&self, ids: &[InstanceId], deadline: Duration) {
        let all = self.0.load_full();
        let draining: Vec<_> = ids.iter().filter_map(|id| all.get(id)).collect();
        for instance in &draining {
            let mut state = instance.state.lock();
            // The table that says so may still be on its way.
            if state.listed.as_ref().is_some_and(|listed| listed.accepting) {
                state.withdraw(deadline);
            }
        }
        let closed = async {
            for instance in draining {
                instance.connections.closed().await;
            }
        };
        if tokio::time::timeout(deadline, closed).await.is_err() {
            tracing::info!("connections were still open after draining for {deadline:?}");
        }
    }
}

impl Instance {
    fn new() -> Arc<Self> {
        let state = State { listed: None, withdrawn_until: None, recall: CancellationToken::new() };
        Arc::new(Self { state: Mutex::new(state), connections: watch::Sender::new(()) })
    }
}

impl State {
    fn list(&mut self, listed: Option<&LocalInstance>) {
        if !listed.is_some_and(|listed| listed.accepting) {
            self.withdrawn_until = None;
        }
        if self.listed.as_ref() != listed {
            self.listed = listed.cloned();
            mem::take(&mut self.recall).cancel();
        }
    }

    fn withdraw(&mut self, longer: Duration) {
        let until = Instant::now().checked_add(longer.saturating_add(WITHDRAWAL));
        self.withdrawn_until = self.withdrawn_until.max(until);
        mem::take(&mut self.recall).cancel();
    }
}
