//! The bridge's subnet, and addresses in it.

use std::{
    net::Ipv4Addr,
    os::{
        linux::net::SocketAddrExt,
        unix::net::{SocketAddr, UnixDatagram},
    },
};

use ipnet::Ipv4Net;

use crate::{
    netlink::route::Links,
    types::{Context, HostError, Result},
};

/// Nomad's default, and the first that is tried.
const FIRST: Ipv4Net = Ipv4Net::new_assert(Ipv4Addr::new(172, 26, 64, 0), 20);
/// Where the others are taken from, in order.
const POOLS: [Ipv4Net; 2] = [
    Ipv4Net::new_assert(Ipv4Addr::new(172, 26, 0, 0), 15),
    Ipv4Net::new_assert(Ipv4Addr::new(10, 208, 0, 0), 15),
];
/// A wider route stands in for the default one, as a VPN's 0.0.0.0/1 does.
const WIDEST_NETWORK: u8 = 8;
/// The kernel allows a bridge 1,023 ports, so a larger subnet is used only this far. It keeps the
/// last 16 bits of an address enough to name its link by.
const MOST_ADDRESSES: usize = 65_000;

pub fn check_size(subnet: Ipv4Net) -> Result<()> {
    if (WIDEST_NETWORK..=30).contains(&subnet.prefix_len()) {
        return Ok(());
    }
    Err(HostError(format!("the bridge's subnet, {subnet}, must be between a /8 and a /30")))
}

/// Also returns a reservation that keeps other agents off it, to be held until it has a route.
pub fn choose(configured: Option<Ipv4Net>) -> Result<(Ipv4Net, UnixDatagram)> {
    let claim = |subnet: Ipv4Net| {
        let action = format!("use {subnet} for the bridge");
        // An abstract socket's name is unique within a network namespace, as a route is.
        let reservation = SocketAddr::from_abstract_name(format!("kafila/subnet/{subnet}"))
            .and_then(|name| UnixDatagram::bind_addr(&name))
            .cannot(&action)?;
        let routes = Links::open().and_then(|links| links.routes()).cannot("list the routes")?;
        let clash = routes.into_iter().find(|route| {
            // An operator may well carve the subnet out of a wider route.
            let covers = route.prefix_len() >= WIDEST_NETWORK && route.contains(&subnet);
            subnet.contains(route) || (covers && configured.is_none())
        });
        match clash {
            Some(route) => Err(format!("the machine already routes {route}")).cannot(&action),
            None => Ok((subnet, reservation)),
        }
    };
    if let Some(subnet) = configured {
        return claim(subnet.trunc());
    }
    let others = POOLS.iter().flat_map(|pool| pool.subnets(FIRST.prefix_len())).flatten();
    claim(FIRST).or_else(|error| {
        let fix = "no other subnet is free either: set the client's `bridge_network_subnet`";
        { others }.find_map(|subnet| claim(subnet).ok()).ok_or(HostError(format!("{error}; {fix}")))
    })
}

/// The bridge's own address.
pub fn gateway(subnet: Ipv4Net) -> Ipv4Net {
    Ipv4Net::new_assert((subnet.network().to_bits() + 1).into(), subnet.prefix_len())
}

pub fn next_free(
    subnet: Ipv4Net,
    after: Ipv4Addr,
    taken: impl Fn(Ipv4Addr) -> bool,
) -> Result<Ipv4Addr> {
    let usable = || subnet.hosts().take(MOST_ADDRESSES).skip(1);
    let mut in_turn = usable().filter(|address| *address > after).chain(usable());
    in_turn
        .find(|address| !taken(*address))
        .ok_or_else(|| HostError(format!("every address of the bridge's {subnet} is in use")))
}
