//! Benchmarks of how soon a cluster gets over a fault, for docs/figures.md.

use std::time::{Duration, Instant};

use rustix::process::Signal;

use super::{
    Zones, answering,
    failover::Cluster,
    plug,
    reach::{BLOCK, UNBLOCK},
    servers::leader_among,
};
use crate::harness::{Agent, tests, until};

tests![takeover, broken_path];

const ROUNDS: usize = 7;

fn report(what: &str, round: impl FnMut() -> Duration) {
    let mut times = Vec::from_iter(std::iter::repeat_with(round).take(ROUNDS));
    times.sort();
    println!("{what}: median {:.1?}, longest {:.1?}", times[ROUNDS / 2], times[ROUNDS - 1]);
}

fn takeover() {
    let mut cluster = Cluster::start();
    let mut measure = |what: &str, fault: fn(&mut Agent), cure: fn(&mut Agent)| {
        report(&format!("A new leader after {what}"), || {
            let (leader, others) = cluster.roles();
            let start = Instant::now();
            fault(&mut cluster.servers[leader]);
            let successor = leader_among(&cluster.servers, &others);
            let taken = start.elapsed();
            cure(&mut cluster.servers[leader]);
            leader_among(&cluster.servers, &[leader, successor]);
            until("every server to be listed", || {
                let members = |server: &Agent| server.nomad("/v1/agent/members")["Members"].take();
                cluster.servers.iter().all(|server| members(server)[2].is_object())
            });
            taken
        });
    };
    measure("a kill", |it| it.process.kill(), Agent::restart);
    measure("a pause", |it| it.process.signal(Signal::STOP), |it| it.process.signal(Signal::CONT));
    measure("a partition", |it| plug(&it.file.host, false), |it| plug(&it.file.host, true));
}

fn broken_path() {
    let zones = Zones::start("bc");
    zones.server.run("spread", &[]);
    let broken = || zones.server.cli(&["why", "web"]).stdout.contains("does not reach");
    report("A broken path out of rotation, and named by `why`", || {
        zones.host('c').run(BLOCK);
        let start = Instant::now();
        until("the hop to be named", broken);
        let taken = start.elapsed();
        zones.host('c').run(UNBLOCK);
        until("it to mend", || !broken() && answering(zones.gateway(), "/").len() == 6);
        taken
    });
}
