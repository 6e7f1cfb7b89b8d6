//! A service is never left where its gateway cannot reach it.

use super::{Zones, answering, ask, placed, web_zones};
use crate::harness::{Load, assert_mentions, job_file, tests, throughout, until};

tests![
    a_service_stays_within_its_gateways_zones,
    a_blocked_path_moves_traffic_and_then_instances_and_restarts_nothing,
];

/// The node still hears its server, and nothing else.
pub const BLOCK: &str = "nft 'table ip firewall { chain input {
    type filter hook prerouting priority raw; iifname eth0 tcp sport != 4647 drop
}; }'";
pub const UNBLOCK: &str = "nft delete table ip firewall";

fn a_service_stays_within_its_gateways_zones() {
    let zones = Zones::start("bc");
    let (server, served) = (&zones.server, r#"served=["a","b"]"#);
    server.run("spread", &["-var", served]);
    assert_eq!(web_zones(server), "aaabbb");
    assert_eq!(answering(zones.gateway(), "/").len(), 6);

    let names_the_cause = |output: String| {
        let line = output.lines().find(|line| line.contains("serves only")).expect(&output);
        assert_mentions(line, &["gateway \"edge\"", "[a, b]", "with room are [c]"]);
    };
    let nowhere = ["-var", served, "-var", "zones=c", &job_file("spread")];
    names_the_cause(server.cli(&[&["job", "plan"], &nowhere[..]].concat()).stdout);
    names_the_cause(server.cli(&[&["job", "run"], &nowhere[..]].concat()).expect_code(2));
    assert_eq!(web_zones(server), "aaabbb");

    let load = Load::start(zones.gateway(), "/");
    server.run("spread", &["-var", r#"served=["a","c"]"#]);
    until("the instances to follow the gateway", || web_zones(server) == "aaaccc");
    load.assert_none_lost();
    assert_eq!(server.flaps("spread"), 0);
}

fn a_blocked_path_moves_traffic_and_then_instances_and_restarts_nothing() {
    let zones = Zones::start("bc");
    let server = &zones.server;
    server.run("spread", &[]);
    assert_eq!(web_zones(server), "aabbcc");
    assert_eq!(answering(zones.gateway(), "/").len(), 6);
    let before = placed(server, "spread", "web");

    zones.host('c').run(BLOCK);
    let why = || server.cli(&["why", "web"]).stdout;
    until("the broken hop to be named", || why().contains("does not reach"));
    assert_mentions(&why(), &["gateway \"edge\"", "node-c", "unreachable", "since"]);
    let load = Load::start(zones.gateway(), "/");
    throughout(5, "a short cut moves nothing", || placed(server, "spread", "web") == before);
    until("the instances to leave", || web_zones(server) == "aaabbb");
    until("all six to pass", || server.passing("web") == 6);

    // The empty node is avoided for as long as probes of it fail.
    server.run("spread", &["-var", "count=7"]);
    assert!(!web_zones(server).contains('c'));
    zones.host('c').run(UNBLOCK);
    let only_c = ["job", "plan", "-var", "zones=c", &job_file("spread")];
    until("a probe to succeed", || !server.cli(&only_c).stdout.contains("does not reach"));
    server.run("spread", &["-var", "count=8"]);
    until("the node to serve again", || ask(zones.gateway(), "/").unwrap().name == "node-c");
    load.assert_none_lost();
    assert_eq!(server.flaps("spread"), 0);
}
