//! The stored form of the model: one JSON record under each JSON key, beside a format version.

use kafila_model::{Change, Record, RecordKey, Snapshot};
use kafila_store::{Commit, Transaction};

use crate::{ServerError, roster};

const FORMAT_KEY: &str = "format";
pub const FORMAT: &str = "1";

#[derive(Debug, thiserror::Error)]
pub enum CodecError {
    #[error("the store has format {0}, which only a newer kafila can read")]
    Format(String),
    #[error("the stored record {key} cannot be read: {error}")]
    Record { key: String, error: serde_json::Error },
    #[error("a record cannot be stored: {0}")]
    Encode(#[from] serde_json::Error),
}

impl From<CodecError> for ServerError {
    fn from(error: CodecError) -> Self {
        Self::Invalid(error.to_string())
    }
}

/// A transaction that makes `changes`, provided that the records it writes, and those in `reads`,
/// are still as they are in `basis`.
pub fn encode(
    basis: &Snapshot,
    reads: &[RecordKey],
    changes: &[Change],
) -> Result<Transaction, CodecError> {
    let mut transaction = Transaction::default();
    for key in changes.iter().map(Change::key).chain(reads.iter().cloned()) {
        let modified = basis.revisions(&key).map(|(_, modified)| modified);
        transaction.expect.insert(serde_json::to_string(&key)?, modified);
    }
    for change in changes {
        let value = match change {
            Change::Put(record) => Some(serde_json::to_vec(record)?),
            Change::Delete(_) => None,
        };
        transaction.writes.insert(serde_json::to_string(&change.key())?, value);
    }
    if basis.cluster().is_none() {
        transaction.writes.insert(FORMAT_KEY.into(), Some(FORMAT.into()));
    }
    Ok(transaction)
}

/// About how many bytes a value takes in the store.
pub fn size(value: &impl serde::Serialize) -> usize {
    serde_json::to_vec(value).map_or(0, |bytes| bytes.len())
}

pub fn is_record(key: &str) -> bool {
    key != FORMAT_KEY && !key.starts_with(roster::PREFIX)
}

pub fn apply(snapshot: &mut Snapshot, commit: &Commit) -> Result<(), CodecError> {
    if let Some(Some(format)) = commit.entries.get(FORMAT_KEY)
        && format.value != FORMAT.as_bytes()
    {
        return Err(CodecError::Format(String::from_utf8_lossy(&format.value).into()));
    }
    for (key, entry) in commit.entries.iter().filter(|(key, _)| is_record(key)) {
        let unreadable = |error| CodecError::Record { key: key.clone(), error };
        match entry {
            Some(entry) => {
                let record: Record = serde_json::from_slice(&entry.value).map_err(unreadable)?;
                snapshot.insert(record, entry.created, entry.modified);
            }
            None => snapshot.remove(&serde_json::from_str(key).map_err(unreadable)?),
        }
    }
    snapshot.revision = commit.revision;
    Ok(())
}
