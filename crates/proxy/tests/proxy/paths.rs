//! Gateways' probes and their verdicts.

use std::time::Duration;

use kafila_model::{DialFault, PathFault, Protocol};
use tokio::time::{Instant, timeout};

use crate::{
    apps::{App, closed_port},
    cable::Cable,
    client::{Client, assert_echoes, connect},
    fixture::Node,
};

#[tokio::test]
async fn verdicts_follow_the_instance_near_or_far() {
    for remote in [false, true] {
        let (mut a, mut b) = (Node::new("a").await, Node::new("b").await);
        let (port, address) = closed_port();
        let endpoint = if remote { &mut b } else { &mut a }.run("web", address).await;
        a.route("web", &[&endpoint]).await;
        // Two listeners of one gateway are one path.
        a.gateway(Protocol::Http).await;
        a.gateway(Protocol::Tcp).await;
        let verdict = a.fault("nothing listens").await;
        assert_eq!(verdict.fault, Some(PathFault::App(DialFault::Refused(address))));
        assert_eq!(
            (verdict.node, verdict.instance),
            (endpoint.node, Some(endpoint.instance.clone()))
        );
        let _listener = port.listen(16).unwrap();
        a.good_paths(1).await;
        if remote { &mut b } else { &mut a }.set_accepting(&endpoint, false).await;
        a.fault("not taking traffic").await;
        a.route("web", &[]).await;
        assert!(a.proxy.paths().borrow().is_empty());
    }
}

#[tokio::test]
async fn a_good_path_is_left_alone() {
    let (mut a, mut b, app) = (Node::new("a").await, Node::new("b").await, App::echo().await);
    let (here, there) = (a.run("web", app.address).await, b.run("web", app.address).await);
    a.route("web", &[&here, &there]).await;
    a.gateway(Protocol::Http).await;
    a.good_paths(2).await;
    let mut paths = a.proxy.paths();
    a.apply().await;
    assert!(timeout(Duration::from_secs(3), paths.changed()).await.is_err());
    assert_eq!(app.accepted(), 2);
}

#[tokio::test]
async fn a_dead_path_leaves_the_rotation_and_returns_by_itself() {
    let (mut a, mut b) = (Node::new("a").await, Node::new("b").await);
    let (near, far) = (App::http("near").await, App::http("far").await);
    let (here, mut there) = (a.run("web", near.address).await, b.run("web", far.address).await);
    let cable = Cable::before(&mut there).await;
    a.route("web", &[&here, &there]).await;
    let mut client = Client::http1(a.gateway(Protocol::Http).await).await;
    a.good_paths(2).await;
    assert_eq!(client.spread(4).await, "far=2 near=2");

    cable.cut(true);
    let start = Instant::now();
    // One of these goes into the dead tunnel, and is sent again when that is noticed.
    for _ in 0..2 {
        assert_eq!(client.get("/").await.header("app"), "near");
    }
    assert_eq!(client.spread(4).await, "near=4");
    // Two and a half seconds, and as much again for a busy machine.
    assert!(start.elapsed() < Duration::from_secs(5), "{:?}", start.elapsed());
    assert_eq!(a.fault("unreachable").await.instance, Some(there.instance.clone()));
    assert_eq!(client.spread(4).await, "near=4");

    cable.cut(false);
    a.good_paths(2).await;
    assert_eq!(client.spread(4).await, "far=2 near=2");
}

#[tokio::test]
async fn a_brief_outage_ends_no_connection_and_delays_only_new_ones() {
    let (mut a, mut b, app) = (Node::new("a").await, Node::new("b").await, App::echo().await);
    let (here, mut there) = (a.run("web", app.address).await, b.run("web", app.address).await);
    let cable = Cable::before(&mut there).await;
    a.route("web", &[&there]).await;
    let address = a.gateway(Protocol::Tcp).await;
    let mut old = connect(address).await;
    assert_echoes(&mut old).await;
    a.route("web", &[&there, &here]).await;
    cable.cut(true);
    for _ in 0..2 {
        assert_echoes(&mut connect(address).await).await;
    }
    a.fault("unreachable").await;
    cable.cut(false);
    assert_echoes(&mut old).await;
}

#[tokio::test]
async fn an_unreachable_node_is_probed_once_it_is_empty() {
    let (mut a, mut b, app) = (Node::new("a").await, Node::new("b").await, App::echo().await);
    let mut there = b.run("web", app.address).await;
    let cable = Cable::before(&mut there).await;
    cable.cut(true);
    a.route("web", &[&there]).await;
    a.gateway(Protocol::Tcp).await;
    a.fault("unreachable").await;
    a.route("web", &[]).await;
    a.apply().await;
    let [verdict] = &a.verdicts(|_| true).await[..] else { panic!("not one verdict") };
    assert_eq!((verdict.node, &verdict.instance), (there.node, &None));
    assert!(matches!(verdict.fault, Some(PathFault::Transport(_))));
    cable.cut(false);
    a.good_paths(0).await;
}
