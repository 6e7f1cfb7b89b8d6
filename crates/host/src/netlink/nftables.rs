//! The kernel's reports of changes to nftables, as `nft monitor` shows them.

use std::{io, os::fd::OwnedFd};

use rustix::{
    io::Errno,
    net::{
        RecvFlags, bind,
        netlink::{NETFILTER, SocketAddrNetlink},
        recv, sockopt,
    },
};

use super::{BUFFER_BYTES, NETFILTER_HEADER, Netlink, attribute, messages};

/// Ends the reports of one transaction.
const NEW_GENERATION: u16 = (libc::NFNL_SUBSYS_NFTABLES << 8 | libc::NFT_MSG_NEWGEN) as u16;
/// In a report about a table, a chain, a rule, a set or its elements alike.
const TABLE_NAME: u16 = 1;
/// Room for the reports of a large firewall's reload. It is a limit, and costs nothing unused.
const QUEUE_BYTES: usize = 4 << 20;

pub struct Changes(Netlink);

impl Changes {
    pub fn subscribe() -> io::Result<Self> {
        let netlink = Netlink::open(Some(NETFILTER))?;
        sockopt::set_socket_recv_buffer_size_force(&netlink.0, QUEUE_BYTES).ok();
        bind(&netlink.0, &SocketAddrNetlink::new(0, 1 << (libc::NFNLGRP_NFTABLES - 1)))?;
        Ok(Self(netlink))
    }

    /// Readable when there are reports.
    pub fn descriptor(&self) -> io::Result<OwnedFd> {
        self.0.0.try_clone()
    }

    /// How many transactions have touched the table since the last call, or `None` if reports were
    /// lost. A transaction is reported before its author hears that it is done.
    pub fn take(&self, table: &str) -> Option<usize> {
        let (mut count, mut touched, mut complete) = (0, false, true);
        let mut buffer = [0; BUFFER_BYTES];
        loop {
            let received = match recv(&self.0.0, &mut buffer, RecvFlags::DONTWAIT) {
                Ok((received, _)) => received,
                Err(Errno::NOBUFS) => {
                    complete = false;
                    continue;
                }
                Err(error) => return (complete && error == Errno::AGAIN).then_some(count),
            };
            for (kind, body) in messages(&buffer[..received]).flatten() {
                if kind == NEW_GENERATION {
                    touched = false;
                } else if !touched && table_of(body) == Some(table.as_bytes()) {
                    touched = true;
                    count += 1;
                }
            }
        }
    }
}

fn table_of(report: &[u8]) -> Option<&[u8]> {
    attribute(report.get(NETFILTER_HEADER..)?, TABLE_NAME)?.strip_suffix(&[0])
}
