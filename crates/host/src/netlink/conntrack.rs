//! The flows that the kernel tracks. One keeps the translation that its first packet was given.

use std::{io, net::SocketAddrV4};

use super::{Body, NESTED, NETFILTER_HEADER, Netlink, attribute, field};
use crate::dir::unless_absent;

const GET: u16 = 0x101;
const DELETE: u16 = 0x102;
const HEADER: [u8; NETFILTER_HEADER] = [libc::AF_INET as u8, 0, 0, 0];
const UDP: u8 = libc::IPPROTO_UDP as u8;

// From `linux/netfilter/nfnetlink_conntrack.h`.
const CTA_TUPLE_ORIG: u16 = 1;
const CTA_TUPLE_REPLY: u16 = 2;
const CTA_FILTER: u16 = 25;
const CTA_FILTER_ORIG_FLAGS: u16 = 1;
const CTA_TUPLE_IP: u16 = 1;
const CTA_TUPLE_PROTO: u16 = 2;
const CTA_PROTO_NUM: u16 = 1;
const FILTER_BY_PROTOCOL: u32 = 1 << 3;
/// The attributes of an address and of its port.
const SOURCE: (u16, u16) = (1, 2);
const DESTINATION: (u16, u16) = (2, 3);

/// Forgets the UDP flows that `is_stale` picks, given where each was sent and where it is led.
pub fn forget_udp(is_stale: impl Fn(SocketAddrV4, SocketAddrV4) -> bool) -> io::Result<()> {
    let netlink = Netlink::open(Some(rustix::net::netlink::NETFILTER))?;
    // A kernel before 5.8 ignores the filter, and lists every protocol.
    let udp = Body::default().with(CTA_PROTO_NUM, [UDP]);
    let filter = Body::default().with(CTA_FILTER_ORIG_FLAGS, FILTER_BY_PROTOCOL.to_ne_bytes());
    let request = Body::new(&[&HEADER])
        .with_nested(
            CTA_TUPLE_ORIG | NESTED,
            Body::default().with_nested(CTA_TUPLE_PROTO | NESTED, udp),
        )
        .with_nested(CTA_FILTER | NESTED, filter);
    let deletion = |flow: &[u8]| {
        let flow = flow.get(NETFILTER_HEADER..)?;
        let (original, reply) =
            (attribute(flow, CTA_TUPLE_ORIG)?, attribute(flow, CTA_TUPLE_REPLY)?);
        is_stale(udp_end(original, DESTINATION)?, udp_end(reply, SOURCE)?)
            .then(|| Body::new(&[&HEADER]).with(CTA_TUPLE_ORIG | NESTED, original))
    };
    let mut deletions = Vec::new();
    netlink.request(GET, libc::NLM_F_DUMP, request, |flow| deletions.extend(deletion(flow)))?;
    // A flow may have expired meanwhile.
    deletions
        .into_iter()
        .try_for_each(|body| unless_absent(netlink.request(DELETE, 0, body, |_| ())))
}

fn udp_end(tuple: &[u8], (ip, port): (u16, u16)) -> Option<SocketAddrV4> {
    let protocol = attribute(tuple, CTA_TUPLE_PROTO)?;
    let ip = field::<4>(attribute(attribute(tuple, CTA_TUPLE_IP)?, ip)?, 0)?;
    let port = u16::from_be_bytes(field(attribute(protocol, port)?, 0)?);
    (attribute(protocol, CTA_PROTO_NUM)? == [UDP]).then(|| SocketAddrV4::new(ip.into(), port))
}
