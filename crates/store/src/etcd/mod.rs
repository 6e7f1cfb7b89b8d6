//! The store of several servers: a prefix in etcd 3.4 or later.
//!
//! It never compacts. A compaction takes the history of every prefix, and others may share this
//! etcd, so that is left to etcd's `--auto-compaction-retention`.

mod client;
mod config;
mod fault;
mod lease;
mod member;
mod watch;
mod wire;

use std::sync::Arc;

use async_trait::async_trait;
pub use config::EtcdConfig;
use futures_util::{StreamExt, stream, stream::BoxStream};
use kafila_model::Revision;

use self::{
    client::Client,
    wire::{Compare, Event, KeyValue, Operation, Range, Txn},
};
use crate::{Commit, Entry, Lease, Store, StoreError, Transaction};

/// etcd's default for `--max-txn-ops`, which it applies to compares and writes separately.
const TRANSACTION_LIMIT: usize = 128;
/// Keys in one read: about a megabyte of records, well inside a call's deadline.
const PAGE: u64 = 500;

#[derive(Clone)]
pub struct EtcdStore {
    client: Arc<Client>,
    /// Without its final slash.
    prefix: Arc<str>,
}

impl EtcdStore {
    /// Checks the settings and reads the certificates. Nothing is dialled until the first call.
    pub fn connect(config: EtcdConfig) -> Result<Self, StoreError> {
        let members = config.members().map_err(|error| StoreError::Failed(error.into()))?;
        let prefix = config.prefix.trim_end_matches('/').into();
        Ok(Self { client: Arc::new(Client::new(members)), prefix })
    }

    fn path(&self, key: &str) -> String {
        format!("{}/{key}", self.prefix)
    }

    /// The first of our keys. It holds nothing, and is written only to make a revision.
    fn marker(&self) -> String {
        self.path("")
    }

    /// The first key after ours: `0` follows `/`.
    fn end(&self) -> String {
        format!("{}0", self.prefix)
    }

    async fn read_all(&self) -> Result<Commit, StoreError> {
        let mut contents = Commit::default();
        let mut range =
            Range { key: self.marker(), range_end: self.end(), limit: PAGE, revision: 0 };
        loop {
            let page = self.client.call(range.clone()).await?;
            if range.revision == 0 {
                range.revision = page.header.revision;
            }
            let next = page.kvs.last().filter(|_| page.more).map(|last| format!("{}\0", last.key));
            for kv in page.kvs {
                self.record(&mut contents, Event { deleted: false, kv });
            }
            match next {
                Some(key) => range.key = key,
                None => return Ok(Commit { revision: Revision(range.revision), ..contents }),
            }
        }
    }

    async fn commits_after(
        &self,
        after: Revision,
    ) -> Result<BoxStream<'static, Arc<Commit>>, StoreError> {
        let batches = watch::events_after(&self.client, self.marker(), self.end(), after.0).await?;
        let store = self.clone();
        let commits = batches.flat_map(move |events| stream::iter(store.commits(events)));
        Ok(commits.map(Arc::new).boxed())
    }

    fn commits(&self, events: Vec<Event>) -> Vec<Commit> {
        let mut commits: Vec<Commit> = Vec::new();
        for event in events {
            let revision = Revision(event.kv.mod_revision);
            let commit = commits.pop_if(|last| last.revision == revision);
            let mut commit = commit.unwrap_or(Commit { revision, ..Commit::default() });
            self.record(&mut commit, event);
            commits.push(commit);
        }
        commits
    }

    fn record(&self, commit: &mut Commit, event: Event) {
        let KeyValue { key, create_revision, mod_revision, value } = event.kv;
        if let Some(key) = key.strip_prefix(&self.marker()).filter(|key| !key.is_empty()) {
            let (created, modified) = (Revision(create_revision), Revision(mod_revision));
            let entry = (!event.deleted).then_some(Entry { value, created, modified });
            commit.entries.insert(key.into(), entry);
        }
    }
}

#[async_trait]
impl Store for EtcdStore {
    async fn follow(&self) -> Result<(Commit, BoxStream<'static, Arc<Commit>>), StoreError> {
        let contents = self.read_all().await?;
        let commits = self.commits_after(contents.revision).await?;
        Ok((contents, commits))
    }

    async fn resume(&self, after: Revision) -> Option<BoxStream<'static, Arc<Commit>>> {
        // Refused if that revision has been compacted; and if it has yet to come, as in an etcd that
        // was restored from a backup, where a watch would wait for it in silence.
        let (key, range_end) = (self.marker(), String::new());
        self.client.call(Range { key, range_end, limit: 1, revision: after.0 }).await.ok()?;
        self.commits_after(after).await.ok()
    }

    async fn commit(&self, transaction: Transaction) -> Result<Revision, StoreError> {
        let compare = transaction.expect.into_iter().map(|(key, revision)| {
            Compare::last_written(self.path(&key), revision.map_or(0, |revision| revision.0))
        });
        let success = transaction.writes.into_iter().map(|(key, value)| match value {
            Some(value) => Operation::put(self.path(&key), value, None),
            None => Operation::delete(self.path(&key)),
        });
        let txn = Txn { compare: compare.collect(), success: success.collect() };
        let mut reply = self.client.call(txn).await?;
        if !reply.succeeded {
            return Err(StoreError::Conflict);
        }
        // Then the revision may be that of another prefix's write, which no follower of ours sees.
        if !reply.changed_anything() {
            let success = vec![Operation::put(self.marker(), Vec::new(), None)];
            reply = self.client.call(Txn { compare: Vec::new(), success }).await?;
        }
        Ok(Revision(reply.header.revision))
    }

    async fn hold(&self, key: &str, value: Vec<u8>) -> Result<Lease, StoreError> {
        Ok(lease::hold(&self.client, self.path(key), value).await?)
    }

    fn transaction_limit(&self) -> usize {
        TRANSACTION_LIMIT
    }
}
