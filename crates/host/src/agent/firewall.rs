//! Putting the node's rules back when something else has removed or changed them.

use std::{sync::Arc, time::Duration};

use kafila_model::Backoff;
use kafila_sys::Watched;
use tokio::{sync::RwLock, time::sleep};
use tokio_util::sync::CancellationToken;

use crate::{
    bridge::Bridge,
    types::{Context, Result},
    util::{blocking, pause},
};

/// Lets a reload of several steps finish, and paces a fight with a program that undoes each repair.
const SETTLE: Duration = Duration::from_millis(100);
const RETRY: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(30));

/// Sleeps until the kernel reports a change to nftables.
pub async fn guard(
    bridge: Arc<Bridge>,
    bridging: Arc<RwLock<()>>,
    leaving: CancellationToken,
) -> Result<()> {
    let action = "watch the firewall";
    let changes = bridge.firewall_changes().and_then(Watched::new).cannot(action)?;
    loop {
        changes.readable().await.cannot(action)?.clear_ready();
        sleep(SETTLE).await;
        let mut backoff = RETRY;
        loop {
            let (bridge, working) = (bridge.clone(), bridging.clone().read_owned().await);
            if leaving.is_cancelled() {
                return Ok(());
            }
            let repaired = blocking(move || {
                let _working = working;
                bridge.repair()
            });
            let Err(error) = repaired.await else { break };
            tracing::error!("mapped ports are down until the node's rules are restored: {error}");
            pause(&mut backoff).await;
        }
    }
}
