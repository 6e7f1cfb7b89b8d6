//! The network between two nodes, which can be tapped and cut.

use std::{net::SocketAddr, sync::Arc};

use kafila_routes::Endpoint;
use parking_lot::Mutex;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    sync::watch,
};

use crate::{apps::App, client::connect};

pub struct Cable {
    pub entrance: App,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    cut: watch::Sender<bool>,
    open: watch::Sender<usize>,
    carried: Mutex<Vec<u8>>,
}

impl Cable {
    /// Changes the endpoint to lead through it.
    pub async fn before(endpoint: &mut Endpoint) -> Self {
        let (state, to) = (Arc::new(State::default()), endpoint.tunnel.unwrap());
        let shared = state.clone();
        let entrance = App::tcp(move |near| shared.clone().join(near, to)).await;
        endpoint.tunnel = Some(entrance.address);
        Self { entrance, state }
    }

    /// While it is cut nothing arrives and nothing is refused, as behind a firewall that drops.
    pub fn cut(&self, cut: bool) {
        self.state.cut.send_replace(cut);
    }

    pub fn has_carried(&self, text: &str) -> bool {
        self.state.carried.lock().windows(text.len()).any(|bytes| bytes == text.as_bytes())
    }

    pub async fn carries(&self, connections: usize) {
        self.state.open.subscribe().wait_for(|open| *open == connections).await.unwrap();
    }
}

impl State {
    async fn join(self: Arc<Self>, near: tokio::net::TcpStream, to: SocketAddr) {
        self.open.send_modify(|open| *open += 1);
        let (near, far) = (near.into_split(), connect(to).await.into_split());
        tokio::join!(self.carry(near.0, far.1), self.carry(far.0, near.1));
        self.open.send_modify(|open| *open -= 1);
    }

    async fn carry(&self, mut from: impl AsyncRead + Unpin, mut to: impl AsyncWrite + Unpin) {
        let mut buffer = vec![0; 16 * 1024];
        loop {
            let length = from.read(&mut buffer).await.unwrap_or(0);
            self.cut.subscribe().wait_for(|cut| !cut).await.unwrap();
            self.carried.lock().extend(&buffer[..length]);
            if length == 0 || to.write_all(&buffer[..length]).await.is_err() {
                break;
            }
        }
    }
}
