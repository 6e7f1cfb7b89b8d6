//! What the server relies on a store for.
#![cfg(test)]

use futures_util::StreamExt;
use kafila_model::Revision;
use kafila_store::{EmbeddedStore, Entry, Store, StoreError, Transaction};

fn put(key: &str, value: &str) -> Transaction {
    Transaction { writes: [(key.into(), Some(value.into()))].into(), ..Transaction::default() }
}

fn expecting(key: &str, revision: Option<Revision>, transaction: Transaction) -> Transaction {
    Transaction { expect: [(key.into(), revision)].into(), ..transaction }
}

fn open(directory: &tempfile::TempDir) -> Result<EmbeddedStore, StoreError> {
    EmbeddedStore::open(&directory.path().join("store"))
}

#[tokio::test]
async fn a_failed_expectation_writes_nothing() {
    let directory = tempfile::tempdir().unwrap();
    let store = open(&directory).unwrap();
    let first = store.commit(expecting("a", None, put("a", "1"))).await.unwrap();
    let second = store.commit(expecting("a", Some(first), put("a", "2"))).await.unwrap();
    for stale in [None, Some(first)] {
        let refused = store.commit(expecting("a", stale, put("b", "x"))).await;
        assert!(matches!(refused, Err(StoreError::Conflict)), "{refused:?}");
    }
    let entry = Entry { value: "2".into(), created: first, modified: second };
    assert_eq!(store.follow().await.unwrap().0.entries, [("a".into(), Some(entry))].into());
}

#[tokio::test]
async fn a_reader_hears_of_each_later_commit_in_order() {
    let directory = tempfile::tempdir().unwrap();
    let store = open(&directory).unwrap();
    let before = store.commit(put("a", "1")).await.unwrap();
    let (contents, mut commits) = store.follow().await.unwrap();
    assert_eq!(contents.revision, before);

    let written = store.commit(put("b", "2")).await.unwrap();
    let delete = Transaction { writes: [("a".into(), None)].into(), ..Transaction::default() };
    let deleted = store.commit(delete).await.unwrap();
    assert_eq!(commits.next().await.unwrap().revision, written);
    let last = commits.next().await.unwrap();
    assert_eq!((last.revision, &last.entries), (deleted, &[("a".into(), None)].into()));
}

#[tokio::test]
async fn contents_and_revision_outlive_the_process() {
    let directory = tempfile::tempdir().unwrap();
    let store = open(&directory).unwrap();
    let revision = store.commit(put("a", "1")).await.unwrap();
    let contents = store.follow().await.unwrap().0;
    assert!(matches!(open(&directory), Err(StoreError::InUse)));
    drop(store);

    let store = open(&directory).unwrap();
    assert_eq!(store.follow().await.unwrap().0, contents);
    assert!(store.commit(put("b", "2")).await.unwrap() > revision);
}
