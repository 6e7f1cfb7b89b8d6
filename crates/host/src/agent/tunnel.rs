//! The socket for mesh traffic from other nodes. Everything else works without it.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use kafila_model::{Backoff, SetupFault};
use kafila_routes::Socket;

use super::{Host, Inner};
use crate::{resource::Holder, util::pause};

const RETRY: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(10));

#[derive(Default)]
pub struct Tunnel {
    /// No socket or one. `None` before the first table, when an earlier agent's may be held.
    wanted: Option<Vec<Socket>>,
    fault: Option<SetupFault>,
    retrying: bool,
}

impl Host {
    /// If it cannot be held now, it is tried until it can, and the proxy then serves it unasked.
    pub(super) async fn want_tunnel(&self, socket: Option<Socket>) {
        let mut tunnel = self.0.tunnel.lock().await;
        let wanted = Vec::from_iter(socket);
        if tunnel.wanted.as_ref() == Some(&wanted) {
            return;
        }
        self.try_tunnel(&mut tunnel, wanted).await;
        if tunnel.fault.is_some() && !tunnel.retrying {
            tunnel.retrying = true;
            tokio::spawn(retry(Arc::downgrade(&self.0)));
        }
    }

    async fn try_tunnel(&self, tunnel: &mut Tunnel, wanted: Vec<Socket>) {
        let fault = self.hold_for(Holder::Tunnel, &wanted).await.err();
        match &fault {
            _ if fault == tunnel.fault => {}
            Some(fault) => tracing::warn!(
                "other nodes cannot reach this node's services until it can listen for mesh \
                 traffic, which it keeps trying: {fault}"
            ),
            None => tracing::info!("the fault with the mesh port has cleared"),
        }
        (tunnel.wanted, tunnel.fault) = (Some(wanted), fault);
    }
}

async fn retry(host: Weak<Inner>) {
    let mut backoff = RETRY;
    loop {
        pause(&mut backoff).await;
        let Some(host) = host.upgrade().map(Host) else { return };
        let mut tunnel = host.0.tunnel.lock().await;
        match tunnel.wanted.clone() {
            Some(wanted) if tunnel.fault.is_some() && !host.0.leaving.is_cancelled() => {
                host.try_tunnel(&mut tunnel, wanted).await;
            }
            _ => {
                tunnel.retrying = false;
                return;
            }
        }
    }
}
