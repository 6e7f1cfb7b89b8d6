//! Listening sockets, kept in step with the table, and the first step of each connection.

use std::{collections::BTreeMap, fmt::Display, io, net::SocketAddr, sync::Arc, time::Duration};

use arc_swap::ArcSwap;
use kafila_model::{Backoff, Protocol};
use kafila_routes::Socket;
use rustix::net::sockopt;
use tokio::{
    net::{TcpListener, TcpStream},
    sync::{OwnedSemaphorePermit, Semaphore},
    time::{Instant, sleep},
};
use tokio_util::{
    sync::{CancellationToken, DropGuard},
    task::AbortOnDropHandle,
};

use crate::{
    Limits,
    balancer::Balancer,
    handler::Handler,
    http,
    mesh::Mesh,
    relay::{End, Pipe, relay},
    tunnel,
};

/// Out of descriptors, `accept` fails at once and for as long as a connection waits.
const ACCEPT_BACKOFF: Backoff = Backoff::new(Duration::from_millis(10), Duration::from_secs(1));
/// When the kernel starts to ask whether a silent client is still there. It is under the 350 s
/// after which cloud NATs forget a connection.
const KEEPALIVE_AFTER: Duration = Duration::from_secs(300);
/// A listener in trouble is so for every connection, and says it only this often.
const WARNING_INTERVAL: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Listeners(BTreeMap<Socket, Listener>);

struct Listener {
    /// Read again for each request, so that a kept-alive connection follows the table.
    handler: Arc<ArcSwap<Handler>>,
    accepting: AbortOnDropHandle<()>,
    /// Asks its HTTP connections to finish their requests and close.
    _closed: DropGuard,
}

struct Acceptor {
    socket: Socket,
    handler: Arc<ArcSwap<Handler>>,
    closed: CancellationToken,
    limits: Limits,
    warned: Option<Instant>,
}

impl Listeners {
    pub async fn update(
        &mut self,
        mesh: &Mesh,
        handlers: BTreeMap<Socket, Handler>,
    ) -> BTreeMap<Socket, io::Error> {
        let gone = self.0.extract_if(.., |socket, _| !handlers.contains_key(socket));
        for (_, listener) in gone.collect::<Vec<_>>() {
            listener.accepting.abort();
            // Only once the task has ended is its socket closed.
            listener.accepting.await.ok();
        }
        let mut failures = BTreeMap::new();
        for (socket, handler) in handlers {
            if let Some(listener) = self.0.get(&socket) {
                listener.handler.store(Arc::new(handler));
                continue;
            }
            match Listener::open(mesh, socket, handler).await {
                Ok(listener) => drop(self.0.insert(socket, listener)),
                Err(error) => drop(failures.insert(socket, error)),
            }
        }
        failures
    }
}

impl Listener {
    async fn open(mesh: &Mesh, socket: Socket, handler: Handler) -> io::Result<Self> {
        let listener = mesh.sockets.listener(socket).await?;
        // Accepted sockets inherit these.
        sockopt::set_socket_keepalive(&listener, true)?;
        sockopt::set_tcp_keepidle(&listener, KEEPALIVE_AFTER)?;
        let (handler, closed) =
            (Arc::new(ArcSwap::from_pointee(handler)), CancellationToken::new());
        let acceptor = Acceptor {
            socket,
            handler: handler.clone(),
            closed: closed.clone(),
            limits: mesh.limits,
            warned: None,
        };
        let task = tokio::spawn(acceptor.run(listener));
        Ok(Self { handler, accepting: AbortOnDropHandle::new(task), _closed: closed.drop_guard() })
    }
}

impl Acceptor {
    async fn run(mut self, listener: TcpListener) {
        let slots = Arc::new(Semaphore::new(self.limits.connections.min(Semaphore::MAX_PERMITS)));
        let mut backoff = ACCEPT_BACKOFF;
        loop {
            if slots.available_permits() == 0 {
                self.warn(format!("it has its limit of {}", self.limits.connections));
            }
            let Ok(slot) = slots.clone().acquire_owned().await else { return };
            match listener.accept().await {
                Ok((client, address)) => {
                    backoff.reset();
                    if client.set_nodelay(true).is_ok() {
                        self.dispatch(client, address, slot);
                    }
                }
                // That client's trouble, and no reason to keep the next one waiting.
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                Err(error) => {
                    self.warn(error);
                    sleep(backoff.next_pause()).await;
                }
            }
        }
    }

    fn warn(&mut self, cause: impl Display) {
        if self.warned.is_none_or(|at| at.elapsed() >= WARNING_INTERVAL) {
            self.warned = Some(Instant::now());
            tracing::warn!("cannot accept connections on {}: {cause}", self.socket.address);
        }
    }

    fn dispatch(&self, client: TcpStream, address: SocketAddr, slot: OwnedSemaphorePermit) {
        match &**self.handler.load() {
            // It keeps no slot: the lobby bounds strangers, and no peer should wait behind them.
            Handler::Tunnel(mesh) => tokio::spawn(tunnel::serve(client, address, mesh.clone())),
            Handler::Single(route) if route.protocol == Protocol::Tcp => {
                tokio::spawn(serve_tcp(client, route.balancer.clone(), slot))
            }
            _ => tokio::spawn(http::serve(
                http::ClientSocket::new(client, slot),
                address.ip(),
                self.handler.clone(),
                self.limits,
                self.closed.child_token(),
            )),
        };
    }
}

async fn serve_tcp(mut client: TcpStream, balancer: Arc<Balancer>, _slot: OwnedSemaphorePermit) {
    // Boxed so that a long-lived connection keeps neither the dial's memory nor the balancer.
    match Box::pin(async move { balancer.connect().await }).await {
        Ok(app) => relay(End::new(client), End::new(app)).await,
        Err(failure) => {
            tracing::debug!("a connection was not delivered: {failure}");
            client.reset();
        }
    }
}
