//! Listening sockets, kept in step with the table, and the first step of each connection.

use std::{collections::BTreeMap, io, net::SocketAddr, sync::Arc, time::Duration};

use arc_swap::ArcSwap;
use kafila_model::Protocol;
use kafila_routes::Socket;
use rustix::net::sockopt;
use tokio::net::{TcpListener, TcpStream};
use tokio_util::{
    sync::{CancellationToken, DropGuard},
    task::AbortOnDropHandle,
};

use crate::{
    Sockets,
    backoff::Backoff,
    balancer::Balancer,
    handler::Handler,
    http,
    relay::{End, Pipe, relay},
    tunnel,
};

/// Out of descriptors, `accept` fails at once and for as long as a connection waits.
const ACCEPT_BACKOFF: Backoff = Backoff::new(Duration::from_millis(10), Duration::from_secs(1));
/// When the kernel starts to ask whether a silent client is still there. It is under the 350 s
/// after which cloud NATs forget a connection.
const KEEPALIVE_AFTER: Duration = Duration::from_secs(300);

#[derive(Default)]
pub struct Listeners(BTreeMap<Socket, Listener>);

struct Listener {
    /// Read again for each request, so that a kept-alive connection follows the table.
    handler: Arc<ArcSwap<Handler>>,
    accepting: AbortOnDropHandle<()>,
    /// Asks its HTTP connections to finish their requests and close.
    _closed: DropGuard,
}

impl Listeners {
    pub async fn update(
        &mut self,
        sockets: &dyn Sockets,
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
            match Listener::open(sockets, socket, handler).await {
                Ok(listener) => drop(self.0.insert(socket, listener)),
                Err(error) => drop(failures.insert(socket, error)),
            }
        }
        failures
    }
}

impl Listener {
    async fn open(sockets: &dyn Sockets, socket: Socket, handler: Handler) -> io::Result<Self> {
        let listener = sockets.listener(socket).await?;
        // Accepted sockets inherit these.
        sockopt::set_socket_keepalive(&listener, true)?;
        sockopt::set_tcp_keepidle(&listener, KEEPALIVE_AFTER)?;
        let (handler, closed) =
            (Arc::new(ArcSwap::from_pointee(handler)), CancellationToken::new());
        let task = tokio::spawn(accept(listener, socket, handler.clone(), closed.clone()));
        Ok(Self { handler, accepting: AbortOnDropHandle::new(task), _closed: closed.drop_guard() })
    }
}

async fn accept(
    listener: TcpListener,
    socket: Socket,
    handler: Arc<ArcSwap<Handler>>,
    closed: CancellationToken,
) {
    let mut backoff = ACCEPT_BACKOFF;
    loop {
        match listener.accept().await {
            Ok((client, address)) => {
                backoff = ACCEPT_BACKOFF;
                if client.set_nodelay(true).is_ok() {
                    dispatch(client, address, &handler, &closed);
                }
            }
            // That client's trouble, and no reason to keep the next one waiting.
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
            Err(error) => {
                if backoff == ACCEPT_BACKOFF {
                    tracing::warn!("cannot accept connections on {}: {error}", socket.address);
                }
                backoff.wait().await;
            }
        }
    }
}

fn dispatch(
    client: TcpStream,
    address: SocketAddr,
    handler: &Arc<ArcSwap<Handler>>,
    closed: &CancellationToken,
) {
    match &**handler.load() {
        Handler::Tunnel(mesh) => tokio::spawn(tunnel::serve(client, address, mesh.clone())),
        Handler::Single(route) if route.protocol == Protocol::Tcp => {
            tokio::spawn(serve_tcp(client, route.balancer.clone()))
        }
        _ => tokio::spawn(http::serve(client, address.ip(), handler.clone(), closed.child_token())),
    };
}

async fn serve_tcp(mut client: TcpStream, balancer: Arc<Balancer>) {
    // Boxed so that a long-lived connection keeps neither the dial's memory nor the balancer.
    match Box::pin(async move { balancer.connect().await }).await {
        Ok(app) => relay(End::new(client), End::new(app)).await,
        Err(failure) => {
            tracing::debug!("a connection was not delivered: {failure}");
            client.reset();
        }
    }
}
