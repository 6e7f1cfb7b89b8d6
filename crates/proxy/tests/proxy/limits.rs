//! What clients that are silent, gone or too many can hold.

use std::time::Duration;

use futures_util::{StreamExt, stream::FuturesUnordered};
use kafila_model::Protocol;
use kafila_proxy::Limits;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    sync::mpsc,
    time::timeout,
};

use crate::{
    apps::{App, echo, read_head},
    client::{Client, assert_echoes, connect},
    fixture::{Node, soon},
};

const NEVER: Duration = Duration::from_secs(3600);
const A_MOMENT: Duration = Duration::from_millis(200);

async fn closes(mut socket: TcpStream) {
    soon(socket.read_to_end(&mut Vec::new())).await.ok();
}

#[tokio::test]
async fn idle_strangers_are_bounded_and_make_way_for_a_peer() {
    let limits =
        Limits { handshakes: 4, handshake_timeout: NEVER, connections: 1, ..Limits::default() };
    let (mut a, mut b) = (Node::new("a").await, Node::limited("b", limits).await);
    let app = App::echo().await;
    let there = b.run("web", app.address).await;
    a.route("web", &[&there]).await;
    let mut strangers = FuturesUnordered::new();
    for _ in 0..10 {
        strangers.push(closes(connect(there.tunnel.unwrap()).await));
    }
    while strangers.len() > limits.handshakes {
        strangers.next().await;
    }
    let mut call = connect(a.upstream(None).await).await;
    assert_echoes(&mut call).await;

    // A peer that has proved itself is not displaced.
    for _ in 0..10 {
        strangers.push(closes(connect(there.tunnel.unwrap()).await));
    }
    while strangers.len() > limits.handshakes {
        strangers.next().await;
    }
    assert_echoes(&mut call).await;
}

#[tokio::test]
async fn a_handshake_has_a_deadline() {
    let node =
        Node::limited("a", Limits { handshake_timeout: A_MOMENT, ..Limits::default() }).await;
    closes(connect(node.table.tunnel.unwrap().address).await).await;
}

#[tokio::test]
async fn a_client_must_begin_in_time_and_may_then_idle() {
    let (app, head_timeout) = (App::http("web").await, Duration::from_secs(4));
    let mut node = Node::limited("a", Limits { head_timeout, ..Limits::default() }).await;
    node.serve(app.address).await;
    let address = node.gateway(Protocol::Http).await;
    let mut established = [Client::http1(address).await, Client::http2(address).await];
    for client in &mut established {
        assert_eq!(client.get("/").await.status, 200);
    }
    let stalled = ["", "PRI * HT", "GET / HTTP/1.1\r\nho"].map(|start| async move {
        let mut socket = connect(address).await;
        socket.write_all(start.as_bytes()).await.unwrap();
        closes(socket).await;
    });
    futures_util::future::join_all(stalled).await;
    for client in &mut established {
        assert_eq!(client.get("/").await.status, 200);
    }
}

#[tokio::test]
async fn a_full_listener_takes_the_next_client_when_one_leaves() {
    let app = App::tcp(|mut socket| async move {
        read_head(&mut socket).await;
        let head = "HTTP/1.1 101 OK\r\nconnection: upgrade\r\nupgrade: echo\r\n\r\n";
        socket.write_all(head.as_bytes()).await.unwrap();
        echo(socket).await;
    })
    .await;
    let mut node = Node::limited("a", Limits { connections: 1, ..Limits::default() }).await;
    node.serve(app.address).await;
    for protocol in [Protocol::Tcp, Protocol::Http] {
        let address = node.upstream(Some(protocol)).await;
        let (mut first, mut second) = (connect(address).await, connect(address).await);
        let head = "GET / HTTP/1.1\r\nhost: a\r\nconnection: upgrade\r\nupgrade: echo\r\n\r\n";
        for socket in [&mut first, &mut second] {
            socket.write_all(head.as_bytes()).await.unwrap();
        }
        soon(read_head(&mut first)).await;
        assert_echoes(&mut first).await;
        assert!(timeout(A_MOMENT, second.peek(&mut [0])).await.is_err());
        drop(first);
        assert!(soon(read_head(&mut second)).await.contains(" 101 "));
    }
}

#[tokio::test]
async fn a_client_that_has_gone_holds_nothing_while_the_app_hangs() {
    for (remote, begins_to_answer) in [(false, false), (false, true), (true, false), (true, true)] {
        let (accepted, mut sockets) = mpsc::unbounded_channel();
        let app = App::tcp(move |socket| {
            accepted.send(socket).unwrap();
            async {}
        })
        .await;
        let limits = Limits { half_closed: A_MOMENT, ..Limits::default() };
        let (mut a, mut b) = (Node::limited("a", limits).await, Node::new("b").await);
        let endpoint = if remote { &mut b } else { &mut a }.run("web", app.address).await;
        a.route("web", &[&endpoint]).await;
        let mut client = connect(a.upstream(Some(Protocol::Http)).await).await;
        client.write_all(b"GET / HTTP/1.1\r\nhost: a\r\n\r\n").await.unwrap();
        let mut hanging = soon(sockets.recv()).await.unwrap();
        soon(read_head(&mut hanging)).await;
        if begins_to_answer {
            hanging.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\n").await.unwrap();
            soon(read_head(&mut client)).await;
        }
        drop(client);
        assert!(soon(hanging.read_u8()).await.is_err());
        // A drain waits for every connection that the app's proxy still has to it.
        soon(if remote { &b } else { &a }.proxy.drain(&[endpoint.instance], NEVER)).await;
    }
}

#[tokio::test]
async fn an_http_client_that_half_closes_gets_its_answer() {
    let app = App::tcp(|mut socket| async move {
        read_head(&mut socket).await;
        for part in ["HTTP/1.1 200 OK\r\ncontent-length: 4\r\n\r\n", "la", "te"] {
            tokio::time::sleep(A_MOMENT).await;
            socket.write_all(part.as_bytes()).await.unwrap();
        }
    })
    .await;
    let mut node = Node::limited("a", Limits { half_closed: NEVER, ..Limits::default() }).await;
    node.serve(app.address).await;
    let mut client = connect(node.gateway(Protocol::Http).await).await;
    client.write_all(b"GET / HTTP/1.1\r\nhost: a\r\n\r\n").await.unwrap();
    client.shutdown().await.unwrap();
    let mut answer = String::new();
    soon(client.read_to_string(&mut answer)).await.unwrap();
    assert!(answer.starts_with("HTTP/1.1 200") && answer.ends_with("late"), "{answer}");
}
