//! Saving the whole cluster to a file, and putting a file in the cluster's place.

use std::collections::BTreeMap;

use aws_lc_rs::digest::{SHA256, digest};
use base64::prelude::{BASE64_STANDARD, Engine};
use kafila_model::{Change, Record, Revision, Snapshot};
use kafila_store::{Store, StoreError, Transaction};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::{
    Server, ServerError, certificates,
    codec::{self, CodecError},
    roster::RESTORING,
    state::{RETRY, TRANSACTION_BYTES},
};

/// Outlasts an election in etcd.
const PIECE_ATTEMPTS: u32 = 10;

#[derive(Serialize, Deserialize)]
struct Archive<'a> {
    /// The store's format, which the records are in.
    kafila_snapshot: String,
    sha256: String,
    #[serde(borrow)]
    records: &'a RawValue,
}

impl Server {
    /// Secrets stay sealed in it.
    pub async fn save_snapshot(&self) -> Result<(Revision, Vec<u8>), ServerError> {
        // From the store, because a server's own snapshot may be behind.
        let (contents, _) = self.0.state.store.follow().await?;
        if contents.entries.contains_key(RESTORING) {
            return Err(ServerError::Unavailable("a snapshot is being restored".into()));
        }
        let records = contents.entries.iter().filter(|(key, _)| codec::is_record(key));
        let values = records.filter_map(|(_, entry)| Some(entry.as_ref()?.value.as_slice()));
        Ok((contents.revision, write(values).map_err(CodecError::from)?))
    }

    /// Replaces every record. A store may take that only in pieces, so a marker keeps all servers
    /// from leading or writing until the last piece is in.
    pub async fn restore_snapshot(&self, archive: &[u8]) -> Result<(), ServerError> {
        let changes: Vec<_> = read(archive)?.into_iter().map(Change::Put).collect();
        let mut restored = Snapshot::default();
        restored.advance(changes.iter().cloned());
        certificates::authority(&self.0.config, &restored)?;
        let mut writes = codec::encode(&restored, &[], &changes)?.writes;

        // A task of its own, so that a client who hangs up does not leave it half done.
        let state = self.0.state.clone();
        let restore = tokio::spawn(async move {
            let mark = BTreeMap::from([(RESTORING.into(), Some(Vec::new()))]);
            let marker = state.store.commit(Transaction { writes: mark, ..Default::default() });
            let marker = marker.await?;
            let (contents, _) = state.store.follow().await?;
            for key in contents.entries.into_keys().filter(|key| codec::is_record(key)) {
                writes.entry(key).or_insert(None);
            }
            let revision = write_pieces(&*state.store, marker, writes).await?;
            state.catch_up(revision).await.map(drop)
        });
        restore.await.map_err(|error| ServerError::Unavailable(error.to_string()))?
    }
}

async fn write_pieces(
    store: &dyn Store,
    marker: Revision,
    writes: BTreeMap<String, Option<Vec<u8>>>,
) -> Result<Revision, StoreError> {
    // Keys are in order, so the cluster and its secrets come first and go in together.
    let mut writes = writes.into_iter().chain([(RESTORING.into(), None)]).peekable();
    let mut revision = marker;
    while writes.peek().is_some() {
        let mut piece = Transaction::default();
        piece.expect.insert(RESTORING.into(), Some(marker));
        let mut bytes = 0;
        while let Some((key, value)) = writes.next_if(|(_, value)| {
            bytes += value.as_ref().map_or(0, Vec::len);
            let fits = bytes <= TRANSACTION_BYTES && piece.writes.len() < store.transaction_limit();
            fits || piece.writes.is_empty()
        }) {
            piece.writes.insert(key, value);
        }
        revision = insist(store, piece).await?;
    }
    Ok(revision)
}

/// A piece can be written twice with no harm, and giving up leaves the cluster without a leader.
async fn insist(store: &dyn Store, piece: Transaction) -> Result<Revision, StoreError> {
    for _ in 1..PIECE_ATTEMPTS {
        match store.commit(piece.clone()).await {
            Err(StoreError::Failed(_)) => tokio::time::sleep(RETRY).await,
            outcome => return outcome,
        }
    }
    store.commit(piece).await
}

fn write<'a>(records: impl Iterator<Item = &'a [u8]>) -> serde_json::Result<Vec<u8>> {
    let records: Vec<&RawValue> = records.map(serde_json::from_slice).collect::<Result<_, _>>()?;
    let records = &serde_json::value::to_raw_value(&records)?;
    let kafila_snapshot = codec::FORMAT.into();
    serde_json::to_vec(&Archive { kafila_snapshot, sha256: checksum(records), records })
}

fn read(bytes: &[u8]) -> Result<Vec<Record>, ServerError> {
    let invalid = |why: String| ServerError::Invalid(format!("cannot restore this file: {why}"));
    let archive: Archive = serde_json::from_slice(bytes)
        .map_err(|error| invalid(format!("it is not a whole kafila snapshot ({error})")))?;
    if archive.kafila_snapshot != codec::FORMAT {
        let format = archive.kafila_snapshot;
        return Err(invalid(format!("it has format {format:?}, which needs a newer kafila")));
    }
    if archive.sha256 != checksum(archive.records) {
        return Err(invalid("it is damaged: its checksum does not match".into()));
    }
    serde_json::from_str(archive.records.get()).map_err(|error| invalid(error.to_string()))
}

fn checksum(records: &RawValue) -> String {
    BASE64_STANDARD.encode(digest(&SHA256, records.get().as_bytes()))
}
