//! The system calls that Rust cannot check. No other crate may use `unsafe`.
//!
//! An inner crate of kafila, not a public API.

mod spawn;
mod users;

use std::io;

use rustix::thread::{UnshareFlags, unshare_unsafe};
pub use spawn::{Birth, spawn};
pub use users::{User, find_user};

/// Moves the calling thread to a new network namespace.
pub fn unshare_network() -> io::Result<()> {
    // SAFETY: only `UnshareFlags::FILES` can invalidate another thread's descriptors.
    Ok(unsafe { unshare_unsafe(UnshareFlags::NEWNET) }?)
}

/// Moves the process, which must have one thread, to a new user namespace.
pub fn unshare_user() -> io::Result<()> {
    // SAFETY: only `UnshareFlags::FILES` can invalidate another thread's descriptors.
    Ok(unsafe { unshare_unsafe(UnshareFlags::NEWUSER) }?)
}
