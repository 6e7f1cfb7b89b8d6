//! What passes through a gateway passes through the mesh too, unchanged and without waiting.

use std::{
    convert::Infallible,
    io::{Read, Write},
    net::{Shutdown, TcpStream},
};

use axum::body::Body;
use bytes::Bytes;
use http::{HeaderMap, Request};
use http_body_util::StreamBody;
use hyper::body::Frame;

use crate::{
    app::{WEBSOCKET_ACCEPT, WEBSOCKET_KEY, identify},
    harness::{
        Agent, assert_mentions,
        http::{Connection, dial, loopback},
        inside_network_of, tests,
    },
};

tests![upgrades_streams_trailers_and_half_close_pass_through];

fn upgrades_streams_trailers_and_half_close_pass_through() {
    let agent = Agent::alone();
    agent.run("protocols", &[]);
    // The gateway's listeners: tcp, http, http2 and grpc.
    half_close(8080);
    websocket(8081);
    stream(8081);
    trailers(8082);
    trailers(8083);

    // The caller's upstreams: tcp to each app, then http and grpc.
    inside_network_of(identify(9100).unwrap().pid, || {
        half_close(7000);
        [7001, 7002].into_iter().for_each(websocket);
        [7001, 7002].into_iter().for_each(stream);
        [7001, 7003].into_iter().for_each(trailers);
    });
}

/// Reads no further than `end`.
#[track_caller]
fn read_through(socket: &mut TcpStream, end: &[u8]) -> String {
    let (mut read, mut byte) = (Vec::new(), [0]);
    while !read.ends_with(end) {
        if let Err(error) = socket.read_exact(&mut byte) {
            panic!("{error} on {socket:?}, after {:?}", String::from_utf8_lossy(&read));
        }
        read.extend(byte);
    }
    String::from_utf8_lossy(&read).into()
}

fn half_close(port: u16) {
    let mut socket = dial(loopback(port)).unwrap();
    read_through(&mut socket, b"hello\n");
    // More than the buffers on the way hold.
    let sent: Vec<_> = (0..4 << 20).map(|at: u32| (at % 251) as u8).collect();
    let mut received = Vec::new();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            (&socket).write_all(&sent).unwrap();
            socket.shutdown(Shutdown::Write).unwrap();
        });
        (&socket).read_to_end(&mut received).unwrap();
    });
    assert!(received == [&sent[..], b"goodbye\n"].concat(), "port {port}: {}", received.len());
}

fn websocket(port: u16) {
    let mut socket = dial(loopback(port)).unwrap();
    let handshake = format!(
        "GET /websocket HTTP/1.1\r\nHost: web\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\
         Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: {WEBSOCKET_KEY}\r\n\r\n"
    );
    socket.write_all(handshake.as_bytes()).unwrap();
    assert_mentions(&read_through(&mut socket, b"\r\n\r\n"), &["HTTP/1.1 101", WEBSOCKET_ACCEPT]);
    for frame in [b"\x81\x83\0\0\0\0one", b"\x81\x83\0\0\0\0two"] {
        socket.write_all(frame).unwrap();
        read_through(&mut socket, frame);
    }
}

/// Each chunk comes back before the next is sent, so neither body can have been buffered.
fn stream(port: u16) {
    let mut socket = dial(loopback(port)).unwrap();
    let head = b"POST /echo HTTP/1.1\r\nHost: web\r\nTransfer-Encoding: chunked\r\n\r\n";
    socket.write_all(head).unwrap();
    for word in ["<one>", "<two>"] {
        socket.write_all(format!("5\r\n{word}\r\n").as_bytes()).unwrap();
        read_through(&mut socket, word.as_bytes());
    }
    socket.write_all(b"0\r\n\r\n").unwrap();
    read_through(&mut socket, b"0\r\n\r\n");
}

fn trailers(port: u16) {
    let mut sent = HeaderMap::new();
    sent.insert("grpc-status", 7.into());
    let frames = [Frame::data(Bytes::from("body")), Frame::trailers(sent.clone())];
    let body = StreamBody::new(futures_util::stream::iter(frames.map(Ok::<_, Infallible>)));
    let request = Request::post("http://web/echo").header("te", "trailers").body(Body::new(body));
    let reply = Connection::open_http2(loopback(port)).unwrap().send(request.unwrap()).unwrap();
    assert_eq!((reply.body, reply.trailers), ("body".into(), sent), "port {port}");
}
