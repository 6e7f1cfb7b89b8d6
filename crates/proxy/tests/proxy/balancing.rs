//! Which instance gets a call, and what is tried again.

use kafila_model::Protocol;
use kafila_routes::{Gateway, Role};

use crate::{
    apps::{App, closed_port},
    client::{Client, assert_echoes, connect},
    fixture::{Node, gateway},
};

#[tokio::test]
async fn sidecars_prefer_their_zone_and_gateways_use_those_they_serve() {
    let (mut a, mut b) = (Node::new("a").await, Node::new("b").await);
    let (near, far) = (App::http("near").await, App::http("far").await);
    let (here, there) = (a.run("web", near.address).await, b.run("web", far.address).await);
    a.route("web", &[&here, &there]).await;
    let only_b = Gateway {
        id: "b".into(),
        zones: Some(["b".into()].into()),
        ..gateway(Protocol::Http, &[("*", "web")])
    };
    let mut only_b = Client::http1(a.open(Role::Ingress(only_b)).await).await;
    let mut every_zone = Client::http1(a.gateway(Protocol::Http).await).await;
    let mut sidecar = Client::http1(a.upstream(Some(Protocol::Http)).await).await;
    a.good_paths(4).await;
    assert_eq!(every_zone.spread(10).await, "far=5 near=5");
    assert_eq!(only_b.spread(10).await, "far=10");
    assert_eq!(sidecar.spread(10).await, "near=10");
    a.set_accepting(&here, false).await;
    assert_eq!(sidecar.spread(10).await, "far=10");
    a.set_accepting(&here, true).await;
    assert_eq!(sidecar.spread(10).await, "near=10");

    // A gateway leaves its zones only while nothing inside them can take a call.
    let (_held, dead) = closed_port();
    let dead_there = b.run("web", dead).await;
    a.route("web", &[&here, &dead_there]).await;
    assert_eq!(only_b.spread(10).await, "near=10");
    a.route("web", &[&here]).await;
    assert_eq!(only_b.spread(10).await, "near=10");
    a.route("web", &[&here, &there]).await;
    assert_eq!(only_b.spread(10).await, "far=10");
}

#[tokio::test]
async fn a_failed_connect_is_tried_elsewhere() {
    let (mut a, mut b) = (Node::new("a").await, Node::new("a").await);
    let (app, echo, (_held, dead)) = (App::http("good").await, App::echo().await, closed_port());
    let (dead_here, dead_there) = (a.run("web", dead).await, b.run("web", dead).await);
    let mut unknown = dead_there.clone();
    unknown.instance.service = "not in its node's table".into();
    let good = a.run("web", app.address).await;
    a.route("web", &[&dead_here, &unknown, &dead_there, &good]).await;
    let mut client = Client::http1(a.upstream(Some(Protocol::Http)).await).await;
    assert_eq!(client.spread(8).await, "good=8");

    let good = a.run("web", echo.address).await;
    a.route("web", &[]).await;
    a.route("web", &[&dead_here, &unknown, &dead_there, &good]).await;
    let address = a.upstream(None).await;
    for _ in 0..8 {
        assert_echoes(&mut connect(address).await).await;
    }
}

#[tokio::test]
async fn only_a_harmless_request_is_sent_twice_and_a_failing_instance_is_ejected() {
    let (rude, good) = (App::rude().await, App::http("good").await);
    let mut node = Node::new("a").await;
    let (first, second) =
        (node.run("web", rude.address).await, node.run("web", good.address).await);
    node.route("web", &[&first, &second]).await;
    let mut client = Client::http1(node.upstream(Some(Protocol::Http)).await).await;
    assert_eq!((client.post().await.status, good.accepted()), (502, 0));
    for _ in 0..10 {
        assert_eq!(client.get("/").await.status, 200);
    }
    assert!((3..=4).contains(&rude.accepted()), "it was tried {} times", rude.accepted());

    // The last instance is tried however often it fails.
    node.route("web", &[&first]).await;
    let before = rude.accepted();
    assert_eq!((client.get("/").await.status, rude.accepted()), (502, before + 1));
}

#[tokio::test]
async fn a_new_instance_at_an_old_address_gets_new_connections() {
    let app = App::http("web").await;
    let mut node = Node::new("a").await;
    let mut client = Client::http1(node.upstream(Some(Protocol::Http2)).await).await;
    for generation in 1..=2 {
        node.serve(app.address).await;
        client.spread(3).await;
        assert_eq!(app.accepted(), generation);
    }
}
