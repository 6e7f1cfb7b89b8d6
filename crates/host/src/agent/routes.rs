//! Steering the proxy. What it is told goes through files, which its successor reads too.

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use kafila_model::{AllocId, InstanceId, PathVerdict};
use kafila_routes::{Credentials, Table};
use serde::{Serialize, de::DeserializeOwned};
use tokio::{sync::watch, time::timeout};

use super::{Host, link::PATIENCE};
use crate::{
    dir,
    proxy::Request,
    resource::Holder,
    types::{Context, HostError},
    util::{blocking, lock},
};

/// How long past its time an answer is waited for, before the proxy is taken to be stuck.
const MARGIN: Duration = Duration::from_secs(1);

impl Host {
    /// Returns once the proxy has the table. The tunnel's socket is held here; each other listener
    /// is served from when [`hold`](Self::hold) is given it.
    pub async fn apply(&self, table: Table) -> Result<(), HostError> {
        let tunnel = Vec::from_iter(table.tunnel);
        let held = if lock(&self.0.holdings).listeners.get(&Holder::Tunnel) == Some(&tunnel) {
            Ok(())
        } else {
            self.hold_for(Holder::Tunnel, &tunnel)
                .await
                .cannot("take mesh traffic from other nodes")
        };
        let unserved: Vec<String> =
            self.deliver(self.0.dir.table(), table, Request::ReloadTable).await?;
        for fault in unserved {
            tracing::warn!("the proxy is not serving a listener: {fault}");
        }
        held
    }

    pub async fn set_credentials(&self, credentials: Credentials) -> Result<(), HostError> {
        self.deliver(self.0.dir.credentials(), credentials, Request::ReloadCredentials).await
    }

    /// For instances that no longer accept: returns when nothing is in flight to them, or at the
    /// deadline.
    pub async fn drain(&self, instances: &[InstanceId], deadline: Duration) {
        let request = Request::Drain { instances: instances.to_vec(), deadline };
        let drained = self.0.proxy.call::<()>(&request);
        timeout(deadline.saturating_add(MARGIN), drained).await.ok();
    }

    /// Keyed by the gateway's allocation.
    pub fn paths(&self) -> watch::Receiver<BTreeMap<AllocId, Vec<PathVerdict>>> {
        self.0.paths.clone()
    }

    async fn deliver<T: DeserializeOwned>(
        &self,
        path: PathBuf,
        content: impl Serialize + Send + 'static,
        reload: Request,
    ) -> Result<T, HostError> {
        let turn = self.0.saving.clone().lock_owned().await;
        blocking(move || {
            let _turn = turn;
            dir::save(&path, &content)
        })
        .await?;
        timeout(PATIENCE + MARGIN, self.0.proxy.call(&reload)).await.cannot("reach the proxy")?
    }
}
