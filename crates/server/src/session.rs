//! The server's side of a node's link.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use kafila_link::{Answer, Delta, Down, LOG_WAIT, Query, QueryError, QueryId, ServerEnd, Up};
use kafila_model::{Cluster, NodeId};
use tokio::sync::{Notify, mpsc, oneshot};

use crate::{ServerConfig, certificates, feed::Share, leadership::Term, reports::Reports};

/// Well past the longest that a node takes on purpose.
pub const QUERY_TIMEOUT: Duration = LOG_WAIT.saturating_mul(3);

/// The nodes that are linked to this leader.
#[derive(Clone, Default)]
pub struct Sessions(Arc<Mutex<HashMap<NodeId, Arc<Session>>>>);

struct Session {
    down: mpsc::Sender<Down>,
    share_changed: Notify,
    replaced: Notify,
    queries: AtomicU64,
    unanswered: Mutex<HashMap<QueryId, oneshot::Sender<Result<Answer, QueryError>>>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Sessions {
    pub fn wake(&self, node: NodeId) {
        if let Some(session) = lock(&self.0).get(&node) {
            session.share_changed.notify_one();
        }
    }

    pub async fn ask(&self, node: NodeId, query: Query) -> Result<Answer, QueryError> {
        let away = || QueryError::Failed(format!("node {} does not answer", node.short()));
        let session = lock(&self.0).get(&node).cloned().ok_or_else(away)?;
        let answer = tokio::time::timeout(QUERY_TIMEOUT, session.ask(query)).await;
        answer.ok().flatten().ok_or_else(away)?
    }

    fn open(&self, node: NodeId, down: mpsc::Sender<Down>) -> Arc<Session> {
        let session = Arc::new(Session {
            down,
            share_changed: Notify::new(),
            replaced: Notify::new(),
            queries: AtomicU64::new(0),
            unanswered: Mutex::default(),
        });
        if let Some(older) = lock(&self.0).insert(node, session.clone()) {
            older.replaced.notify_one();
        }
        session
    }

    fn close(&self, node: NodeId, session: &Arc<Session>) {
        lock(&session.unanswered).clear();
        let mut sessions = lock(&self.0);
        if sessions.get(&node).is_some_and(|current| Arc::ptr_eq(current, session)) {
            sessions.remove(&node);
        }
    }
}

impl Session {
    async fn ask(&self, query: Query) -> Option<Result<Answer, QueryError>> {
        let id = QueryId(self.queries.fetch_add(1, Ordering::Relaxed));
        let (reply, answer) = oneshot::channel();
        lock(&self.unanswered).insert(id, reply);
        self.down.send(Down::Query(id, query)).await.ok()?;
        answer.await.ok()
    }

    async fn send_shares(&self, term: &Term, node: NodeId) -> Option<()> {
        let cluster = Cluster::clone(term.state.snapshot().cluster()?);
        let mut sent = term.feed.share_of(node);
        self.down
            .send(Down::Welcome { cluster, state: sent.since(&Share::default()) })
            .await
            .ok()?;
        loop {
            self.share_changed.notified().await;
            let share = term.feed.share_of(node);
            let delta = share.since(&sent);
            if delta != Delta::default() {
                self.down.send(Down::Delta(delta)).await.ok()?;
            }
            sent = share;
        }
    }
}

/// `node` is who the link's other end has proved to be.
pub async fn serve(config: &ServerConfig, term: &Term, node: NodeId, link: ServerEnd) {
    let ServerEnd { send, mut receive } = link;
    let Some(Up::Hello(info)) = receive.recv().await else { return };
    if info.id != node {
        tracing::warn!("node {node} claims to be node {}, and is turned away", info.id);
        return;
    }
    term.liveness.heard_from(node);
    let session = term.sessions.open(node, send);
    let reports = Reports::new(&term.state, *info);
    let (certified, mut certificates) = mpsc::unbounded_channel();
    let send_certificates = async {
        while let Some(message) = certificates.recv().await {
            session.down.send(message).await.ok();
        }
    };
    let listen = async {
        while let Some(message) = receive.recv().await {
            term.liveness.heard_from(node);
            match message {
                Up::Hello(_) => break,
                Up::Heartbeat => reports.add(BTreeMap::new()),
                Up::Statuses(statuses) => reports.add(statuses),
                Up::Certify(subject, request) => {
                    let snapshot = term.state.snapshot();
                    let issued = certificates::issue(config, &snapshot, node, &subject, &request);
                    // Not awaited here: a node that is itself waiting to send must still be heard.
                    certified.send(Down::Certified(subject, issued)).ok();
                }
                Up::Answer(id, answer) => {
                    if let Some(reply) = lock(&session.unanswered).remove(&id) {
                        reply.send(answer).ok();
                    }
                }
            }
        }
    };
    tokio::select! {
        () = listen => {}
        () = reports.keep_saving() => {}
        _ = session.send_shares(term, node) => {}
        () = send_certificates => {}
        () = session.replaced.notified() => {}
        () = term.over.cancelled() => {}
    }
    term.sessions.close(node, &session);
}
