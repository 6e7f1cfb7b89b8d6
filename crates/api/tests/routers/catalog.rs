use std::time::Duration;

use serde_json::{Value, json};

use crate::cluster::{Cluster, job, text};

fn critical(checks: &Value) -> Vec<&str> {
    let checks = checks.as_array().into_iter().flatten();
    checks.filter(|it| it["Status"] == "critical").map(|it| text(&it["Output"])).collect()
}

#[tokio::test]
async fn health_follows_checks_and_tasks() {
    let cluster = Cluster::start().await;
    let id = cluster.run(job("web")).await;
    let consul = &cluster.consul;
    let cases = [
        (true, 200, vec![]),
        (true, 503, vec!["HTTP 503"]),
        (false, 200, vec!["its tasks are starting, restarting or stopping"]),
    ];
    for (serving, status, failures) in cases {
        cluster.report(id, serving, status).await;
        assert_eq!(
            critical(&consul.get("/v1/health/service/web").await.json()[0]["Checks"]),
            failures
        );
        assert_eq!(critical(&consul.get("/v1/health/checks/web").await.json()), failures);
        let passing = consul.get("/v1/health/service/web?passing").await.json();
        assert_eq!(passing[0].is_object(), failures.is_empty());
    }
}

#[tokio::test]
async fn an_instance_on_a_silent_node_is_critical() {
    let mut cluster = Cluster::with_grace(Duration::ZERO).await;
    let mut job = job("web");
    job["TaskGroups"][0]["Disconnect"] =
        json!({ "LostAfter": 3_600_000_000_000_u64, "Replace": false });
    let id = cluster.run(job).await;
    cluster.report(id, true, 200).await;
    cluster.silence_node();
    let checks = cluster.consul.until("/v1/health/checks/web", |it| !critical(it).is_empty()).await;
    assert_eq!(critical(&checks), ["its node worker has stopped answering"]);
    assert_eq!(cluster.consul.get("/v1/health/service/web?passing=1").await.json(), json!([]));
    let allocation = cluster.nomad.get(&format!("/v1/allocation/{id}")).await.json();
    assert_eq!(allocation["ClientStatus"], "unknown");
}

#[tokio::test]
async fn every_view_of_an_instance_agrees() {
    let cluster = Cluster::start().await;
    let id = cluster.run(job("site")).await;
    cluster.report(id, true, 200).await;
    let allocation = cluster.nomad.get(&format!("/v1/allocation/{id}")).await.json();
    assert_eq!(allocation["NetworkStatus"]["Address"], "172.26.64.2");
    let port = &allocation["AllocatedResources"]["Shared"]["Ports"][0]["Value"];
    let views = [
        (&cluster.consul, "/v1/catalog/service/web?tag=a&tag=B&dc=dc1", "/0/ServicePort"),
        (&cluster.consul, "/v1/health/service/web?tag=b", "/0/Service/Port"),
        (&cluster.nomad, "/v1/service/web", "/0/Port"),
        (&cluster.nomad, "/v1/kafila/services?name=web", "/0/port"),
        (&cluster.nomad, "/v1/kafila/why/web", "/instances/0/port"),
        (&cluster.nomad, "/v1/kafila/why/site", "/instances/0/port"),
    ];
    for (client, path, pointer) in views {
        assert_eq!(client.get(path).await.json().pointer(pointer), Some(port), "{path}");
    }
    assert_eq!(cluster.consul.get("/v1/health/service/web?tag=a&tag=c").await.json(), json!([]));
    cluster.nomad.get("/v1/kafila/why/other").await.assert_refused(404, "not found");
}
