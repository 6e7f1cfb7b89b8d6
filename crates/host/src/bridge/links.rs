//! The bridge and its veth pairs. Their names are the node's own, so agents can share a machine.

use std::{
    fs, io,
    net::Ipv4Addr,
    os::fd::{AsFd, OwnedFd},
};

use ipnet::Ipv4Net;
use kafila_model::NodeId;

use super::subnet;
use crate::{
    netlink::route::{LinkGroup, Links, Peer},
    netns,
};

const INNER_LINK: &str = "eth0";

pub struct Names {
    pub bridge: String,
    /// Of the nftables table, and on rules in others' chains.
    pub tag: String,
    group: LinkGroup,
}

impl Names {
    pub fn new(node: NodeId) -> Self {
        let short = node.short();
        // Positive, and far above the small numbers that people give their groups.
        let group = u32::from_str_radix(&short, 16).unwrap_or_default() >> 2 | 1 << 30;
        Self {
            bridge: format!("kf{short}"),
            tag: format!("kafila-{short}"),
            group: LinkGroup(group),
        }
    }

    pub fn raise_bridge(&self, gateway: Ipv4Net) -> io::Result<()> {
        let links = Links::open()?;
        if links.find(&self.bridge)?.is_none() {
            links.add_bridge(&self.bridge, self.group, mac(gateway.addr()))?;
        }
        disable_ipv6(&self.bridge);
        links.set_address(links.get(&self.bridge)?, gateway)?;
        links.bring_up(&self.bridge)?;
        // Lets a connection to a mapped port on 127.0.0.1 leave for the bridge.
        switch_on(&format!("ipv4/conf/{}/route_localnet", self.bridge))?;
        switch_on("ipv4/ip_forward")
    }

    pub fn has_bridge(&self) -> io::Result<bool> {
        Ok(Links::open()?.find(&self.bridge)?.is_some())
    }

    pub fn attach(&self, network: &OwnedFd, address: Ipv4Net) -> io::Result<()> {
        let outside = Links::open()?;
        let inside = netns::within(network, || {
            disable_ipv6("default");
            Links::open()
        })?;
        let veth = self.veth(address.addr());
        if inside.find(INNER_LINK)?.is_none() {
            // The allocation may have had an earlier namespace, which is not quite gone.
            outside.delete(&veth)?;
            let peer =
                Peer { name: INNER_LINK, mac: mac(address.addr()), namespace: network.as_fd() };
            outside.add_veth(&veth, self.group, peer)?;
            disable_ipv6(&veth);
        }
        outside.join_bridge(&veth, outside.get(&self.bridge)?)?;
        inside.set_address(inside.get(INNER_LINK)?, address)?;
        inside.bring_up(INNER_LINK)?;
        outside.bring_up(&veth)?;
        inside.set_default_route(subnet::gateway(address).addr())?;
        inside.settle(INNER_LINK)?;
        outside.settle(&veth)?;
        outside.settle(&self.bridge)
    }

    pub fn detach(&self, address: Ipv4Addr) -> io::Result<()> {
        Links::open()?.delete(&self.veth(address))
    }

    pub fn remove_all(&self) -> io::Result<()> {
        Links::open()?.delete_group(self.group)
    }

    /// Exactly the 15 bytes that a link's name may have.
    fn veth(&self, address: Ipv4Addr) -> String {
        format!("{}-{:04x}", self.bridge, address.to_bits() as u16)
    }
}

/// It follows from the address, so a neighbour's ARP entry stays true when an address is used
/// again. A bridge with none of its own would change it as ports come and go.
fn mac(address: Ipv4Addr) -> [u8; 6] {
    let [a, b, c, d] = address.octets();
    [0x02, 0x6b, a, b, c, d]
}

/// The bridge carries only IPv4, and each link's discovery traffic would be flooded to all the
/// others. A kernel without IPv6 has no such setting.
fn disable_ipv6(link: &str) {
    switch_on(&format!("ipv6/conf/{link}/disable_ipv6")).ok();
}

fn switch_on(setting: &str) -> io::Result<()> {
    let path = format!("/proc/sys/net/{setting}");
    if fs::read_to_string(&path).is_ok_and(|value| value.trim() == "1") {
        return Ok(());
    }
    fs::write(&path, "1").map_err(|error| io::Error::new(error.kind(), format!("{path}: {error}")))
}
