//! The etcd store while etcd, or the way to it, is failing.

use std::{pin::pin, time::Duration};

use futures_util::{FutureExt, StreamExt, stream};
use kafila_store::{Store, StoreError};
use serde_json::json;
use tokio::time::{Instant, timeout};

use crate::{etcd::Etcd, eventually, expecting, keys, put, until_it_ends};

pub async fn a_watch_ends_when_it_is_compacted() {
    let etcd = Etcd::start(1, &[]).await;
    let store = etcd.store();
    let (contents, commits) = store.follow().await.unwrap();
    // More than the connection and etcd buffer for a reader that is not reading.
    let value = "x".repeat(16 << 10);
    let writes = stream::iter(0..1600).map(|_| store.commit(put("a", &value)));
    writes.buffered(32).for_each(async |written| assert!(written.is_ok(), "{written:?}")).await;
    let latest = store.commit(put("b", "1")).await.unwrap();
    etcd.members[0].post("kv/compaction", json!({ "revision": latest.0 }));

    let heard = until_it_ends(commits).await;
    assert!(heard.iter().copied().eq((contents.revision.0 + 1..).take(heard.len())), "a gap");
    assert!(store.resume(contents.revision).await.is_none(), "that history is gone");
    let (contents, mut commits) = store.follow().await.unwrap();
    assert_eq!(contents.revision, latest);
    let next = store.commit(put("c", "1")).await.unwrap();
    assert_eq!(commits.next().await.unwrap().revision, next);
}

pub async fn a_watch_ends_when_its_connection_breaks() {
    let mut etcd = Etcd::start(1, &[]).await;
    let store = etcd.store();
    let seen = store.commit(put("a", "1")).await.unwrap();
    let (_, commits) = store.follow().await.unwrap();
    etcd.members[0].kill();
    until_it_ends(commits).await;
    etcd.members[0].restart();
    assert_eq!(keys(&store).await, ["a"]);

    let missed = store.commit(put("b", "1")).await.unwrap();
    assert_eq!(store.resume(seen).await.unwrap().next().await.unwrap().revision, missed);
    assert!(
        store.resume(kafila_model::Revision(missed.0 + 1)).await.is_none(),
        "it is yet to come"
    );
}

pub async fn a_watch_ends_when_its_member_falls_silent() {
    let etcd = Etcd::start(1, &[]).await;
    let (_, mut commits) = etcd.store().follow().await.unwrap();
    // etcd would hang up after three pings that came too soon.
    assert!(timeout(Duration::from_secs(25), commits.next()).await.is_err(), "idle is not silent");
    etcd.members[0].freeze();
    until_it_ends(commits).await;
}

pub async fn a_watch_ends_when_its_member_has_no_leader() {
    let mut etcd = Etcd::start(3, &[]).await;
    let (_, commits) = etcd.store().follow().await.unwrap();
    etcd.members[1..].iter_mut().for_each(|member| member.kill());
    until_it_ends(commits).await;
}

pub async fn calls_move_on_from_a_dead_member() {
    let mut etcd = Etcd::start(3, &[]).await;
    etcd.put_a_follower_first();
    let store = etcd.store();
    let lease = store.hold("leader", Vec::new()).await.unwrap();
    let keeper = tokio::spawn(lease.kept);
    let (_, commits) = store.follow().await.unwrap();
    etcd.members[0].kill();
    until_it_ends(commits).await;

    store.commit(put("a", "1")).await.unwrap();
    etcd.store().commit(put("b", "2")).await.unwrap();
    assert!(timeout(Duration::from_secs(3), keeper).await.is_err(), "the lease was lost");
    assert_eq!(keys(&store).await, ["a", "b", "leader"]);
}

pub async fn an_unanswered_commit_is_not_sent_again() {
    let mut etcd = Etcd::start(3, &[]).await;
    etcd.put_a_follower_first();
    let store = etcd.store();
    let (_, commits) = store.follow().await.unwrap();
    etcd.members[0].freeze();
    let unknown = store.commit(put("a", "1")).await;
    assert!(matches!(unknown, Err(StoreError::Failed(_))), "{unknown:?}");
    assert!(until_it_ends(commits).now_or_never().is_some(), "the watch stayed on that member");

    store.commit(put("b", "2")).await.unwrap();
    assert_eq!(keys(&store).await, ["b"]);
}

pub async fn a_holder_that_stalls_is_replaced_and_fenced() {
    let etcd = Etcd::start(1, &[]).await;
    let (stalled, rival) = (etcd.store(), etcd.store());
    let lease = stalled.hold("leader", "stalled".into()).await.unwrap();
    let since = Instant::now();
    let _successor = rival.hold("leader", "rival".into()).await.unwrap();
    assert!(since.elapsed() < Duration::from_secs(10), "took {:?}", since.elapsed());

    let late = stalled.commit(expecting("leader", Some(lease.revision), put("a", "1"))).await;
    assert!(matches!(late, Err(StoreError::Conflict)), "{late:?}");
    assert!(lease.kept.now_or_never().is_some(), "it must know at once that it has lost");
}

pub async fn a_holder_is_replaced_when_etcds_leader_falls_silent_with_it() {
    let mut etcd = Etcd::start(3, &[]).await;
    etcd.put_a_follower_first();
    let (stalled, rival) = (etcd.store(), etcd.store());
    let _lease = stalled.hold("leader", "stalled".into()).await.unwrap();
    etcd.members[2].freeze();
    let successor = rival.hold("leader", "rival".into()).await.unwrap();
    let _keeper = tokio::spawn(successor.kept);
    rival.commit(expecting("leader", Some(successor.revision), put("a", "1"))).await.unwrap();
}

pub async fn a_lease_ends_in_an_outage_and_is_held_again_after() {
    let mut etcd = Etcd::start(1, &[]).await;
    let store = etcd.store();
    let first = store.hold("leader", Vec::new()).await.unwrap();
    etcd.members[0].freeze();
    first.kept.await;
    etcd.members[0].thaw();
    let second = store.hold("leader", Vec::new()).await.unwrap();

    etcd.members[0].kill();
    let mut third = pin!(store.hold("leader", Vec::new()));
    tokio::select! {
        () = second.kept => etcd.members[0].restart(),
        _ = &mut third => panic!("hold gave up, or did not wait"),
    }
    assert!(third.await.unwrap().revision > second.revision);
}

pub async fn a_full_database_names_the_cure() {
    let etcd = Etcd::start(1, &["--quota-backend-bytes=1000000"]).await;
    let (store, value) = (etcd.store(), "x".repeat(300_000));
    let full = eventually(async || store.commit(put("a", &value)).await.err().ok_or(())).await;
    assert!(full.to_string().contains("--auto-compaction-retention"), "{full}");
}
