//! The etcd store beside etcd's other users.

use futures_util::StreamExt;
use kafila_store::{EtcdConfig, EtcdStore, Store};

use crate::{delete, etcd::Etcd, keys, put};

pub async fn prefixes_keep_clusters_apart() {
    let etcd = Etcd::start(1, &[]).await;
    let under = |prefix: &str| {
        EtcdStore::connect(EtcdConfig { prefix: prefix.into(), ..etcd.config() }).unwrap()
    };
    let ours = under("kafila");
    let (_, mut commits) = ours.follow().await.unwrap();
    for prefix in ["kafila0", "kafila-2", "other"] {
        under(prefix).commit(put("theirs", "1")).await.unwrap();
    }
    for transaction in [delete("theirs"), put("ours", "1")] {
        let revision = ours.commit(transaction).await.unwrap();
        assert_eq!(commits.next().await.unwrap().revision, revision);
    }
    assert_eq!(keys(&under("kafila/")).await, ["ours"]);
    assert_eq!(keys(&under("kafila0")).await, ["theirs"]);
}

pub async fn a_lease_ends_if_its_key_is_deleted() {
    let etcd = Etcd::start(1, &[]).await;
    let keeper = tokio::spawn(etcd.store().hold("leader", Vec::new()).await.unwrap().kept);
    etcd.store().commit(delete("leader")).await.unwrap();
    keeper.await.unwrap();
}
