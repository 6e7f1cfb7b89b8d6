//! The proxy's only way to the network, so that it need know nothing of namespaces.

use std::io;

use async_trait::async_trait;
use kafila_model::DialFault;
use kafila_routes::{Socket, Target};
use tokio::net::{TcpListener, TcpStream};

#[async_trait]
pub trait Sockets: Send + Sync + 'static {
    /// Gives the same underlying socket if asked again.
    async fn listener(&self, socket: Socket) -> io::Result<TcpListener>;

    /// Other nodes are dialled as a [`Target::Socket`] on the host's network. The proxy drops the
    /// future when it has waited long enough.
    async fn connect(&self, target: &Target) -> Result<TcpStream, DialFault>;
}
