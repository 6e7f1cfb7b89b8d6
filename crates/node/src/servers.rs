//! The servers that the node has been told of, so that one which was given a single address
//! outlives that server.

use std::{net::SocketAddr, sync::Arc};

use tokio::sync::watch;

use crate::{NodeError, disk::Saved};

pub struct KnownServers {
    addresses: watch::Sender<Arc<[SocketAddr]>>,
    file: Saved,
}

impl KnownServers {
    pub fn load(file: Saved) -> Result<Self, NodeError> {
        Ok(Self { addresses: watch::Sender::new(file.load()?.unwrap_or_default()), file })
    }

    pub fn get(&self) -> Arc<[SocketAddr]> {
        self.addresses.borrow().clone()
    }

    pub fn set(&self, addresses: Vec<SocketAddr>) {
        self.addresses.send_replace(addresses.into());
    }

    pub async fn keep_saving(&self) {
        let mut addresses = self.addresses.subscribe();
        loop {
            let latest = addresses.borrow_and_update().clone();
            if let Err(error) = self.file.save(latest).await {
                tracing::warn!("{error}");
            }
            // Cannot fail: this holds the sender.
            addresses.changed().await.ok();
        }
    }
}
