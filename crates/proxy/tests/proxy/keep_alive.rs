//! Apps that close a pooled connection just as a request is sent on it.

use std::{sync::Arc, time::Duration};

use futures_util::future::join_all;
use kafila_model::Protocol;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    sync::Semaphore,
    time::sleep,
};

use crate::{
    apps::{App, read_head},
    client::Client,
    fixture::{caller_of, soon},
};

const ANSWER: &[u8] = b"HTTP/1.1 204 OK\r\n\r\n";

#[tokio::test]
async fn a_get_is_repeated_on_a_new_connection_however_many_are_stale() {
    const POOLED: u32 = 6;
    for remote in [false, true] {
        let (arrived, go) = (Arc::new(Semaphore::new(0)), Arc::new(Semaphore::new(0)));
        let shared = (arrived.clone(), go.clone());
        let app = App::tcp(move |mut socket| {
            let (arrived, go) = shared.clone();
            async move {
                read_head(&mut socket).await;
                arrived.add_permits(1);
                drop(go.acquire().await);
                socket.write_all(ANSWER).await.unwrap();
                read_head(&mut socket).await;
            }
        })
        .await;
        let (mut node, _far) = caller_of(app.address, remote).await;
        let address = node.upstream(Some(Protocol::Http)).await;
        let get = || async { Client::http1(address).await.get("/").await.status };
        tokio::join!(join_all((0..POOLED).map(|_| get())), async {
            drop(soon(arrived.acquire_many(POOLED)).await);
            go.add_permits(1);
        });
        for _ in 0..POOLED {
            assert_eq!(get().await, 204);
        }
    }
}

#[tokio::test]
async fn a_post_is_not_risked_on_a_connection_that_has_been_idle() {
    const SHORTEST_KEEP_ALIVE: Duration = Duration::from_secs(1);
    let app = App::tcp(|mut socket| async move {
        read_head(&mut socket).await;
        socket.read_u8().await.unwrap();
        socket.write_all(ANSWER).await.unwrap();
        read_head(&mut socket).await;
    })
    .await;
    for remote in [false, true] {
        let (mut node, _far) = caller_of(app.address, remote).await;
        let mut client = Client::http1(node.upstream(Some(Protocol::Http)).await).await;
        assert_eq!(client.post().await.status, 204);
        sleep(SHORTEST_KEEP_ALIVE).await;
        assert_eq!(client.post().await.status, 204);
    }
}
