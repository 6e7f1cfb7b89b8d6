//! The node's nftables table on the host, and whether anyone else has touched it.

use std::{io, os::fd::OwnedFd};

use super::rules::Nft;
use crate::{
    netlink::nftables::Changes,
    types::{Context, Result},
};

/// Another program may change the table just as it is written, but hardly three times running.
const ATTEMPTS: usize = 3;

pub struct HostTable {
    name: String,
    changes: Changes,
    disturbed: bool,
}

impl HostTable {
    pub fn watch(name: String) -> Result<Self> {
        let changes = Changes::subscribe().cannot("watch the firewall")?;
        Ok(Self { name, changes, disturbed: false })
    }

    pub fn changes(&self) -> io::Result<OwnedFd> {
        self.changes.descriptor()
    }

    /// Since it was last replaced.
    pub fn is_disturbed(&mut self) -> bool {
        self.disturbed |= self.changes.take(&self.name) != Some(0);
        self.disturbed
    }

    pub fn replace(&mut self, nft: &Nft, script: &str) -> Result<()> {
        for _ in 0..ATTEMPTS {
            self.is_disturbed();
            nft.run(script)?;
            // One transaction is the script's own.
            self.disturbed = self.changes.take(&self.name).is_some_and(|count| count > 1);
            if !self.disturbed {
                break;
            }
        }
        Ok(())
    }
}
