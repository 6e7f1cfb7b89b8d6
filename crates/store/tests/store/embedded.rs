//! What is particular to the store in a file.

use kafila_store::{EmbeddedStore, Store, StoreError};

use crate::{keys, put, until_it_ends};

pub async fn contents_and_revision_outlive_the_process() {
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("store");
    let store = EmbeddedStore::open(&file).unwrap();
    let revision = store.commit(put("a", "1")).await.unwrap();
    let contents = store.follow().await.unwrap().0;
    assert!(matches!(EmbeddedStore::open(&file), Err(StoreError::InUse)));
    drop(store);

    let store = EmbeddedStore::open(&file).unwrap();
    assert_eq!(store.follow().await.unwrap().0, contents);
    assert!(store.commit(put("b", "2")).await.unwrap() > revision);
}

pub async fn a_lease_does_not_outlive_the_process() {
    let directory = tempfile::tempdir().unwrap();
    let (file, crashed) = (directory.path().join("store"), directory.path().join("crashed"));
    let store = EmbeddedStore::open(&file).unwrap();
    store.commit(put("a", "1")).await.unwrap();
    let lease = store.hold("leader", "old".into()).await.unwrap();
    std::fs::copy(&file, &crashed).unwrap();

    let store = EmbeddedStore::open(&crashed).unwrap();
    assert_eq!(keys(&store).await, ["a"]);
    assert!(store.hold("leader", "new".into()).await.unwrap().revision > lease.revision);
}

pub async fn a_reader_that_falls_behind_starts_again() {
    let directory = tempfile::tempdir().unwrap();
    let store = EmbeddedStore::open(&directory.path().join("store")).unwrap();
    let (_, commits) = store.follow().await.unwrap();
    for _ in 0..300 {
        store.commit(put("a", "1")).await.unwrap();
    }
    assert!(until_it_ends(commits).await.is_empty());
}
