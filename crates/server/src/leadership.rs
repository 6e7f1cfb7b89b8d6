//! Standing for leader, and what a server does for as long as it leads.

use std::sync::Arc;

use kafila_store::Lease;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::{
    ServerConfig, ServerError, ServerInfo,
    codec::CodecError,
    feed::Feed,
    liveness::Liveness,
    nodes, planning,
    roster::{LEADER, member_key},
    session::Sessions,
    state::{RETRY, State, View},
};

/// What exists only while this server leads. A new term remembers nothing of the last.
pub struct Term {
    /// Fenced: once the lease is gone no write succeeds, even if this server was paused and has
    /// not noticed.
    pub state: State,
    pub feed: Feed,
    pub liveness: Liveness,
    pub sessions: Sessions,
    pub over: CancellationToken,
}

pub async fn stay_listed(info: ServerInfo, state: State) {
    loop {
        match hold(&state, &member_key(&info), &info).await {
            Ok(lease) => lease.kept.await,
            Err(error) => tracing::error!("cannot list this server in the store: {error}"),
        }
        tokio::time::sleep(RETRY).await;
    }
}

pub async fn campaign(config: ServerConfig, state: State, term: watch::Sender<Option<Arc<Term>>>) {
    loop {
        state.wait_for_view(|view| !view.roster.restoring).await;
        match hold(&state, LEADER, &config.info).await {
            Ok(Lease { revision, kept }) => {
                let deposed = |view: &View| {
                    let lease = view.roster.leader.as_ref().map(|(_, lease)| *lease);
                    view.snapshot.revision >= revision && lease != Some(revision)
                };
                let why = tokio::select! {
                    () = kept => "its lease could not be renewed".into(),
                    _ = state.wait_for_view(deposed) => "its lease has expired".into(),
                    _ = state.wait_for_view(|view| view.roster.restoring) => {
                        "a snapshot is being restored".into()
                    }
                    error = async {
                        // Only from here on does the snapshot hold all that earlier leaders wrote.
                        match state.catch_up(revision).await {
                            Ok(_) => lead(&config, state.fenced(revision), &term).await,
                            Err(error) => error,
                        }
                    } => error.to_string(),
                };
                term.send_replace(None);
                tracing::warn!("this server no longer leads: {why}");
            }
            Err(error) => tracing::error!("cannot stand for leader: {error}"),
        }
        tokio::time::sleep(RETRY).await;
    }
}

async fn hold(state: &State, key: &str, info: &ServerInfo) -> Result<Lease, ServerError> {
    let value = serde_json::to_vec(info).map_err(CodecError::from)?;
    Ok(state.store.hold(key, value).await?)
}

async fn lead(
    config: &ServerConfig,
    state: State,
    announce: &watch::Sender<Option<Arc<Term>>>,
) -> ServerError {
    let (sessions, over) = (Sessions::default(), CancellationToken::new());
    let _ends_the_links = over.clone().drop_guard();
    let (feed, feeder) = Feed::new(state.clone(), sessions.clone());
    let term = Arc::new(Term { state, feed, liveness: Liveness::default(), sessions, over });
    announce.send_replace(Some(term.clone()));
    tracing::info!("this server leads");

    // Tasks of their own, so that a long plan holds up neither routes nor the lease.
    let mut duties = tokio::task::JoinSet::new();
    let grace = config.heartbeat_grace;
    let (watching, draining) = (term.clone(), term.state.clone());
    duties.spawn(feeder);
    duties.spawn(async move { watching.liveness.watch(&watching.state, grace).await });
    duties.spawn(nodes::finish_drains(draining));
    let planner = tokio::spawn(async move { planning::run(&term.state).await });
    let planner = tokio_util::task::AbortOnDropHandle::new(planner);
    let crashed = |error| ServerError::Unavailable(format!("a duty of the leader failed: {error}"));
    tokio::select! {
        ended = planner => ended.unwrap_or_else(crashed),
        Some(Err(error)) = duties.join_next() => crashed(error),
    }
}
