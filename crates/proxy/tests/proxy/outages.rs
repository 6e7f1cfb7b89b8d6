//! Nodes that are dead but still routed to, and nodes that cannot dial.

use std::{sync::Arc, time::Duration};

use kafila_model::{DialFault, PathFault, Protocol};
use kafila_routes::{Endpoint, Role};
use tokio::time::{Instant, sleep};

use crate::{
    apps::App,
    cable::Cable,
    client::Client,
    fixture::{Node, identity, soon},
};

/// What a call loses by dialling a black hole.
const DIAL_TIMEOUT: Duration = Duration::from_secs(2);

async fn sidecar(node: &mut Node, service: &str) -> Client {
    let (caller, protocol) = (identity("edge"), Some(Protocol::Http));
    let role = Role::Upstream { caller, destination: service.into(), protocol };
    Client::http1(node.open(role).await).await
}

async fn assert_prompt(client: &mut Client, status: u16) {
    let start = Instant::now();
    assert_eq!(client.post().await.status, status);
    assert!(start.elapsed() < DIAL_TIMEOUT, "{:?}", start.elapsed());
}

async fn until_answered_by(client: &mut Client, app: &str) {
    soon(async {
        while client.post().await.header("app") != app {
            sleep(Duration::from_millis(20)).await;
        }
    })
    .await;
}

#[tokio::test]
async fn a_black_hole_delays_one_call_for_all_its_services() {
    let (mut a, mut b) = (Node::new("a").await, Node::new("a").await);
    let (near, far) = (App::http("near").await, App::http("far").await);
    let mut there = b.run("web", far.address).await;
    let cable = Cable::before(&mut there).await;
    let api_there = Endpoint { tunnel: there.tunnel, ..b.run("api", far.address).await };
    let here = a.run("web", near.address).await;
    a.route("web", &[&there, &here]).await;
    a.route("api", &[&api_there]).await;
    let (mut web, mut api) = (sidecar(&mut a, "web").await, sidecar(&mut a, "api").await);
    cable.cut(true);
    assert_eq!(web.spread(1).await, "near=1");

    // Three more dials outlast an ejection that only time would end.
    soon(async {
        while cable.entrance.accepted() < 4 {
            a.apply().await;
            assert_prompt(&mut web, 200).await;
            assert_prompt(&mut api, 502).await;
            sleep(Duration::from_millis(20)).await;
        }
    })
    .await;
    cable.cut(false);
    until_answered_by(&mut web, "far").await;
    assert_prompt(&mut api, 200).await;
}

#[tokio::test]
async fn a_refusing_node_is_watched_without_calls_for_as_long_as_the_proxy_lives() {
    let (mut a, mut b) = (Node::new("a").await, Node::new("a").await);
    let (near, far) = (App::http("near").await, App::http("far").await);
    let (here, there) = (a.run("web", near.address).await, b.run("web", far.address).await);
    let tunnel = there.tunnel.unwrap();
    a.sockets.faults.lock().insert(tunnel, DialFault::Refused(tunnel));
    a.route("web", &[&there, &here]).await;
    let mut web = sidecar(&mut a, "web").await;
    assert_eq!(web.spread(4).await, "near=4");
    let mut failed = a.sockets.failed.subscribe();
    soon(failed.wait_for(|count| *count >= 4)).await.unwrap();

    // Anything still scouting would keep the node's sockets.
    let sockets = Arc::downgrade(&a.sockets);
    drop((a, web));
    soon(async { while failed.changed().await.is_ok() {} }).await;
    assert_eq!(sockets.strong_count(), 0);
}

#[tokio::test]
async fn a_node_that_cannot_dial_ejects_nothing() {
    let (one, two) = (App::http("one").await, App::http("two").await);
    for (remote, at_tunnel) in [(false, false), (true, false), (true, true)] {
        let (mut a, mut b) = (Node::new("a").await, Node::new("a").await);
        let first = if remote { &mut b } else { &mut a }.run("web", one.address).await;
        let second = a.run("web", two.address).await;
        a.route("web", &[&first, &second]).await;
        let mut web = sidecar(&mut a, "web").await;
        let faults = &if remote && !at_tunnel { &b } else { &a }.sockets.faults;
        let address = if at_tunnel { first.tunnel.unwrap() } else { one.address };
        faults.lock().insert(address, DialFault::Local("too many open files".into()));
        assert_eq!(web.spread(4).await, "two=4");
        faults.lock().clear();
        assert_eq!(web.spread(4).await, "one=2 two=2");
    }
}

#[tokio::test]
async fn a_probe_that_cannot_dial_is_no_transport_fault_and_unsays_none() {
    let (mut a, mut b, app) = (Node::new("a").await, Node::new("b").await, App::echo().await);
    let there = b.run("web", app.address).await;
    let (tunnel, local) = (there.tunnel.unwrap(), DialFault::Local("too many open files".into()));
    a.sockets.faults.lock().insert(tunnel, local.clone());
    a.route("web", &[&there]).await;
    a.gateway(Protocol::Tcp).await;
    assert_eq!(a.fault("too many").await.fault, Some(PathFault::App(local.clone())));

    a.sockets.faults.lock().insert(tunnel, DialFault::Refused(tunnel));
    let unreachable = a.fault("unreachable").await;
    a.sockets.faults.lock().insert(tunnel, local);
    let (before, mut failed) = (*a.sockets.failed.borrow(), a.sockets.failed.subscribe());
    soon(failed.wait_for(|count| *count >= before + 8)).await.unwrap();
    assert_eq!(a.verdicts(|_| true).await, [unreachable]);
}
