//! How tunnels are shared, rotated and closed.

use std::time::Duration;

use kafila_model::Protocol;
use kafila_proxy::Limits;
use kafila_routes::Endpoint;
use tokio::{io::AsyncWriteExt, time::timeout};

use crate::{
    apps::App,
    cable::Cable,
    client::{assert_echoes, connect, exchange},
    fixture::{Node, soon},
};

async fn cabled(app: &App) -> (Node, Node, Cable, Endpoint) {
    let (mut a, mut b) = (Node::new("a").await, Node::new("b").await);
    let mut there = b.run("web", app.address).await;
    let cable = Cable::before(&mut there).await;
    a.route("web", &[&there]).await;
    (a, b, cable, there)
}

#[tokio::test]
async fn connections_share_one_tunnel_and_nothing_crosses_in_the_clear() {
    let app = App::echo().await;
    let (mut a, _b, cable, there) = cabled(&app).await;
    let address = a.upstream(None).await;
    let calls = (0..50).map(|_| async { exchange(connect(address).await, "a secret, ").await });
    for answer in futures_util::future::join_all(calls).await {
        assert_eq!(answer, "a secret, bye");
    }
    assert_eq!(cable.entrance.accepted(), 1);
    assert!(cable.has_carried("kafila-tunnel/1"));
    for text in ["a secret", "spiffe", &there.instance.alloc.to_string()] {
        assert!(!cable.has_carried(text), "{text}");
    }
}

#[tokio::test]
async fn stalled_connections_do_not_block_their_neighbour() {
    let app = App::echo().await;
    let (mut a, _b, cable, _) = cabled(&app).await;
    let (address, chunk) = (a.upstream(None).await, vec![0; 64 * 1024]);
    let stall = || async {
        let mut socket = connect(address).await;
        while timeout(Duration::from_millis(500), socket.write_all(&chunk)).await.is_ok() {}
        socket
    };
    let _stalled = soon(async { tokio::join!(stall(), stall()) }).await;
    assert_echoes(&mut connect(address).await).await;
    assert_eq!(cable.entrance.accepted(), 1);
}

#[tokio::test]
async fn new_certificates_replace_the_tunnel_and_drop_no_connection() {
    let app = App::echo().await;
    let (mut a, b, cable, _) = cabled(&app).await;
    let address = a.gateway(Protocol::Tcp).await;
    let mut old = connect(address).await;
    assert_echoes(&mut old).await;
    a.good_paths(1).await;
    let paths = a.proxy.paths();
    a.certify();
    b.certify();
    soon(cable.carries(2)).await;
    assert_echoes(&mut connect(address).await).await;
    assert_eq!(exchange(old, "good").await, "goodbye");
    soon(cable.carries(1)).await;
    assert!(!paths.has_changed().unwrap());
}

#[tokio::test]
async fn an_unused_tunnel_closes() {
    let app = App::echo().await;
    let (_, _b, cable, there) = cabled(&app).await;
    let unused_tunnel = Duration::from_millis(100);
    let mut a = Node::limited("a", Limits { unused_tunnel, ..Limits::default() }).await;
    a.route("web", &[&there]).await;
    let address = a.upstream(None).await;
    assert_eq!(exchange(connect(address).await, "").await, "bye");
    soon(cable.carries(0)).await;
    assert_echoes(&mut connect(address).await).await;
}
