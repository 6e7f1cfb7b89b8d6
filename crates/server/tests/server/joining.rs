use std::net::Ipv4Addr;

use kafila_link::{Down, LinkError};
use kafila_model::NodeId;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpSocket, TcpStream},
};

use crate::rig::{KEY_FILE, PATIENCE, Rig, SECRET, carried, dial, hello, node_key};

#[tokio::test]
async fn a_node_with_the_secret_is_welcomed() {
    let rig = Rig::start().await;
    let mut node = rig.join("one").await;
    let welcome = |message| match message {
        Down::Welcome { cluster, .. } => Some(cluster),
        _ => None,
    };
    assert_eq!(node.hear(welcome).await, **rig.server.snapshot().cluster().unwrap());
}

#[tokio::test]
async fn a_node_without_the_secret_is_told_why_not() {
    let rig = Rig::start().await;
    let address = rig.server.info().rpc.to_string();
    let refused = dial(&address, "another secret, just as long", &node_key()).await;
    assert!(matches!(refused, Err(LinkError::WrongSecret)));

    let closed = Rig::with(KEY_FILE, None).await;
    let refused = dial(&closed.server.info().rpc.to_string(), SECRET, &node_key()).await;
    assert!(matches!(refused, Err(LinkError::NoSecret)));
}

#[tokio::test]
async fn the_secret_does_not_let_one_node_speak_as_another() {
    let rig = Rig::start().await;
    let victim = rig.join("victim").await;
    for claimed in [victim.id, NodeId::random()] {
        let connection = dial(&rig.server.info().rpc.to_string(), SECRET, &node_key()).await;
        let mut link = carried(connection.unwrap());
        link.send.send(hello(claimed, "impostor")).await.unwrap();
        assert!(link.receive.recv().await.is_none(), "the impostor was answered");
    }
    let snapshot = rig.server.snapshot();
    let names: Vec<_> = snapshot.nodes().map(|node| &node.info.name).collect();
    assert_eq!(names, ["victim"]);
}

#[tokio::test]
async fn callers_that_are_not_nodes_are_dropped_and_block_nobody() {
    let rig = Rig::start().await;
    let address = (Ipv4Addr::LOCALHOST, rig.server.info().rpc.port());
    let silent = TcpStream::connect(address).await.unwrap();
    let mut confused = TcpStream::connect(address).await.unwrap();
    confused.write_all(b"GET / HTTP/1.1\r\n\r\n").await.unwrap();
    let mut crowd = Vec::new();
    for _ in 0..300 {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind((Ipv4Addr::new(127, 0, 0, 2), 0).into()).unwrap();
        crowd.push(socket.connect(address.into()).await.unwrap());
    }
    rig.join("one").await;
    for mut caller in [silent, confused] {
        let closed = tokio::time::timeout(PATIENCE, caller.read_to_end(&mut Vec::new())).await;
        assert!(closed.is_ok(), "the server kept a stranger's connection");
    }
}

#[tokio::test]
async fn a_second_machine_with_the_same_key_is_told_so() {
    let (rig, key) = (Rig::start().await, node_key());
    let address = rig.server.info().rpc.to_string();
    let first = carried(dial(&address, SECRET, &key).await.unwrap());
    first.send.send(hello(key.id, "first")).await.unwrap();
    rig.server.until_ready(key.id).await;
    assert!(matches!(dial(&address, SECRET, &key).await, Err(LinkError::AlreadyLinked)));
}
