//! Chooses the instance for a connection or a request, and the next one if that fails.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use arc_swap::ArcSwap;
use kafila_model::PathFault;

use crate::{
    peer::{Peer, Tenure},
    stream::Stream,
};

/// Enough to get past a bad instance and a bad node, and few enough that a struggling service
/// does not see its load multiplied. An instance that is not accepting costs none of them.
const MAX_FAILURES: u32 = 3;

/// One service, for one caller. It outlives tables, so a retry sees the newest endpoints.
#[derive(Default)]
pub struct Balancer {
    pub peers: ArcSwap<Peers>,
    turn: AtomicUsize,
}

#[derive(Default)]
pub struct Peers {
    pub preferred: Vec<Arc<Peer>>,
    /// Those outside the caller's zones, used while none of the preferred is in rotation.
    pub fallback: Vec<Arc<Peer>>,
}

/// Why a call got no answer.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("no instance is passing")]
    NoInstance,
    #[error("{0}")]
    Dial(PathFault),
    #[error("{0}")]
    Exchange(hyper::Error),
}

/// The tries of one call.
pub struct Attempts<'a> {
    balancer: &'a Balancer,
    ruled_out: Vec<Arc<Peer>>,
    failures: u32,
    last: Failure,
}

impl Peers {
    pub fn iter(&self) -> impl Iterator<Item = &Arc<Peer>> {
        self.preferred.iter().chain(&self.fallback)
    }
}

impl Balancer {
    pub fn attempts(&self) -> Attempts<'_> {
        Attempts { balancer: self, ruled_out: Vec::new(), failures: 0, last: Failure::NoInstance }
    }

    pub async fn connect(&self) -> Result<Stream, Failure> {
        let mut attempts = self.attempts();
        while let Some(peer) = attempts.next_peer() {
            match peer.dial(Tenure::Relayed).await {
                Ok(connection) => {
                    peer.served();
                    return Ok(connection.stream);
                }
                Err(fault) => attempts.dial_failed(peer, fault),
            }
        }
        Err(attempts.give_up())
    }

    fn round_robin(
        &self,
        peers: &[Arc<Peer>],
        suits: impl Fn(&Arc<Peer>) -> bool,
    ) -> Option<Arc<Peer>> {
        let turn = if peers.len() > 1 { self.turn.load(Relaxed) % peers.len() } else { 0 };
        let (before, after) = peers.split_at(turn);
        let (skipped, peer) = after.iter().chain(before).enumerate().find(|(_, p)| suits(p))?;
        if peers.len() > 1 {
            // Or the neighbour of an ejected instance would get its share.
            self.turn.fetch_add(skipped + 1, Relaxed);
        }
        Some(peer.clone())
    }
}

impl Attempts<'_> {
    pub fn next_peer(&self) -> Option<Arc<Peer>> {
        if self.failures >= MAX_FAILURES {
            return None;
        }
        let (balancer, peers) = (self.balancer, self.balancer.peers.load());
        let untried = |peer: &Arc<Peer>| !self.ruled_out.iter().any(|out| Arc::ptr_eq(out, peer));
        let healthy = |peer: &Arc<Peer>| peer.is_in_rotation() && untried(peer);
        let reachable = |peer: &Arc<Peer>| !peer.is_node_lost() && untried(peer);
        let pick = |suits: &dyn Fn(&Arc<Peer>) -> bool| {
            let preferred = balancer.round_robin(&peers.preferred, suits);
            preferred.or_else(|| balancer.round_robin(&peers.fallback, suits))
        };
        // An ejected instance is a better bet than none.
        pick(&healthy).or_else(|| pick(&reachable)).or_else(|| pick(&untried))
    }

    pub fn dial_failed(&mut self, peer: Arc<Peer>, fault: PathFault) {
        peer.dial_failed(&fault);
        self.ruled_out.push(peer);
        if fault != PathFault::NotAccepting {
            self.count(Failure::Dial(fault));
        }
    }

    pub fn exchange_broke(&mut self, peer: Arc<Peer>, error: hyper::Error) {
        peer.exchange_broke();
        self.ruled_out.push(peer);
        self.count(Failure::Exchange(error));
    }

    /// A failure that says nothing of the instance, which may be tried again.
    pub fn count(&mut self, failure: Failure) {
        self.failures += 1;
        self.last = failure;
    }

    pub fn give_up(self) -> Failure {
        self.last
    }
}
