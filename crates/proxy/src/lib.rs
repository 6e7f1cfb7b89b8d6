//! The data plane: sidecars, gateways and path probes, driven by a table.
//!
//! An inner crate of kafila, not a public API.

mod sockets;

use std::{collections::BTreeMap, io, sync::Arc, time::Duration};

use kafila_model::{AllocId, InstanceId, PathVerdict, ServiceId};
use kafila_routes::{Credentials, Socket, Table};
pub use sockets::Sockets;
use tokio::sync::watch;

#[derive(Debug, thiserror::Error)]
pub enum CredentialsError {
    #[error("the cluster's root certificate is unusable: {0}")]
    Root(String),
}

#[derive(Clone)]
pub struct Proxy(watch::Sender<BTreeMap<AllocId, Vec<PathVerdict>>>);

impl Proxy {
    pub fn new(_: Arc<dyn Sockets>) -> Self {
        Self(watch::Sender::default())
    }

    pub async fn apply(&self, _: Table) -> BTreeMap<Socket, io::Error> {
        BTreeMap::new()
    }

    pub fn set_credentials(&self, _: Credentials) -> Result<(), CredentialsError> {
        Ok(())
    }

    pub fn withdraw(&self, _: AllocId, _: &[ServiceId]) {}

    pub async fn drain(&self, _: &[InstanceId], _: Duration) {}

    pub fn paths(&self) -> watch::Receiver<BTreeMap<AllocId, Vec<PathVerdict>>> {
        self.0.subscribe()
    }
}
