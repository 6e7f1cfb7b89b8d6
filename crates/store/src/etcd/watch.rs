//! Changes to a range of keys, a revision at a time.

use std::future::ready;

use futures_util::{Stream, StreamExt, stream};

use super::{
    client::Client,
    fault::{Fault, Kind},
    wire::{Event, Watch, WatchReply, WatchedRange},
};

/// Every event after `revision`, in batches of whole revisions. Ends at the first that may have
/// been missed. An empty `range_end` is the one key.
pub async fn events_after(
    client: &Client,
    key: String,
    range_end: String,
    revision: u64,
) -> Result<impl Stream<Item = Vec<Event>> + use<>, Fault> {
    // Starts one early. Older etcds lose a deletion without a word if a watch starts at it and a
    // compaction ends at it; this way they refuse the watch.
    let create = WatchedRange { key, range_end, start_revision: revision };
    let (first, rest) = client.subscribe(Watch { create }).await?;
    let batches = stream::iter([Ok(events(first)?)]).chain(rest.map(|reply| events(reply?)));
    Ok(batches.scan((), move |(), batch| {
        let batch = batch.inspect_err(|fault| tracing::warn!("a watch has ended: {fault}")).ok();
        let is_new = |event: &Event| event.kv.mod_revision > revision;
        ready(batch.map(|events| events.into_iter().filter(is_new).collect()))
    }))
}

fn events(reply: WatchReply) -> Result<Vec<Event>, Fault> {
    let reason = match reply {
        WatchReply { canceled: false, compact_revision: 0, events, .. } => return Ok(events),
        WatchReply { compact_revision: 0, cancel_reason, .. } => cancel_reason,
        _ => "the history it needs has been compacted".into(),
    };
    Err(Fault::new(Kind::Unavailable, format_args!("etcd cancelled a watch: {reason}")))
}
