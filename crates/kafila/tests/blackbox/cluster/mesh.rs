//! Calls between nodes.

use std::{collections::BTreeSet, net::SocketAddr, time::Instant};

use rustix::process::Signal;
use serde_json::Value;

use super::{Zones, answering, ask};
use crate::harness::{Load, Process, eventually, scratch, set_flag, tests, until};

tests![
    nothing_crosses_the_wire_in_plaintext needs "tcpdump",
    a_node_that_is_not_the_one_addressed_gets_no_request,
    a_sidecar_prefers_its_zone_and_fails_over,
    certificates_rotate_under_load,
];

const MARKER: &str = "/a-path-that-must-not-be-seen";

fn nothing_crosses_the_wire_in_plaintext() {
    let mut zones = Zones::start("");
    let file = scratch("capture");
    let mut tcpdump = zones.host('a').command("tcpdump");
    tcpdump.args(["-n", "-U", "--immediate-mode", "-Z", "root", "-i", "eth0", "-w"]).arg(&file);
    let capture = Process::spawn("tcpdump", &mut tcpdump);
    capture.wait_to_say("listening on");

    zones.add('b');
    until("the node", || super::ready_nodes(&zones.server) == 2);
    zones.server.run("spread", &["-var", "zones=b", "-var", "count=1"]);
    let from_the_gateways_host = || ask(crate::harness::http::loopback(8080), MARKER);
    assert_eq!(zones.host('a').enter(from_the_gateways_host).unwrap().name, "node-b");
    // A request from outside is in plaintext, which shows that the capture would have seen one.
    ask(zones.gateway(), "/the-control").unwrap();
    let captured = || String::from_utf8_lossy(&std::fs::read(&file).unwrap()).into_owned();
    until("the control to be captured", || captured().contains("/the-control"));
    capture.signal(Signal::TERM);
    capture.wait();

    let captured = captured();
    let hidden = [MARKER, "every-agent-of-a-test", "BEGIN CERTIFICATE", "RawExec", "Statuses"];
    assert_eq!(hidden.iter().find(|secret| captured.contains(**secret)), None);
    assert_eq!(captured.matches("/the-control").count(), 1, "it crossed again, to the node");
}

fn a_node_that_is_not_the_one_addressed_gets_no_request() {
    let zones = Zones::start("bc");
    zones.server.run("spread", &["-var", "zones=b", "-var", "count=1"]);
    // Node c has a good certificate of this cluster, though not that of "web".
    let (b, c) = (zones.host('b').address, zones.host('c').address);
    zones.host('a').run(&format!(
        "nft 'table ip detour {{
            chain output {{ type nat hook output priority -110; ip daddr {b} tcp dport 4648 dnat to {c}; }}
            chain input {{ type filter hook input priority 0; ip saddr {b} tcp sport 4648 ct status ! dnat drop; }}
        }}'"
    ));
    let why = || zones.server.cli(&["why", "web"]).stdout;
    eventually("the wrong identity to be named", || {
        Some(why()).filter(|why| why.contains("identity")).ok_or_else(why)
    });
    assert!(ask(zones.gateway(), "/").is_err());
    zones.host('a').run("nft delete table ip detour");
    eventually("the right node to answer", || ask(zones.gateway(), "/"));
}

fn a_sidecar_prefers_its_zone_and_fails_over() {
    let zones = Zones::start("b");
    zones.server.run("spread", &["-var", "count=2"]);
    zones.server.run("caller", &[]);
    let caller = SocketAddr::from((zones.host('b').address, 9100));
    let nodes = || Vec::from_iter(answering(caller, "/call").into_iter().map(|(node, _)| node));
    eventually("the caller", || ask(caller, "/call"));
    assert_eq!(nodes(), ["node-b"]);

    set_flag("b-sick", true);
    until("calls to go to the other zone", || nodes() == ["node-a"]);
    set_flag("b-sick", false);
    until("calls to come back", || nodes() == ["node-b"]);
}

fn certificates_rotate_under_load() {
    let zones = Zones::start_with("b", |file| file.set("server.certificate_lifetime", "15s"));
    zones.server.run("spread", &["-var", "zones=b", "-var", "count=1"]);
    let load = Load::start(zones.gateway(), "/");
    let (start, mut seen) = (Instant::now(), BTreeSet::new());
    until("the first certificates to be replaced, and to expire", || {
        let saved = std::fs::read(scratch("node-b/node/credentials.json")).unwrap();
        seen.insert(serde_json::from_slice::<Value>(&saved).unwrap().to_string());
        seen.len() > 2 && start.elapsed().as_secs() > 16
    });
    load.assert_none_lost();

    // Open tunnels would hide an expired certificate, so they are cut.
    zones.host('b').run(
        "nft 'table ip cut { chain input {
            type filter hook input priority 0; tcp dport 4648 reject with tcp reset
        }; }'",
    );
    until("the tunnels to be cut", || ask(zones.gateway(), "/").is_err());
    zones.host('b').run("nft delete table ip cut");
    eventually("a new tunnel", || ask(zones.gateway(), "/"));
}
