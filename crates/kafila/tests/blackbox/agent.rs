//! The agent: its file, its APIs' guard, and its death.

use std::collections::BTreeSet;

use axum::body::Body;
use http::Request;
use rustix::process::Signal;

use crate::{
    app::{Identity, identify},
    harness::{
        Agent, AgentFile, Host, Lan, Load, assert_mentions, eventually,
        http::{Connection, dial, get, get_with, loopback},
        tests, until,
    },
};

tests![
    tasks_and_traffic_outlive_it,
    a_job_is_durable_once_it_is_acknowledged,
    requests_that_a_web_page_could_forge_are_refused,
    a_key_with_no_meaning_here_gets_one_warning,
];

fn pids() -> BTreeSet<u32> {
    let pid = |path| get(8080, path).unwrap().json::<Identity>().unwrap().pid;
    ["/", "/", "/call"].repeat(20).into_iter().map(pid).collect()
}

fn tasks_and_traffic_outlive_it() {
    let mut agent = Agent::alone();
    agent.run("chain", &[]);
    let before = pids();
    assert_eq!(before.len(), 4);
    let load = Load::start(loopback(8080), "/call");
    for signal in [Signal::KILL, Signal::KILL, Signal::TERM] {
        agent.process.signal(signal);
        until("the agent to be gone", || get(4646, "/v1/nodes").is_err());
        load.wait_for_more();
        agent.restart();
        until("the checks to pass", || agent.passing("front") == 2 && agent.passing("back") == 2);
        load.wait_for_more();
    }
    load.assert_none_lost();
    assert_eq!(pids(), before);
    assert_eq!((agent.allocations("chain").len(), agent.flaps("chain")), (5, 0));

    // It is in charge of what it found running.
    agent.cli(&["job", "stop", "chain"]).expect_code(0);
    until("the tasks to end", || {
        before.iter().all(|pid| std::fs::metadata(format!("/proc/{pid}")).is_err())
    });
    until("the gateway to close", || dial(loopback(8080)).is_err());
}

fn a_job_is_durable_once_it_is_acknowledged() {
    let mut agent = Agent::alone();
    agent.run("plain", &["-detach"]);
    agent.restart();
    assert_eq!(agent.nomad("/v1/job/plain")["Version"], 0);
    eventually("the task", || identify(9100));
    until("its check to pass", || agent.passing("plain") == 1);
    assert_eq!(agent.allocations("plain").len(), 1);
}

fn requests_that_a_web_page_could_forge_are_refused() {
    let host = Lan::create().add_host("a");
    let agent = Agent::start(AgentFile::new(&host));
    agent.run("plain", &[]);
    for (port, path) in [(4646, "/v1/jobs"), (8500, "/v1/catalog/services")] {
        assert!(dial((host.address, port).into()).is_err(), "port {port} is open to the network");
        let status = |header| host.enter(|| get_with(port, path, &[header]).unwrap().status);
        let (own, rebound) = (format!("localhost:{port}"), format!("localhost.evil.test:{port}"));
        assert_eq!(status(("host", &own)), 200);
        let origins =
            ["http://evil.test", "null", "http://127.0.0.1:8080"].map(|it| ("origin", it));
        for forged in origins.into_iter().chain([("host", "evil.test"), ("host", &rebound)]) {
            assert_eq!(status(forged), 403, "{forged:?} on port {port}");
        }
    }
    let stop = Request::delete("/v1/job/plain").header("origin", "http://evil.test");
    let send = || Connection::open(loopback(4646))?.send(stop.body(Body::empty())?);
    assert_eq!(host.enter(send).unwrap().status, 403);
    assert_eq!(agent.nomad("/v1/job/plain")["Stop"], false);
}

fn a_key_with_no_meaning_here_gets_one_warning() {
    let file = AgentFile::new(&Host::local()).set("client.cni_path", "/opt/cni/bin");
    let said = Agent::start(file.clone()).process.output();
    assert_mentions(&said, &["cni_path", "local.hcl"]);
    assert_eq!(said.matches("warning").count(), 1, "{said}");

    let second =
        Agent::spawn(file.set("ports.http", 4747).set("ports.consul", 8501).set("ports.rpc", 4748));
    assert_mentions(&second.process.wait().expect_code(1), &["another agent"]);
}
