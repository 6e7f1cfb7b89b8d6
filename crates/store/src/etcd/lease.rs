//! Holding a key for as long as this process keeps telling etcd that it is alive.

use std::{pin::pin, sync::Arc, time::Duration};

use futures_util::{FutureExt, StreamExt};
use kafila_model::{Backoff, Revision};
use tokio::{
    runtime::Handle,
    time::{Instant, sleep, sleep_until, timeout_at},
};

use super::{
    client::Client,
    fault::{Fault, Kind},
    watch::events_after,
    wire::{Compare, Grant, LeaseReply, Operation, Range, Renew, Revoke, Txn},
};
use crate::Lease;

/// The least that etcd grants with its default election timeout; with a longer one it grants more.
/// It looks for expired leases twice a second, so a silent holder's key is gone within 2.5 s.
const TTL_SECONDS: i64 = 2;
/// Leaves time in one TTL to wait out two silent members and still renew through a third.
const RENEWALS_PER_TTL: u32 = 4;
/// Shorter than for other calls: a takeover must not wait long on the member that failed with the
/// last holder, and an etcd slower than this cannot keep a lease anyway.
const PATIENCE: Duration = Duration::from_secs(1);
const FIRST_PAUSE: Duration = Duration::from_millis(50);
/// Short, because nobody leads from when etcd returns until the pause is over.
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

pub async fn hold(client: &Arc<Client>, key: String, value: Vec<u8>) -> Result<Lease, Fault> {
    let mut backoff = Backoff::new(FIRST_PAUSE, LONGEST_PAUSE);
    let (tenancy, revision) = loop {
        match claim(client, &key, &value).await {
            Ok(Some(claimed)) => break claimed,
            Ok(None) => backoff.reset(),
            Err(fault) if fault.kind == Kind::Refused => return Err(fault),
            Err(fault) => {
                let pause = backoff.next_pause();
                if pause == FIRST_PAUSE {
                    tracing::warn!("cannot claim {key}, and will keep trying: {fault}");
                }
                sleep(pause).await;
            }
        }
    };
    let kept = async move {
        tokio::select! {
            () = tenancy.keep() => {}
            () = overwritten(&tenancy.client, &key, revision) => {}
        }
    };
    Ok(Lease { revision: Revision(revision), kept: kept.boxed() })
}

/// Waits for the key to be free. `None` if another was quicker to take it.
async fn claim(
    client: &Arc<Client>,
    key: &str,
    value: &[u8],
) -> Result<Option<(Tenancy, u64)>, Fault> {
    wait_for(client, key, |written| written.is_none()).await?;
    let asked = Instant::now();
    let granted = client.call_within(PATIENCE, Grant { ttl: TTL_SECONDS }).await?;
    let tenancy = Tenancy { client: client.clone(), id: granted.id, asked, ttl: ttl(&granted) };
    let compare = vec![Compare::last_written(key.into(), 0)];
    let success = vec![Operation::put(key.into(), value.into(), Some(tenancy.id))];
    let reply = client.call_within(PATIENCE, Txn { compare, success }).await?;
    Ok(reply.succeeded.then_some((tenancy, reply.header.revision)))
}

/// Returns once `wanted` is true of when the key was last written, or of its absence.
async fn wait_for(
    client: &Client,
    key: &str,
    wanted: impl Fn(Option<u64>) -> bool,
) -> Result<(), Fault> {
    let now = client.call_within(PATIENCE, Range { key: key.into(), ..Range::default() }).await?;
    if wanted(now.kvs.first().map(|kv| kv.mod_revision)) {
        return Ok(());
    }
    let mut batches =
        pin!(events_after(client, key.into(), String::new(), now.header.revision).await?);
    while let Some(events) = batches.next().await {
        if events.iter().any(|event| wanted((!event.deleted).then_some(event.kv.mod_revision))) {
            return Ok(());
        }
    }
    Err(Fault::new(Kind::Unavailable, "its watch has ended"))
}

/// A lease can outlive its key, if an operator deletes that.
async fn overwritten(client: &Client, key: &str, revision: u64) {
    let mut backoff = Backoff::new(FIRST_PAUSE, LONGEST_PAUSE);
    while wait_for(client, key, |written| written != Some(revision)).await.is_err() {
        sleep(backoff.next_pause()).await;
    }
}

/// One of etcd's leases, revoked when dropped.
struct Tenancy {
    client: Arc<Client>,
    id: i64,
    /// etcd counts the TTL from when a request arrives, so counting from before it was sent errs
    /// on the safe side.
    asked: Instant,
    ttl: Duration,
}

impl Tenancy {
    async fn keep(&self) {
        let mut since = self.asked;
        while let Ok(Some(renewed)) = timeout_at(since + self.ttl, self.renew(since)).await {
            since = renewed;
        }
    }

    /// When the renewal that succeeded was asked for. `None` if the lease is gone.
    async fn renew(&self, last: Instant) -> Option<Instant> {
        let interval = self.ttl / RENEWALS_PER_TTL;
        sleep_until(last + interval).await;
        loop {
            let asked = Instant::now();
            match self.client.call_within(interval, Renew { id: self.id }).await {
                Ok(reply) => return (!ttl(&reply).is_zero()).then_some(asked),
                Err(_) => sleep(FIRST_PAUSE).await,
            }
        }
    }
}

impl Drop for Tenancy {
    fn drop(&mut self) {
        // Only to be quick: if this fails, the lease expires.
        if let Ok(runtime) = Handle::try_current() {
            let (client, id) = (self.client.clone(), self.id);
            runtime.spawn(async move { client.call_within(PATIENCE, Revoke { id }).await.ok() });
        }
    }
}

fn ttl(reply: &LeaseReply) -> Duration {
    Duration::from_secs(u32::try_from(reply.ttl).unwrap_or(0).into())
}
