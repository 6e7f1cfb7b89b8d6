//! The answering end of a tunnel.

use std::{error::Error, future::poll_fn, net::SocketAddr, sync::Arc, time::Duration};

use bytes::Bytes;
use h2::{Reason, RecvStream, server::SendResponse};
use http::{Request, Response};
use kafila_model::{InstanceId, PathFault, SpiffeId};
use tokio::{io::AsyncWriteExt, net::TcpStream, time::timeout};
use tokio_rustls::{LazyConfigAcceptor, server::TlsStream};

use super::{
    TunnelStream,
    heard::Monitored,
    wire::{self, Ask},
};
use crate::{
    instances::Pass,
    mesh::Mesh,
    relay::{End, relay},
};

/// Callers ping a quiet tunnel, and have abandoned it by this time.
const SILENCE_LIMIT: Duration = Duration::from_secs(30);
/// A fatal `access_denied` alert: what rustls sends when it has no certificate for a name.
const NO_CERTIFICATE: [u8; 7] = [21, 3, 3, 0, 2, 2, 49];

type Fault = Box<dyn Error + Send + Sync>;
type Connection = h2::server::Connection<TlsStream<Monitored>, Bytes>;

pub async fn serve(socket: TcpStream, from: SocketAddr, mesh: Arc<Mesh>) {
    if let Err(fault) = run(Monitored::new(socket), from, mesh).await {
        tracing::debug!("a tunnel from {from} ended: {fault}");
    }
}

async fn run(socket: Monitored, from: SocketAddr, mesh: Arc<Mesh>) -> Result<(), Fault> {
    let heard = socket.heard.clone();
    // Boxed so that a tunnel does not keep its handshake's memory.
    let handshake = Box::pin(timeout(mesh.limits.handshake_timeout, handshake(socket, &mesh)));
    let outcome = mesh.lobby.host(from.ip(), handshake).await;
    let (mut connection, wanted) = outcome.ok_or("too many handshakes were under way")???;
    let streams = async {
        while let Some(stream) = connection.accept().await {
            let (request, respond) = stream?;
            tokio::spawn(answer(request, respond, mesh.clone(), wanted.clone()));
        }
        Ok(())
    };
    tokio::select! {
        biased;
        outcome = streams => outcome,
        () = heard.silence(SILENCE_LIMIT) => Err("it went silent".into()),
    }
}

async fn handshake(mut socket: Monitored, mesh: &Mesh) -> Result<(Connection, SpiffeId), Fault> {
    let Some(keyring) = mesh.keyring.load_full() else {
        // Hanging up would look like a broken network, and have instances moved for it.
        LazyConfigAcceptor::new(Default::default(), &mut socket).await?;
        socket.write_all(&NO_CERTIFICATE).await?;
        return Err("this node has no certificates yet".into());
    };
    let tls = tokio_rustls::TlsAcceptor::from(keyring.server.clone()).accept(socket).await?;
    let wanted = keyring.wanted_by(tls.get_ref().1)?;
    let connection = h2::server::Builder::new()
        .initial_window_size(wire::STREAM_WINDOW)
        .initial_connection_window_size(wire::TUNNEL_WINDOW)
        .max_frame_size(wire::MAX_FRAME)
        .max_concurrent_streams(wire::MAX_STREAMS)
        // h2 takes many resets for an attack. Here they are a proven caller's clients hanging up.
        .max_pending_accept_reset_streams(wire::MAX_STREAMS as usize)
        .max_local_error_reset_streams(None)
        .handshake(tls)
        .await?;
    Ok((connection, wanted))
}

async fn answer(
    request: Request<RecvStream>,
    mut respond: SendResponse<Bytes>,
    mesh: Arc<Mesh>,
    wanted: SpiffeId,
) {
    let Some((ask, id)) = wire::read_request(&request) else {
        return respond.send_reset(Reason::PROTOCOL_ERROR);
    };
    let receive = request.into_body();
    let outcome = tokio::select! {
        outcome = fulfil(ask, &mesh, &id, &wanted) => outcome,
        _ = poll_fn(|cx| respond.poll_reset(cx)) => return,
    };
    // Answering fails only if the caller has gone.
    match outcome {
        Ok((app, _pass)) => {
            if let Ok(send) = respond.send_response(Response::new(()), false) {
                relay(End::new(TunnelStream::new(send, receive, None)), End::new(app)).await;
            }
        }
        Err(fault) => drop(respond.send_response(wire::refusal(&fault), true)),
    }
}

async fn fulfil(
    ask: Ask,
    mesh: &Mesh,
    id: &InstanceId,
    wanted: &SpiffeId,
) -> Result<(TcpStream, Pass), PathFault> {
    let admission = mesh.instances.admit(id, wanted)?;
    match ask {
        Ask::Connect => {
            let app = mesh.connect(&admission.target).await.map_err(PathFault::App)?;
            Ok((app, admission.pass))
        }
        Ask::Recall => {
            drop(admission.pass);
            admission.recall.cancelled().await;
            Err(PathFault::NotAccepting)
        }
    }
}
