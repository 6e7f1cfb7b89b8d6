//! One contract, held against both stores; then what is particular to each.
#![cfg(test)]

mod access;
mod contract;
mod embedded;
mod etcd;
mod outages;
mod sharing;

use std::{process::Command, sync::Arc, time::Duration};

use futures_util::{StreamExt, stream::BoxStream};
use kafila_model::Revision;
use kafila_store::{Commit, EmbeddedStore, Store, Transaction};
use libtest_mimic::{Arguments, Trial};

use crate::etcd::Etcd;

/// No test should come near this, even on a busy machine.
const DEADLINE: Duration = Duration::from_secs(90);

macro_rules! each {
    ($($module:ident::$test:ident),* $(,)?) => {
        [$(trial(concat!(stringify!($module), "::", stringify!($test)), $module::$test)),*]
    };
}

macro_rules! for_both {
    ($($test:ident),* $(,)?) => {(
        [$(trial(concat!("embedded::", stringify!($test)), async || {
            let directory = tempfile::tempdir().unwrap();
            contract::$test(&EmbeddedStore::open(&directory.path().join("store")).unwrap()).await;
        })),*],
        [$(trial(concat!("etcd::", stringify!($test)), async || {
            let etcd = Etcd::start(1, &[]).await;
            contract::$test(&etcd.store()).await;
        })),*],
    )};
}

fn main() -> std::process::ExitCode {
    let (on_redb, on_etcd) = for_both![
        a_failed_expectation_writes_nothing,
        a_reader_hears_of_each_transaction_whole_and_in_order,
        a_reader_that_starts_amid_writes_misses_and_repeats_nothing,
        a_commit_that_changes_nothing_is_heard_too,
        the_largest_transaction_fits,
        a_key_has_one_holder_and_fences_the_last,
    ];
    let standalone = each![
        embedded::contents_and_revision_outlive_the_process,
        embedded::a_lease_does_not_outlive_the_process,
        embedded::a_reader_that_falls_behind_starts_again,
        access::mistaken_settings_are_named,
    ];
    let need_etcd = each![
        access::tls_checks_both_sides,
        access::a_login_is_checked_and_renewed,
        outages::a_watch_ends_when_it_is_compacted,
        outages::a_watch_ends_when_its_connection_breaks,
        outages::a_watch_ends_when_its_member_falls_silent,
        outages::a_watch_ends_when_its_member_has_no_leader,
        outages::calls_move_on_from_a_dead_member,
        outages::an_unanswered_commit_is_not_sent_again,
        outages::a_holder_that_stalls_is_replaced_and_fenced,
        outages::a_holder_is_replaced_when_etcds_leader_falls_silent_with_it,
        outages::a_lease_ends_in_an_outage_and_is_held_again_after,
        outages::a_full_database_names_the_cure,
        sharing::prefixes_keep_clusters_apart,
        sharing::a_lease_ends_if_its_key_is_deleted,
    ];
    let no_etcd = Command::new("etcd").arg("--version").output().is_err();
    let need_etcd = on_etcd.into_iter().chain(need_etcd).map(|it| it.with_ignored_flag(no_etcd));
    let trials = on_redb.into_iter().chain(standalone).chain(need_etcd).collect();
    let mut arguments = Arguments::from_args();
    // The tests mostly wait.
    arguments.test_threads.get_or_insert(4);
    libtest_mimic::run(&arguments, trials).exit_code()
}

fn trial(name: &str, test: impl AsyncFnOnce() + Send + 'static) -> Trial {
    Trial::test(name, || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        Ok(runtime.block_on(async { tokio::time::timeout(DEADLINE, test()).await })?)
    })
}

fn put(key: &str, value: &str) -> Transaction {
    Transaction { writes: [(key.into(), Some(value.into()))].into(), ..Transaction::default() }
}

fn delete(key: &str) -> Transaction {
    Transaction { writes: [(key.into(), None)].into(), ..Transaction::default() }
}

fn expecting(key: &str, revision: Option<Revision>, transaction: Transaction) -> Transaction {
    Transaction { expect: [(key.into(), revision)].into(), ..transaction }
}

async fn keys(store: &impl Store) -> Vec<String> {
    eventually(|| store.follow()).await.0.entries.into_keys().collect()
}

async fn eventually<T, E, F: Future<Output = Result<T, E>>>(attempt: impl Fn() -> F) -> T {
    loop {
        match attempt().await {
            Ok(value) => return value,
            Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
        }
    }
}

async fn until_it_ends(commits: BoxStream<'static, Arc<Commit>>) -> Vec<u64> {
    commits.map(|commit| commit.revision.0).collect().await
}
