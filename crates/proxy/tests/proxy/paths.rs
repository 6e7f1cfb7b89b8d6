//! Gateways' probes and their verdicts.

use std::time::Duration;

use kafila_model::{DialFault, NodeId, PathFault, PathVerdict, Protocol};
use kafila_routes::{Endpoint, Gateway, Role};
use tokio::time::{Instant, timeout};

use crate::{
    apps::{App, closed_port},
    cable::Cable,
    client::{Client, assert_echoes, connect},
    fixture::{Node, gateway, listen, soon},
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
        assert_eq!(Vec::from_iter(a.proxy.paths().borrow().values()), [&[]]);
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
async fn every_gateway_probes_the_listed_nodes_for_as_long_as_they_are_listed() {
    let (mut a, mut b, app) = (Node::new("a").await, Node::new("b").await, App::echo().await);
    let mut there = b.run("web", app.address).await;
    let cable = Cable::before(&mut there).await;
    a.table.probes.insert(there.node, cable.entrance.address);
    a.gateway(Protocol::Tcp).await;
    a.open(Role::Ingress(Gateway { id: "other".into(), ..gateway(Protocol::Tcp, &[]) })).await;
    a.good_paths(2).await;
    cable.cut(true);
    let verdicts = a.verdicts(|all| all.iter().all(is_unreachable)).await;
    let paths =
        Vec::from_iter(verdicts.iter().map(|v| (&*v.gateway, v.node, v.instance.is_none())));
    assert_eq!(paths, [("edge", there.node, true), ("other", there.node, true)]);
    cable.cut(false);
    a.good_paths(2).await;
    a.table.probes.clear();
    a.apply().await;
    assert_eq!(a.verdicts(|_| true).await, []);
    assert_eq!(app.accepted(), 0);
}

#[tokio::test]
async fn a_node_stays_unreachable_when_its_last_instance_leaves() {
    for listed_at_once in [false, true] {
        let (mut a, mut b) = (Node::new("a").await, Node::new("b").await);
        let (_held, dead) = closed_port();
        let there = Endpoint { tunnel: Some(dead), ..b.run("web", dead).await };
        a.route("web", &[&there]).await;
        a.gateway(Protocol::Tcp).await;
        a.fault("unreachable").await;
        for listed in [listed_at_once, listed_at_once, true] {
            a.table.probes.extend(listed.then_some((there.node, dead)));
            a.route("web", &[]).await;
            let [verdict] = &a.verdicts(|_| true).await[..] else { panic!("not one verdict") };
            assert!(is_unreachable(verdict) && verdict.instance.is_none(), "{verdict:?}");
        }
        // As when the node is removed from the cluster.
        a.table.probes.clear();
        a.apply().await;
        assert_eq!(a.verdicts(|_| true).await, []);
    }
}

#[tokio::test]
async fn a_gateway_says_nothing_until_its_first_round_has_ended() {
    let (mut a, app) = (Node::new("a").await, App::echo().await);
    let (_unanswered, silent) = listen().await;
    a.serve(app.address).await;
    a.table.probes.insert(NodeId::random(), silent);
    a.gateway(Protocol::Tcp).await;
    let mut paths = a.proxy.paths();
    let first = soon(paths.wait_for(|all| !all.is_empty())).await.unwrap().clone();
    assert_eq!(first.values().flatten().count(), 2, "{first:?}");
}

#[tokio::test]
async fn a_lost_node_stays_lost_while_its_gateway_is_updated_in_place() {
    let (mut a, (_held, dead)) = (Node::new("a").await, closed_port());
    a.table.probes.insert(NodeId::random(), dead);
    a.gateway(Protocol::Tcp).await;
    a.fault("unreachable").await;
    let edge = || gateway(Protocol::Tcp, &[("*", "web")]);
    for updated in [
        Gateway { zones: Some(["b".into()].into()), ..edge() },
        Gateway { id: "renamed".into(), ..edge() },
    ] {
        a.listeners()[0].role = Role::Ingress(updated.clone());
        a.apply().await;
        let [verdict] = &a.verdicts(|_| true).await[..] else { panic!("not one verdict") };
        assert!(is_unreachable(verdict) && verdict.gateway == updated.id, "{verdict:?}");
    }
}

#[tokio::test]
async fn a_knock_that_waits_for_a_certificate_clears_no_node() {
    let (mut a, (_held, dead)) = (Node::uncertified("a").await, closed_port());
    a.table.probes.insert(NodeId::random(), dead);
    a.gateway(Protocol::Tcp).await;
    tokio::task::yield_now().await;
    a.certify();
    assert!(is_unreachable(&a.verdicts(|all| !all.is_empty()).await[0]));
}

fn is_unreachable(verdict: &PathVerdict) -> bool {
    matches!(verdict.fault, Some(PathFault::Transport(_)))
}
