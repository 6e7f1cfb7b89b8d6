//! Which sockets listen on a TCP port: `sock_diag(7)`.

use std::{
    io,
    net::{IpAddr, Ipv6Addr},
};

use super::{Body, Netlink, attributes, field};

/// Unlike its successor, this request covers IPv4 and IPv6 in one walk of the kernel's table.
const TCPDIAG_GETSOCK: u16 = 18;
const TCP_LISTEN: u32 = 10;
const INET_DIAG_SKV6ONLY: u16 = 11;

// Offsets in `struct inet_diag_msg`.
const SOURCE: usize = 8;
const COOKIE: usize = 44;
const USER: usize = 64;
const INODE: usize = 68;
const ATTRIBUTES: usize = 72;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Listening {
    /// Unlike an inode's number, never used again before a reboot.
    cookie: u64,
    pub inode: u64,
    /// Who made it.
    pub user: u32,
    ip: IpAddr,
    v6_only: bool,
}

impl Listening {
    /// Whether a connection to `ip` could arrive here.
    pub fn serves(&self, ip: IpAddr) -> bool {
        let ip = ip.to_canonical();
        match self.ip {
            IpAddr::V4(own) if own.is_unspecified() => ip.is_ipv4(),
            IpAddr::V6(own) if own.is_unspecified() => ip.is_ipv6() || !self.v6_only,
            own => own == ip || (ip.is_unspecified() && own.is_loopback()),
        }
    }

    fn parse(message: &[u8]) -> Option<Self> {
        let ip = match i32::from(*message.first()?) {
            libc::AF_INET => IpAddr::from(field::<4>(message, SOURCE)?),
            _ => Ipv6Addr::from(field::<16>(message, SOURCE)?).to_canonical(),
        };
        Some(Self {
            cookie: u64::from_ne_bytes(field(message, COOKIE)?),
            inode: u32::from_ne_bytes(field(message, INODE)?).into(),
            user: u32::from_ne_bytes(field(message, USER)?),
            ip,
            v6_only: attributes(message.get(ATTRIBUTES..)?)
                .any(|(kind, value)| kind == INET_DIAG_SKV6ONLY && value == [1]),
        })
    }
}

/// In the calling thread's network, in a stable order.
pub fn on_port(port: u16) -> io::Result<Vec<Listening>> {
    // `struct inet_diag_req`, of which only the local port and the states are set.
    let states = (1u32 << TCP_LISTEN).to_ne_bytes();
    let request = Body::new(&[&[0; 4], &port.to_be_bytes(), &[0; 46], &states, &[0; 4]]);
    let mut found = Vec::new();
    let netlink = Netlink::open(Some(rustix::net::netlink::SOCK_DIAG))?;
    netlink.request(TCPDIAG_GETSOCK, libc::NLM_F_DUMP, request, |message| {
        found.extend(Listening::parse(message));
    })?;
    found.sort_unstable();
    Ok(found)
}
