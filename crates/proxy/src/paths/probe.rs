//! The probes. A good path is hardly dialled again: a recall, a silent tunnel or a failed call
//! says when it needs to be.

use std::{sync::Arc, time::Duration};

use tokio::time::{sleep, timeout};

use super::Reporter;
use crate::{
    backoff::Backoff,
    mesh::Mesh,
    peer::{Connection, Peer, Tenure},
    tunnel::{self, LinkKey},
};

/// The least time between two probes, whatever prompts them.
const SPACING: Duration = Duration::from_millis(25);
/// Quick at first, because a deployment waits on a path that is usually about to be good.
const RETRY: Backoff = Backoff::new(SPACING, Duration::from_secs(2));
/// Catches an app with no check and no traffic that has stopped listening.
const REFRESH: Duration = Duration::from_secs(60);
/// How long an empty node is probed before it is forgotten: it may have been removed for good.
const NODE_PATIENCE: Duration = Duration::from_secs(3600);

/// Connects to the app as real traffic does, and hangs up without a word.
pub(super) async fn instance(peer: Arc<Peer>, reporter: Reporter) {
    let mut retry = RETRY;
    loop {
        let outcome = peer.dial(Tenure::Kept).await;
        peer.probed(outcome.is_ok());
        reporter.report(outcome.as_ref().err().cloned());
        match outcome {
            Ok(Connection { stream, recall }) => {
                drop(stream);
                retry = RETRY;
                let _interest = recall.drop_guard_ref();
                tokio::select! {
                    () = recall.cancelled() => {}
                    () = peer.doubt.notified() => {}
                    () = sleep(REFRESH) => {}
                }
            }
            Err(_) => tokio::select! {
                () = peer.doubt.notified() => {}
                () = retry.wait() => {}
            },
        }
        sleep(SPACING).await;
    }
}

/// Shakes hands with the proxy of a node that was out of reach when its last instance left.
pub(super) async fn node(mesh: Arc<Mesh>, link: LinkKey, reporter: Reporter) {
    let reached = async {
        let mut retry = RETRY;
        while let Err(fault) = tunnel::knock(&mesh, &link, reporter.path.node).await {
            reporter.report(Some(fault));
            retry.wait().await;
        }
    };
    timeout(NODE_PATIENCE, reached).await.ok();
    reporter.finish();
}
