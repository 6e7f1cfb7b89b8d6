//! Where mapped ports lead.

use std::{
    collections::BTreeMap,
    net::{SocketAddrV4, UdpSocket},
};

use super::Member;
use crate::{
    netlink::conntrack,
    types::{Context, Result},
};

/// By the host's port.
pub type Ports = BTreeMap<u16, SocketAddrV4>;

/// Should two allocations claim a port, the newer has it.
pub fn of(members: &[Member]) -> Ports {
    let each = members.iter().flat_map(|Member { address, wiring, .. }| {
        wiring.mapped.iter().map(|port| (port.host, SocketAddrV4::new(*address, port.inner)))
    });
    each.collect()
}

/// A UDP flow that never pauses never expires, and would go where its port used to lead for good.
pub fn redirect_flows(before: &Ports, now: &Ports) -> Result<()> {
    if before == now {
        return Ok(());
    }
    let is_stale = |sent_to: SocketAddrV4, led_to| {
        let (old, new) = (before.get(&sent_to.port()), now.get(&sent_to.port()));
        // Only the host's own addresses are mapped, and only those can be bound.
        old != new
            && led_to != *new.unwrap_or(&sent_to)
            && UdpSocket::bind((*sent_to.ip(), 0)).is_ok()
    };
    conntrack::forget_udp(is_stale).cannot("redirect UDP flows to mapped ports")
}
