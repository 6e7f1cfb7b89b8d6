use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::cluster::{Cluster, job};

#[tokio::test]
async fn a_query_sleeps_through_changes_to_other_things() {
    let cluster = Cluster::start().await;
    let before = cluster.nomad.get("/v1/nodes").await;
    assert_eq!(before.headers["x-nomad-knownleader"], "true");
    assert_eq!(before.headers["x-nomad-lastcontact"], "0");

    let (began, path) = (Instant::now(), format!("/v1/nodes?index={}&wait=500ms", before.index()));
    let watch = async { (cluster.nomad.get(&path).await, began.elapsed()) };
    let ((after, waited), _) = tokio::join!(watch, cluster.run(job("other")));
    assert!(waited >= Duration::from_millis(500), "returned after {waited:?}");
    assert_eq!(after.index(), before.index());
    assert_eq!(cluster.nomad.get("/v1/nodes").await.index(), before.index());
}

#[tokio::test]
async fn a_deletion_wakes_a_query_with_a_greater_index() {
    let cluster = Cluster::start().await;
    let id = cluster.run(job("web")).await;
    cluster.report(id, true, 200).await;
    let before = cluster.consul.get("/v1/catalog/services").await;
    assert_eq!(before.json(), json!({ "web": ["a", "b"] }));

    let path = format!("/v1/catalog/services?index={}", before.index());
    let purge = cluster.nomad.send("DELETE", "/v1/job/web?purge=true", Value::Null);
    let (after, _) = tokio::join!(cluster.consul.get(&path), purge);
    assert_eq!(after.json(), json!({}));
    assert!(after.index() > before.index());
}

#[tokio::test]
async fn a_query_can_wait_for_something_to_exist() {
    let cluster = Cluster::start().await;
    let missing = cluster.nomad.get("/v1/job/web").await;
    missing.assert_refused(404, "job not found");
    let path = format!("/v1/job/web?index={}", missing.index());
    let (found, _) = tokio::join!(cluster.nomad.get(&path), cluster.run(job("web")));
    assert_eq!(found.json()["ID"], "web");
}
