//! The little of netlink that is needed. It blocks, since the kernel answers within the call.

pub mod conntrack;
pub mod listeners;
pub mod nftables;
pub mod route;

use std::{io, iter, mem, os::fd::OwnedFd};

use rustix::net::{
    AddressFamily, Protocol, RecvFlags, SendFlags, SocketFlags, SocketType, recv, send, socket_with,
};

/// `struct nlmsghdr`.
const MESSAGE_HEADER: usize = 16;
/// `struct nlattr`.
const ATTRIBUTE_HEADER: usize = 4;
/// `struct nfgenmsg`, with which every netfilter message begins.
const NETFILTER_HEADER: usize = 4;
/// The bit of an attribute's kind that says it holds others.
const NESTED: u16 = 1 << 15;
const ALIGNMENT: usize = 4;
/// The kernel fits a dump to the reader's buffer, provided that it has this much.
const BUFFER_BYTES: usize = 8192;

/// Speaks for the network namespace that it was opened in.
struct Netlink(OwnedFd);

impl Netlink {
    fn open(protocol: Option<Protocol>) -> io::Result<Self> {
        let flags = SocketFlags::CLOEXEC;
        Ok(Self(socket_with(AddressFamily::NETLINK, SocketType::RAW, flags, protocol)?))
    }

    /// Sends one request, and gives `each` the body of every reply.
    fn request(
        &self,
        kind: u16,
        flags: i32,
        body: Body,
        mut each: impl FnMut(&[u8]),
    ) -> io::Result<()> {
        let length = (MESSAGE_HEADER + body.0.len()) as u32;
        let flags = (flags | libc::NLM_F_REQUEST | libc::NLM_F_ACK) as u16;
        let header =
            [&length.to_ne_bytes()[..], &kind.to_ne_bytes(), &flags.to_ne_bytes(), &[0; 8]];
        send(&self.0, &[header.concat(), body.0].concat(), SendFlags::empty())?;

        let mut buffer = [0; BUFFER_BYTES];
        loop {
            let (received, _) =
                rustix::io::retry_on_intr(|| recv(&self.0, &mut buffer, RecvFlags::empty()))?;
            for message in messages(&buffer[..received]) {
                let (kind, body) = message?;
                if matches!(kind.into(), libc::NLMSG_ERROR | libc::NLMSG_DONE) {
                    return match field(body, 0).map_or(0, i32::from_ne_bytes) {
                        0 => Ok(()),
                        negated => Err(io::Error::from_raw_os_error(-negated)),
                    };
                }
                each(body);
            }
        }
    }
}

/// A fixed header, which depends on the kind of message, and then attributes.
#[derive(Default)]
struct Body(Vec<u8>);

impl Body {
    fn new(header: &[&[u8]]) -> Self {
        Self(header.concat())
    }

    fn with(mut self, kind: u16, value: impl AsRef<[u8]>) -> Self {
        let value = value.as_ref();
        self.0.extend(((ATTRIBUTE_HEADER + value.len()) as u16).to_ne_bytes());
        self.0.extend(kind.to_ne_bytes());
        self.0.extend(value);
        self.0.resize(self.0.len().next_multiple_of(ALIGNMENT), 0);
        self
    }

    fn with_text(self, kind: u16, text: &str) -> Self {
        self.with(kind, [text.as_bytes(), &[0]].concat())
    }

    fn with_nested(self, kind: u16, nested: Self) -> Self {
        self.with(kind, nested.0)
    }
}

fn field<const N: usize>(bytes: &[u8], offset: usize) -> Option<[u8; N]> {
    bytes.get(offset..)?.first_chunk().copied()
}

/// The kind and the body of each message in a datagram.
fn messages(mut rest: &[u8]) -> impl Iterator<Item = io::Result<(u16, &[u8])>> {
    iter::from_fn(move || {
        let bytes = Some(mem::take(&mut rest)).filter(|bytes| !bytes.is_empty())?;
        let message = field(bytes, 0).and_then(|length| {
            let length = u32::from_ne_bytes(length) as usize;
            let message =
                (u16::from_ne_bytes(field(bytes, 4)?), bytes.get(MESSAGE_HEADER..length)?);
            rest = bytes.get(length.next_multiple_of(ALIGNMENT)..).unwrap_or_default();
            Some(message)
        });
        Some(message.ok_or_else(|| io::Error::other("the kernel's netlink reply is malformed")))
    })
}

fn attribute(bytes: &[u8], wanted: u16) -> Option<&[u8]> {
    attributes(bytes).find_map(|(kind, value)| (kind == wanted).then_some(value))
}

fn attributes(mut rest: &[u8]) -> impl Iterator<Item = (u16, &[u8])> {
    iter::from_fn(move || {
        let length = usize::from(u16::from_ne_bytes(field(rest, 0)?));
        let attribute =
            (u16::from_ne_bytes(field(rest, 2)?) & !NESTED, rest.get(ATTRIBUTE_HEADER..length)?);
        rest = rest.get(length.next_multiple_of(ALIGNMENT)..).unwrap_or_default();
        Some(attribute)
    })
}
