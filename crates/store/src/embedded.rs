//! The store of a single server: one redb file.

use std::{
    collections::BTreeMap,
    path::Path,
    sync::{Arc, Mutex, PoisonError},
};

use async_trait::async_trait;
use futures_util::{StreamExt, stream, stream::BoxStream};
use kafila_model::Revision;
use redb::{Database, DatabaseError, ReadableDatabase, ReadableTable, TableDefinition};
use tokio::sync::broadcast;

use crate::{Commit, Entry, Store, StoreError, Transaction};

/// Each key's revision of creation, revision of last change, and value.
const ENTRIES: TableDefinition<&str, (u64, u64, &[u8])> = TableDefinition::new("entries");
const REVISION: TableDefinition<(), u64> = TableDefinition::new("revision");

/// The server reads from its snapshot, so the cache need only hold the tree's upper pages.
const CACHE_BYTES: usize = 4 << 20;
/// How many commits a reader may fall behind before it has to start again.
const BACKLOG: usize = 256;
/// Keeps one commit from holding up the others for more than some milliseconds.
const TRANSACTION_LIMIT: usize = 2048;

#[derive(Clone)]
pub struct EmbeddedStore(Arc<Mutex<Inner>>);

/// Behind one lock, so that readers hear of commits in order and miss none as they begin.
struct Inner {
    database: Database,
    commits: broadcast::Sender<Arc<Commit>>,
}

impl EmbeddedStore {
    pub fn open(path: &Path) -> Result<Self, StoreError> {
        let database = match Database::builder().set_cache_size(CACHE_BYTES).create(path) {
            Err(DatabaseError::DatabaseAlreadyOpen) => return Err(StoreError::InUse),
            opened => opened.map_err(redb::Error::from)?,
        };
        create_tables(&database)?;
        let commits = broadcast::Sender::new(BACKLOG);
        Ok(Self(Arc::new(Mutex::new(Inner { database, commits }))))
    }

    async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Inner) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, StoreError> {
        let inner = self.0.clone();
        let locked = move || work(&inner.lock().unwrap_or_else(PoisonError::into_inner));
        tokio::task::spawn_blocking(locked)
            .await
            .map_err(|error| StoreError::Failed(error.into()))?
    }
}

#[async_trait]
impl Store for EmbeddedStore {
    async fn follow(&self) -> Result<(Commit, BoxStream<'static, Arc<Commit>>), StoreError> {
        let (contents, commits) = self
            .blocking(|inner| Ok((read_all(&inner.database)?, inner.commits.subscribe())))
            .await?;
        let commits = stream::unfold(commits, |mut commits| async {
            Some((commits.recv().await.ok()?, commits))
        });
        Ok((contents, commits.boxed()))
    }

    async fn commit(&self, transaction: Transaction) -> Result<Revision, StoreError> {
        self.blocking(|inner| {
            let commit = write(&inner.database, transaction)?.ok_or(StoreError::Conflict)?;
            let revision = commit.revision;
            inner.commits.send(Arc::new(commit)).ok();
            Ok(revision)
        })
        .await
    }

    fn transaction_limit(&self) -> usize {
        TRANSACTION_LIMIT
    }
}

fn create_tables(database: &Database) -> Result<(), redb::Error> {
    let writer = database.begin_write()?;
    writer.open_table(ENTRIES)?;
    writer.open_table(REVISION)?;
    Ok(writer.commit()?)
}

fn read_all(database: &Database) -> Result<Commit, redb::Error> {
    let reader = database.begin_read()?;
    let revision = Revision(reader.open_table(REVISION)?.get(())?.map_or(0, |row| row.value()));
    let mut entries = BTreeMap::new();
    for row in reader.open_table(ENTRIES)?.iter()? {
        let (key, row) = row?;
        let (created, modified, value) = row.value();
        let (created, modified) = (Revision(created), Revision(modified));
        entries.insert(key.value().into(), Some(Entry { value: value.into(), created, modified }));
    }
    Ok(Commit { revision, entries })
}

/// `None` if an expectation does not hold.
fn write(database: &Database, transaction: Transaction) -> Result<Option<Commit>, redb::Error> {
    let writer = database.begin_write()?;
    let mut table = writer.open_table(ENTRIES)?;
    for (key, expected) in &transaction.expect {
        if table.get(key.as_str())?.map(|row| Revision(row.value().1)) != *expected {
            return Ok(None);
        }
    }
    let mut counter = writer.open_table(REVISION)?;
    let revision = Revision(counter.get(())?.map_or(0, |row| row.value()) + 1);
    counter.insert((), revision.0)?;

    let mut entries = BTreeMap::new();
    for (key, value) in transaction.writes {
        let old = table.remove(key.as_str())?.map(|row| Revision(row.value().0));
        let created = old.unwrap_or(revision);
        if let Some(value) = &value {
            table.insert(key.as_str(), (created.0, revision.0, value.as_slice()))?;
        }
        entries.insert(key, value.map(|value| Entry { value, created, modified: revision }));
    }
    drop((table, counter));
    writer.commit()?;
    Ok(Some(Commit { revision, entries }))
}

impl From<redb::Error> for StoreError {
    fn from(error: redb::Error) -> Self {
        Self::Failed(error.into())
    }
}
