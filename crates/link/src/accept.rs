//! The answering side: finds out who is calling a server, and what for.

use std::sync::Arc;

use kafila_model::NodeId;
use kafila_trust::{Authority, JoinSecret, Peer, Side, tls};
use tokio::{net::TcpStream, time::timeout};
use tokio_rustls::TlsAcceptor;

use crate::{
    Answer, Connection, Leader, LinkError, Query, QueryError, Servers,
    connection::{HANDSHAKE, Purpose},
    handshake::{Forwarded, Greeting, JoinReply, JoinRequest},
};

pub enum Caller {
    /// A node that has been given its certificate, and will call again with it.
    Joined,
    Node(NodeId, Box<Connection>),
    Follower(NodeId, Query, Box<Reply>),
}

pub struct Reply(Connection);

impl Reply {
    pub async fn send(mut self, answer: &Result<Answer, QueryError>) -> Result<(), LinkError> {
        self.0.send(answer).await
    }
}

pub async fn accept(
    socket: TcpStream,
    authority: &Authority,
    secret: Option<&JoinSecret>,
    servers: Servers,
) -> Result<Caller, LinkError> {
    let identify = async {
        let (mut connection, purpose, peer) = handshake(socket, authority).await?;
        match (purpose, peer) {
            (Purpose::Join, _) => admit(connection, authority, secret, servers).await,
            (Purpose::Link, Some(Peer::Node(node))) if servers.leader == Leader::Here => {
                connection.send(&Greeting::Leading).await?;
                Ok(Caller::Node(node, Box::new(connection)))
            }
            (Purpose::Link, Some(Peer::Node(_))) => {
                connection.send(&Greeting::NotLeading).await?;
                Err(LinkError::NoLeader)
            }
            (Purpose::Forward, Some(Peer::Server)) => {
                let Forwarded { node, query } = connection.receive().await?;
                Ok(Caller::Follower(node, query, Box::new(Reply(connection))))
            }
            (Purpose::Link | Purpose::Forward, _) => Err(LinkError::Stranger),
        }
    };
    timeout(HANDSHAKE, identify).await?
}

async fn handshake(
    socket: TcpStream,
    authority: &Authority,
) -> Result<(Connection, Purpose, Option<Peer>), LinkError> {
    let mut config = tls::server(authority)?;
    config.alpn_protocols = Purpose::ALL.map(|purpose| purpose.name().into()).into();
    let stream = TlsAcceptor::from(Arc::new(config)).accept(socket).await?;
    let (_, session) = stream.get_ref();
    let peer = session.peer_certificates().and_then(|chain| authority.peer(chain.first()?));
    let chosen = |purpose: &Purpose| Some(purpose.name()) == session.alpn_protocol();
    let purpose = Purpose::ALL.into_iter().find(chosen).ok_or(LinkError::Stranger)?;
    Ok((Connection::new(stream.into(), purpose)?, purpose, peer))
}

async fn admit(
    mut connection: Connection,
    authority: &Authority,
    secret: Option<&JoinSecret>,
    servers: Servers,
) -> Result<Caller, LinkError> {
    let JoinRequest { proof, signing_request } = connection.receive().await?;
    let session = connection.session()?;
    let (reply, outcome) = match secret {
        Some(secret) if secret.accepts(Side::Node, &session, &proof) => {
            let joined = JoinReply::Joined {
                proof: secret.prove(Side::Server, &session),
                root: authority.cluster().root.clone(),
                certificate: authority.certify_node(&signing_request)?,
                servers,
            };
            (joined, Ok(Caller::Joined))
        }
        Some(_) => (JoinReply::WrongSecret, Err(LinkError::WrongSecret)),
        None => (JoinReply::NoSecret, Err(LinkError::NoSecret)),
    };
    connection.send(&reply).await?;
    outcome
}
