//! Servers that share etcd, each with a member on its own host.

use serde_json::json;

use crate::harness::{Agent, AgentFile, Host, Process, eventually, scratch};

pub struct Etcd {
    hosts: Vec<Host>,
    members: Vec<Process>,
}

impl Etcd {
    pub fn start(hosts: &[Host]) -> Self {
        let mut etcd = Self { hosts: hosts.to_vec(), members: Vec::new() };
        etcd.resume();
        etcd
    }

    pub fn stop(&mut self) {
        self.members.drain(..).for_each(|mut member| member.kill());
    }

    pub fn resume(&mut self) {
        let peer = |host: &Host| format!("http://{}:2380", host.address);
        let all: Vec<_> = self.hosts.iter().map(|it| format!("{}={}", it.name, peer(it))).collect();
        for host in &self.hosts {
            let mut command = host.command("etcd");
            command.arg("--data-dir").arg(scratch(&format!("etcd-{}", host.name)));
            command.args(["--name", &host.name, "--initial-cluster", &all.join(",")]);
            command.args(["--listen-peer-urls", &peer(host)]);
            command.args(["--initial-advertise-peer-urls", &peer(host)]);
            command.args(["--listen-client-urls", &endpoint(host)]);
            command.args(["--advertise-client-urls", &endpoint(host)]);
            command.args(["--pre-vote", "--logger=zap", "--log-level=error"]);
            self.members.push(Process::spawn("etcd", &mut command));
        }
    }

    /// Makes a server's file use this etcd, and a key file in the scratch directory.
    pub fn serve(&self, file: AgentFile, key_file: &str) -> AgentFile {
        let endpoints: Vec<_> = self.hosts.iter().map(endpoint).collect();
        file.set("store.etcd", endpoints).set("server.key_file", json!(scratch(key_file)))
    }
}

fn endpoint(host: &Host) -> String {
    format!("http://{}:2379", host.address)
}

/// Which server leads, as the first of `asked` sees it, once that is one of them.
#[track_caller]
pub fn leader_among(servers: &[Agent], asked: &[usize]) -> usize {
    eventually("a leader", || {
        let leader = servers[asked[0]].try_get(4646, "/v1/status/leader")?;
        let leads = |it: &&usize| leader == format!("{}:4647", servers[**it].file.host.address);
        asked.iter().find(leads).copied().ok_or_else(|| anyhow::anyhow!("it is {leader}"))
    })
}
