//! What must pass through unchanged, within a node and between two.

use std::io::ErrorKind;

use http::HeaderMap;
use http_body_util::BodyExt;
use hyper::body::Frame;
use kafila_model::Protocol;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    sync::mpsc,
};

use crate::{
    apps::{App, echo, read_head},
    client::{Client, ask, assert_echoes, connect, exchange, open_body},
    fixture::{caller_of, soon},
};

#[tokio::test]
async fn bulk_and_half_close() {
    let app = App::echo().await;
    let mut sent = vec![0; 8 << 20];
    fastrand::Rng::with_seed(1).fill(&mut sent);
    for remote in [false, true] {
        let (mut node, _far) = caller_of(app.address, remote).await;
        for address in [node.upstream(None).await, node.gateway(Protocol::Tcp).await] {
            let (mut read, mut write) = connect(address).await.into_split();
            let mut received = Vec::new();
            let send = async { write.write_all(&sent).await.and(write.shutdown().await) };
            soon(async { tokio::try_join!(send, read.read_to_end(&mut received)) }).await.unwrap();
            assert!(received.strip_suffix(b"bye") == Some(&sent));
        }
    }
}

#[tokio::test]
async fn resets_both_ways_after_the_last_words() {
    for remote in [false, true] {
        let (accepted, mut sockets) = mpsc::unbounded_channel();
        let app = App::tcp(move |socket| {
            accepted.send(socket).unwrap();
            async {}
        })
        .await;
        let (mut node, _far) = caller_of(app.address, remote).await;
        let address = node.upstream(None).await;
        for app_resets in [false, true] {
            let mut client = connect(address).await;
            let mut server = soon(sockets.recv()).await.unwrap();
            server.write_u8(1).await.unwrap();
            soon(client.read_u8()).await.unwrap();
            let (mut resets, mut sees) =
                if app_resets { (server, client) } else { (client, server) };
            resets.write_u8(2).await.unwrap();
            resets.set_zero_linger().unwrap();
            drop(resets);
            assert_eq!(soon(sees.read_u8()).await.unwrap(), 2);
            assert_eq!(soon(sees.read_u8()).await.unwrap_err().kind(), ErrorKind::ConnectionReset);
        }
    }
}

#[tokio::test]
async fn streams_and_trailers_both_ways() {
    let app = App::http("web").await;
    for remote in [false, true] {
        let (mut node, _far) = caller_of(app.address, remote).await;
        for protocol in [Protocol::Http, Protocol::Grpc] {
            let address = node.gateway(protocol).await;
            for mut client in [Client::http1(address).await, Client::http2(address).await] {
                let (frames, body) = open_body();
                let request = client.to("a", "/").method("POST").header("te", "trailers");
                let mut echoed = client.start(request.header("trailer", "sum"), body).await;
                for text in ["one", "two"] {
                    frames.send(Frame::data(text.into())).unwrap();
                    let frame = soon(echoed.frame()).await.unwrap().unwrap();
                    assert_eq!(frame.into_data().unwrap(), text);
                }
                let trailers = HeaderMap::from_iter([("sum".parse().unwrap(), 2.into())]);
                frames.send(Frame::trailers(trailers.clone())).unwrap();
                assert_eq!(soon(echoed.collect()).await.unwrap().trailers(), Some(&trailers));
            }
        }
    }
}

#[tokio::test]
async fn upgrades_with_the_bytes_that_came_early() {
    let app = App::tcp(|mut socket| async move {
        if read_head(&mut socket).await.contains("upgrade: websocket") {
            let head = "HTTP/1.1 101 OK\r\nconnection: upgrade\r\nupgrade: websocket\r\n\r\n";
            socket.write_all(format!("{head}hello ").as_bytes()).await.unwrap();
            echo(socket).await;
        }
    })
    .await;
    for remote in [false, true] {
        let (mut node, _far) = caller_of(app.address, remote).await;
        let mut socket = connect(node.gateway(Protocol::Http).await).await;
        let head = "GET / HTTP/1.1\r\nhost: a\r\nconnection: Upgrade\r\nupgrade: websocket\r\n\r\n";
        socket.write_all(format!("{head}early").as_bytes()).await.unwrap();
        let answer = soon(read_head(&mut socket)).await;
        assert!(answer.contains(" 101 ") && answer.contains("upgrade: websocket"), "{answer}");
        let mut greeting = [0; 11];
        soon(socket.read_exact(&mut greeting)).await.unwrap();
        assert_eq!(&greeting, b"hello early");
        assert_echoes(&mut socket).await;
        assert_eq!(exchange(socket, "good").await, "goodbye");
    }
}

#[tokio::test]
async fn a_response_cut_short_does_not_look_whole() {
    let app = App::tcp(|mut socket| async move {
        read_head(&mut socket).await;
        let partial = "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n1\r\nx\r\n";
        socket.write_all(partial.as_bytes()).await.ok();
    })
    .await;
    for remote in [false, true] {
        let (mut node, _far) = caller_of(app.address, remote).await;
        let socket = connect(node.gateway(Protocol::Http).await).await;
        let answer = ask(socket, "GET / HTTP/1.1\r\nhost: a\r\n\r\n").await;
        assert!(!answer.ends_with("0\r\n\r\n") && !answer.contains("content-length"), "{answer}");
    }
}
