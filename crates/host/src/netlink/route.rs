//! Links, addresses and routes: `rtnetlink(7)`.

use std::{
    io,
    net::Ipv4Addr,
    os::fd::{AsRawFd, BorrowedFd},
};

use ipnet::Ipv4Net;
use libc::{
    IFA_ADDRESS, IFA_LOCAL, IFLA_ADDRESS, IFLA_GROUP, IFLA_IFNAME, IFLA_INFO_DATA, IFLA_INFO_KIND,
    IFLA_INFO_SLAVE_DATA, IFLA_LINKINFO, IFLA_MASTER, IFLA_NET_NS_FD, NLM_F_CREATE, NLM_F_DUMP,
    NLM_F_EXCL, NLM_F_REPLACE, RTA_DST, RTA_GATEWAY, RTM_DELLINK, RTM_GETLINK, RTM_GETROUTE,
    RTM_NEWADDR, RTM_NEWLINK, RTM_NEWROUTE,
};
use rustix::io::Errno;

use super::{Body, Netlink, attributes, field};

const VETH_INFO_PEER: u16 = 1;
/// Hairpin mode: a frame may leave by the port that it came in by.
const IFLA_BRPORT_MODE: u16 = 4;
const INET: u8 = libc::AF_INET as u8;
/// `struct rtmsg`.
const ROUTE_HEADER: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LinkIndex(u32);

/// Links that can be deleted together, at the cost of one.
#[derive(Clone, Copy, Debug)]
pub struct LinkGroup(pub u32);

/// The far end of a veth pair.
pub struct Peer<'a> {
    pub name: &'a str,
    pub mac: [u8; 6],
    pub namespace: BorrowedFd<'a>,
}

pub struct Links(Netlink);

impl Links {
    /// For the calling thread's network, wherever the thread goes later.
    pub fn open() -> io::Result<Self> {
        Netlink::open(None).map(Self)
    }

    pub fn find(&self, name: &str) -> io::Result<Option<LinkIndex>> {
        match rustix::net::netdevice::name_to_index(&self.0.0, name) {
            Err(Errno::NODEV) => Ok(None),
            found => Ok(Some(LinkIndex(found?))),
        }
    }

    pub fn get(&self, name: &str) -> io::Result<LinkIndex> {
        self.find(name)?.ok_or_else(|| Errno::NODEV.into())
    }

    pub fn add_bridge(&self, name: &str, group: LinkGroup, mac: [u8; 6]) -> io::Result<()> {
        let bridge = link(name, 0)
            .with(IFLA_GROUP, group.0.to_ne_bytes())
            .with(IFLA_ADDRESS, mac)
            .with_nested(IFLA_LINKINFO, Body::default().with_text(IFLA_INFO_KIND, "bridge"));
        self.change(RTM_NEWLINK, NLM_F_CREATE | NLM_F_EXCL, bridge)
    }

    /// The peer is born in its namespace: moving it there would wait for an RCU grace period.
    pub fn add_veth(&self, name: &str, group: LinkGroup, peer: Peer<'_>) -> io::Result<()> {
        let peer = link(peer.name, 0)
            .with(IFLA_ADDRESS, peer.mac)
            .with(IFLA_NET_NS_FD, peer.namespace.as_raw_fd().to_ne_bytes());
        let info = Body::default()
            .with_text(IFLA_INFO_KIND, "veth")
            .with_nested(IFLA_INFO_DATA, Body::default().with_nested(VETH_INFO_PEER, peer));
        let veth =
            link(name, 0).with(IFLA_GROUP, group.0.to_ne_bytes()).with_nested(IFLA_LINKINFO, info);
        self.change(RTM_NEWLINK, NLM_F_CREATE | NLM_F_EXCL, veth)
    }

    pub fn join_bridge(&self, name: &str, bridge: LinkIndex) -> io::Result<()> {
        self.change(RTM_NEWLINK, 0, link(name, 0).with(IFLA_MASTER, bridge.0.to_ne_bytes()))?;
        let hairpin = Body::default().with(IFLA_BRPORT_MODE, [1]);
        let info = Body::default().with_nested(IFLA_INFO_SLAVE_DATA, hairpin);
        self.change(RTM_NEWLINK, 0, link(name, 0).with_nested(IFLA_LINKINFO, info))
    }

    pub fn bring_up(&self, name: &str) -> io::Result<()> {
        self.change(RTM_NEWLINK, 0, link(name, libc::IFF_UP as u32))
    }

    /// The kernel acts on a link's gaining carrier up to a second late, unless it is asked about it.
    pub fn settle(&self, name: &str) -> io::Result<()> {
        self.change(RTM_GETLINK, 0, link(name, 0))
    }

    /// It is no error if there is no such link.
    pub fn delete(&self, name: &str) -> io::Result<()> {
        self.delete_matching(link(name, 0))
    }

    pub fn delete_group(&self, group: LinkGroup) -> io::Result<()> {
        self.delete_matching(link_header(0).with(IFLA_GROUP, group.0.to_ne_bytes()))
    }

    pub fn set_address(&self, link: LinkIndex, address: Ipv4Net) -> io::Result<()> {
        // `struct ifaddrmsg`.
        let body = Body::new(&[&[INET, address.prefix_len(), 0, 0], &link.0.to_ne_bytes()])
            .with(IFA_LOCAL, address.addr().octets())
            .with(IFA_ADDRESS, address.addr().octets());
        self.change(RTM_NEWADDR, NLM_F_CREATE | NLM_F_REPLACE, body)
    }

    pub fn set_default_route(&self, gateway: Ipv4Addr) -> io::Result<()> {
        let kind =
            [libc::RT_TABLE_MAIN, libc::RTPROT_BOOT, libc::RT_SCOPE_UNIVERSE, libc::RTN_UNICAST];
        let body =
            Body::new(&[&[INET, 0, 0, 0], &kind, &[0; 4]]).with(RTA_GATEWAY, gateway.octets());
        self.change(RTM_NEWROUTE, NLM_F_CREATE | NLM_F_REPLACE, body)
    }

    /// Where the IPv4 routes of every table lead, default routes aside.
    pub fn routes(&self) -> io::Result<Vec<Ipv4Net>> {
        let mut routes = Vec::new();
        let request = Body::new(&[&[INET], &[0; ROUTE_HEADER - 1]]);
        self.0.request(RTM_GETROUTE, NLM_F_DUMP, request, |reply| routes.extend(route(reply)))?;
        Ok(routes)
    }

    fn delete_matching(&self, body: Body) -> io::Result<()> {
        match self.change(RTM_DELLINK, 0, body) {
            Err(error) if error.raw_os_error() == Some(libc::ENODEV) => Ok(()),
            outcome => outcome,
        }
    }

    fn change(&self, kind: u16, flags: i32, body: Body) -> io::Result<()> {
        self.0.request(kind, flags, body, |_| ())
    }
}

/// `struct ifinfomsg`, which sets `flags` and leaves the others as they are.
fn link_header(flags: u32) -> Body {
    Body::new(&[&[0; 8], &flags.to_ne_bytes(), &flags.to_ne_bytes()])
}

fn link(name: &str, flags: u32) -> Body {
    link_header(flags).with_text(IFLA_IFNAME, name)
}

fn route(message: &[u8]) -> Option<Ipv4Net> {
    let (_, address) =
        attributes(message.get(ROUTE_HEADER..)?).find(|(kind, _)| *kind == RTA_DST)?;
    Ipv4Net::new(field::<4>(address, 0)?.into(), *message.get(1)?).ok()
}
