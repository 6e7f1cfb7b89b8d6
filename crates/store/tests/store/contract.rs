//! What the server relies on any store for.

use std::{collections::BTreeMap, pin::pin, time::Duration};

use futures_util::StreamExt;
use kafila_store::{Entry, Store, StoreError, Transaction};
use tokio::time::timeout;

use crate::{delete, expecting, keys, put};

pub async fn a_failed_expectation_writes_nothing(store: &impl Store) {
    let first = store.commit(expecting("a", None, put("a", "1"))).await.unwrap();
    let second = store.commit(expecting("a", Some(first), put("a", "2"))).await.unwrap();
    for (key, stale) in [("a", None), ("a", Some(first)), ("b", Some(second))] {
        let refused = store.commit(expecting(key, stale, put("b", "x"))).await;
        assert!(matches!(refused, Err(StoreError::Conflict)), "{refused:?}");
    }
    let entry = Entry { value: "2".into(), created: first, modified: second };
    assert_eq!(store.follow().await.unwrap().0.entries, [("a".into(), Some(entry))].into());
}

pub async fn a_reader_hears_of_each_transaction_whole_and_in_order(store: &impl Store) {
    let before = store.commit(put("a", "1")).await.unwrap();
    let (contents, mut commits) = store.follow().await.unwrap();
    assert_eq!(contents.revision, before);

    let first = store.commit(put("b", "2")).await.unwrap();
    let writes = [("a".into(), None), ("b".into(), Some(Vec::new()))].into();
    let second = store.commit(Transaction { writes, ..Transaction::default() }).await.unwrap();
    assert_eq!(commits.next().await.unwrap().revision, first);
    let last = commits.next().await.unwrap();
    let entry = Entry { value: Vec::new(), created: first, modified: second };
    assert_eq!(last.revision, second);
    assert_eq!(last.entries, [("a".into(), None), ("b".into(), Some(entry))].into());
}

pub async fn a_reader_that_starts_amid_writes_misses_and_repeats_nothing(store: &impl Store) {
    // Enough keys for several pages, and each commit rewrites some in every page.
    let stripe = |round: usize| Transaction {
        writes: (0..100).map(|row| (format!("{row}/{}", round % 12), Some(vec![1]))).collect(),
        ..Transaction::default()
    };
    for round in 0..12 {
        store.commit(stripe(round)).await.unwrap();
    }
    let writer = async {
        for round in 0..24 {
            store.commit(stripe(round)).await.unwrap();
        }
    };
    let (reader, ()) = tokio::join!(store.follow(), writer);
    let (mut seen, mut commits) = reader.unwrap();
    assert!(seen.entries.values().flatten().all(|entry| entry.modified <= seen.revision));

    let latest = store.follow().await.unwrap().0;
    while seen.revision < latest.revision {
        let commit = commits.next().await.unwrap();
        assert_eq!((commit.revision.0, commit.entries.len()), (seen.revision.0 + 1, 100));
        seen.revision = commit.revision;
        seen.entries.extend(commit.entries.clone());
    }
    assert_eq!(seen.entries.len(), 1200);
    assert_eq!(seen, latest);
}

pub async fn a_commit_that_changes_nothing_is_heard_too(store: &impl Store) {
    let (_, mut commits) = store.follow().await.unwrap();
    for transaction in [delete("absent"), expecting("absent", None, Transaction::default())] {
        let revision = store.commit(transaction).await.unwrap();
        assert_eq!(commits.next().await.unwrap().revision, revision);
    }
    assert_eq!(keys(store).await, [""; 0]);
}

pub async fn the_largest_transaction_fits(store: &impl Store) {
    let names = (0..store.transaction_limit()).map(|index| index.to_string());
    let expect: BTreeMap<_, _> = names.clone().map(|key| (key, None)).collect();
    let writes = names.map(|key| (key, Some(vec![0; 100]))).collect();
    store.commit(Transaction { expect, writes }).await.unwrap();
    assert_eq!(keys(store).await.len(), store.transaction_limit());
}

pub async fn a_key_has_one_holder_and_fences_the_last(store: &impl Store) {
    let (_, mut commits) = store.follow().await.unwrap();
    let first = store.hold("leader", "first".into()).await.unwrap();
    let keeper = tokio::spawn(first.kept);
    let written = commits.next().await.unwrap().entries["leader"].clone().unwrap();
    assert_eq!((written.value, written.modified), ("first".into(), first.revision));

    // For longer than a lease lasts unless it is renewed.
    let mut rival = pin!(store.hold("leader", "second".into()));
    assert!(timeout(Duration::from_secs(3), &mut rival).await.is_err());
    store.commit(expecting("leader", Some(first.revision), put("a", "1"))).await.unwrap();

    keeper.abort();
    let second = rival.await.unwrap();
    let late = store.commit(expecting("leader", Some(first.revision), put("a", "2"))).await;
    assert!(matches!(late, Err(StoreError::Conflict)), "{late:?}");
    store.commit(expecting("leader", Some(second.revision), put("a", "3"))).await.unwrap();

    let mut commits = store.follow().await.unwrap().1;
    drop(second);
    assert_eq!(commits.next().await.unwrap().entries, [("leader".into(), None)].into());
}
