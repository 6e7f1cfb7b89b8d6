//! The connection to one member of etcd.

use std::{io, time::Duration};

use http::{Uri, uri::PathAndQuery};
use hyper::client::conn::http2::{self, SendRequest};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use rustls::pki_types::ServerName;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
    sync::Mutex,
};
use tokio_rustls::TlsConnector;
use tonic::{Request, Streaming, body::Body, client::Grpc, metadata::AsciiMetadataValue};
use tonic_prost::ProstCodec;

use super::{
    fault::{Fault, Kind},
    wire::{Authenticate, Call},
};

/// etcd hangs up on a client that pings more often than every 5 s.
const PING_INTERVAL: Duration = Duration::from_secs(6);
const PING_DEADLINE: Duration = Duration::from_secs(2);
/// etcd's own bound on a reply, which holds a page of values or a backlog of changes.
const REPLY_LIMIT: usize = i32::MAX as usize;

pub struct Member {
    pub origin: Uri,
    pub address: String,
    pub tls: Option<(TlsConnector, ServerName<'static>)>,
    pub login: Option<Authenticate>,
    pub connection: Mutex<Option<Connection>>,
}

#[derive(Clone)]
pub struct Connection {
    origin: Uri,
    sender: SendRequest<Body>,
    token: Option<AsciiMetadataValue>,
}

impl Member {
    pub async fn connect(&self) -> Result<Connection, Fault> {
        let mut slot = self.connection.lock().await;
        let connection = match slot.take().filter(|open| !open.sender.is_closed()) {
            Some(open) => slot.insert(open),
            None => {
                let sender = self.dial().await.map_err(|it| Fault::new(Kind::Unavailable, it))?;
                slot.insert(Connection { origin: self.origin.clone(), sender, token: None })
            }
        };
        if let (Some(login), None) = (&self.login, &connection.token) {
            let token = connection.call(login).await?.0.token.parse();
            connection.token = Some(token.map_err(|it| Fault::new(Kind::Refused, it))?);
        }
        Ok(connection.clone())
    }

    /// The next call dials and logs in afresh. Calls under way carry on.
    pub fn forget_connection(&self) {
        // Whoever has the lock is making a new one.
        if let Ok(mut slot) = self.connection.try_lock() {
            *slot = None;
        }
    }

    async fn dial(&self) -> io::Result<SendRequest<Body>> {
        let socket = TcpStream::connect(&self.address).await?;
        socket.set_nodelay(true)?;
        match &self.tls {
            Some((tls, name)) => handshake(tls.connect(name.clone(), socket).await?).await,
            None => handshake(socket).await,
        }
    }
}

async fn handshake(
    socket: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
) -> io::Result<SendRequest<Body>> {
    let (sender, connection) = http2::Builder::new(TokioExecutor::new())
        .timer(TokioTimer::new())
        .keep_alive_interval(PING_INTERVAL)
        .keep_alive_timeout(PING_DEADLINE)
        .handshake(TokioIo::new(socket))
        .await
        .map_err(io::Error::other)?;
    tokio::spawn(connection);
    Ok(sender)
}

impl Connection {
    /// Returns the first reply, and the rest. etcd goes on answering a stream whose request side
    /// is closed, so this one shape serves for every method.
    pub async fn call<C: Call>(&self, call: &C) -> Result<(C::Reply, Streaming<C::Reply>), Fault> {
        let mut request = Request::new(call.clone());
        // Without this, a member that is cut off from the rest keeps a watch open and silent.
        request.metadata_mut().insert("hasleader", AsciiMetadataValue::from_static("true"));
        if let Some(token) = &self.token {
            request.metadata_mut().insert("token", token.clone());
        }
        let mut sender = self.sender.clone();
        let transport = tower::service_fn(move |request| sender.send_request(request));
        let mut replies = Grpc::with_origin(transport, self.origin.clone())
            .max_decoding_message_size(REPLY_LIMIT)
            .server_streaming(request, PathAndQuery::from_static(C::PATH), ProstCodec::default())
            .await?
            .into_inner();
        let first = replies.message().await?;
        Ok((first.ok_or_else(|| Fault::new(Kind::Unanswered, "it sent no reply"))?, replies))
    }
}
