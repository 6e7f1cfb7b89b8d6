//! Hosts made of network namespaces.

use std::{
    ffi::OsStr,
    fs::File,
    net::Ipv4Addr,
    os::fd::AsFd,
    path::{Path, PathBuf},
    process::Command,
};

use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

use super::scratch;

#[derive(Clone)]
pub struct Host {
    pub name: String,
    pub address: Ipv4Addr,
    pub interface: &'static str,
    network: PathBuf,
}

impl Host {
    /// The network that the test itself is in, as a machine with loopback only.
    pub fn local() -> Self {
        let network = "/proc/1/ns/net".into();
        Self { name: "local".into(), address: Ipv4Addr::LOCALHOST, interface: "lo", network }
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new("nsenter");
        command.arg(format!("--net={}", self.network.display())).arg(program);
        command
    }

    /// Runs a shell script that must succeed, and returns what it printed.
    #[track_caller]
    pub fn run(&self, script: &str) -> String {
        let output = self.command("sh").args(["-ec", script]).output().unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// Sockets that `work` opens, and threads that it starts, are on this host for good.
    pub fn enter<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        inside(&self.network, work)
    }
}

/// As [`Host::enter`], for the network of a task.
pub fn inside_network_of<T: Send>(pid: u32, work: impl FnOnce() -> T + Send) -> T {
    inside(Path::new(&format!("/proc/{pid}/ns/net")), work)
}

fn inside<T: Send>(network: &Path, work: impl FnOnce() -> T + Send) -> T {
    let network = File::open(network).unwrap();
    let entered = || {
        move_into_link_name_space(network.as_fd(), Some(LinkNameSpaceType::Network)).unwrap();
        work()
    };
    std::thread::scope(|scope| scope.spawn(entered).join().unwrap())
}

/// A switch. The test is on it as 10.99.0.1, and its hosts follow from 10.99.0.2.
pub struct Lan {
    hosts: u8,
}

impl Lan {
    pub fn create() -> Self {
        Host::local().run("ip link add lan up type bridge; ip address add 10.99.0.1/24 dev lan");
        Self { hosts: 1 }
    }

    /// Its cable is `eth0` at its own end, and `to-<name>` at the switch.
    pub fn add_host(&mut self, name: &str) -> Host {
        self.hosts += 1;
        let address = Ipv4Addr::new(10, 99, 0, self.hosts);
        let network = scratch(&format!("{name}.net"));
        let pin = network.display();
        Host::local().run(&format!(
            "touch '{pin}'; unshare --net='{pin}' true
             ip link add to-{name} master lan up type veth peer name eth0 netns '{pin}'"
        ));
        let host = Host { name: name.into(), address, interface: "eth0", network };
        host.run(&format!(
            "ip link set lo up; ip address add {address}/24 dev eth0; ip link set eth0 up"
        ));
        host
    }
}
