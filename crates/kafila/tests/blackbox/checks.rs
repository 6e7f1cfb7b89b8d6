//! Checks tell the truth, and need no hole in the mesh to do it.

use std::{
    net::{IpAddr, TcpStream},
    time::Duration,
};

use axum::body::Body;
use http::Request;
use prost::Message;
use tonic_health::pb::{
    HealthCheckRequest, HealthCheckResponse, health_check_response::ServingStatus,
};

use crate::{
    app::{GRPC_HEALTH, identify},
    harness::{
        Agent, Host, assert_mentions, eventually,
        http::{Connection, Reply, get, loopback},
        set_flag, tests, until,
    },
};

tests![
    an_exposed_grpc_check_follows_the_app_and_opens_no_port,
    an_exposed_http2_path_serves_that_path_and_nothing_else,
    a_check_that_keeps_failing_restarts_its_task,
];

fn listening_ports() -> Vec<String> {
    let script = r#"cat /proc/net/tcp* | awk '$4 == "0A" { print $2 }' | sort"#;
    Host::local().run(script).lines().map(String::from).collect()
}

fn assert_closed_to_the_host(agent: &Agent, job: &str) {
    let allocation = &agent.running(job, "vault")[0];
    let ip: IpAddr = allocation["NetworkStatus"]["Address"].as_str().unwrap().parse().unwrap();
    let direct = TcpStream::connect_timeout(&(ip, 9000).into(), Duration::from_secs(1));
    assert!(direct.is_err(), "the app can be reached round the mesh");
}

fn an_exposed_grpc_check_follows_the_app_and_opens_no_port() {
    let agent = Agent::alone();
    let before = listening_ports();
    agent.run("grpc-check", &[]);
    assert_eq!(agent.passing("vault"), 1);
    assert_closed_to_the_host(&agent, "grpc-check");
    assert_eq!(listening_ports(), before);

    set_flag("Vault-sick", true);
    until("the check to fail", || agent.passing("vault") == 0);
    assert_mentions(&agent.check_output("vault"), &["NOT_SERVING"]);
    set_flag("Vault-sick", false);
    until("the check to pass", || agent.passing("vault") == 1);
}

fn call_grpc(port: u16, path: &str) -> Reply {
    let message = HealthCheckRequest { service: "Vault".into() }.encode_to_vec();
    let frame = [&[0], &(message.len() as u32).to_be_bytes()[..], &message].concat();
    let request = Request::post(format!("http://vault{path}"))
        .header("content-type", "application/grpc")
        .header("te", "trailers");
    let mut connection = Connection::open_http2(loopback(port)).unwrap();
    connection.send(request.body(Body::from(frame)).unwrap()).unwrap()
}

fn an_exposed_http2_path_serves_that_path_and_nothing_else() {
    let agent = Agent::alone();
    agent.run("expose-path", &[]);
    assert_eq!(agent.passing("vault"), 1);
    assert_closed_to_the_host(&agent, "expose-path");
    let status = || {
        let reply = call_grpc(9100, GRPC_HEALTH);
        assert_eq!(reply.trailers["grpc-status"], "0", "{reply:?}");
        HealthCheckResponse::decode(&reply.body[5..]).unwrap().status()
    };
    assert_eq!(status(), ServingStatus::Serving);

    // The app itself would answer any of these with its identity.
    let beside =
        ["/x", "/../../secret", "%2f..%2f..%2fsecret"].map(|it| format!("{GRPC_HEALTH}{it}"));
    for path in beside.iter().map(String::as_str).chain(["/", "/secret"]) {
        let over_http1 = get(9100, path).ok();
        for reply in over_http1.into_iter().chain([call_grpc(9100, path)]) {
            assert!(!String::from_utf8_lossy(&reply.body).contains("pid"), "{path}: {reply:?}");
        }
    }

    set_flag("Vault-sick", true);
    assert_eq!(status(), ServingStatus::NotServing);
    until("the check to fail", || agent.passing("vault") == 0);
}

fn a_check_that_keeps_failing_restarts_its_task() {
    let agent = Agent::alone();
    agent.run("check-restart", &[]);
    let first = identify(9100).unwrap().pid;
    assert_eq!(agent.flaps("check-restart"), 0);

    set_flag("wedged", true);
    until("a restart", || agent.flaps("check-restart") > 0);
    set_flag("wedged", false);
    assert_ne!(eventually("the app", || identify(9100)).pid, first);
    until("the check to pass", || agent.passing("pump") == 1);

    let [allocation] = &agent.allocations("check-restart")[..] else { panic!("it was replaced") };
    let status = agent.cli(&["alloc", "status", allocation["ID"].as_str().unwrap()]);
    assert_mentions(&status.expect_code(0), &["turning", "HTTP 500"]);
}
