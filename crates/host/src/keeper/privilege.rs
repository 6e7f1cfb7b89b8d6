//! Getting the right to make network namespaces, with root or without.

use std::{
    fs,
    os::fd::AsFd,
    process::{ExitCode, Stdio},
};

use rustix::{
    process::{getegid, geteuid},
    thread::{LinkNameSpaceType, move_into_link_name_space},
};

use super::Privilege;
use crate::{
    netns::{self, Home},
    process::Process,
    subprocess::{self, TRY_USER_NAMESPACE},
    types::{Context, HostError, Result},
};

/// Must be called while the process has one thread. `survivors` were started by an earlier keeper,
/// whose networks can be entered only from its user namespace.
pub fn acquire<'a>(survivors: impl Iterator<Item = &'a Process>) -> Privilege {
    if geteuid().is_root() {
        return match Home::open().and_then(|_| netns::create()) {
            Ok(_) => Privilege::Root,
            Err(error) => Privilege::None(format!(
                "cannot make a network namespace: {error}; give the agent CAP_SYS_ADMIN and \
                 CAP_NET_ADMIN (in Docker, --privileged), or use the host's network"
            )),
        };
    }
    let joined = survivors.filter_map(|survivor| survivor.namespace("user")).any(|namespace| {
        move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::User)).is_ok()
    });
    if joined {
        return Privilege::UserNamespace;
    }
    match rehearse().and_then(|()| enter_new()) {
        Ok(()) => Privilege::UserNamespace,
        Err(error) => Privilege::None(format!("{error}; run the agent as root, or {}", remedy())),
    }
}

/// AppArmor lets a user namespace be entered and then denies everything in it, and there is no way
/// out. So another process goes first.
fn rehearse() -> Result<()> {
    let mut command = subprocess::command(TRY_USER_NAMESPACE);
    let output = command.stdin(Stdio::null()).output().cannot("try a user namespace")?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    if output.status.success() { Ok(()) } else { Err(HostError(complaint.trim().into())) }
}

pub fn try_user_namespace() -> ExitCode {
    match enter_new().and_then(|()| netns::create().cannot("make a network namespace")) {
        Ok(_) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}

/// The user is mapped to itself, so tasks run as who they would outside, with no capabilities.
fn enter_new() -> Result<()> {
    let (uid, gid) = (geteuid().as_raw(), getegid().as_raw());
    kafila_sys::unshare_user()
        .and_then(|()| fs::write("/proc/self/setgroups", "deny"))
        .and_then(|()| fs::write("/proc/self/uid_map", format!("{uid} {uid} 1")))
        .and_then(|()| fs::write("/proc/self/gid_map", format!("{gid} {gid} 1")))
        .cannot("make a user namespace")
}

fn remedy() -> String {
    let switches = [
        ("kernel.apparmor_restrict_unprivileged_userns", "1", "0"),
        ("kernel.unprivileged_userns_clone", "0", "1"),
        ("user.max_user_namespaces", "0", "10000"),
    ];
    let forbidding = switches.into_iter().find(|(name, forbids, _)| {
        let path = format!("/proc/sys/{}", name.replace('.', "/"));
        fs::read_to_string(path).is_ok_and(|value| value.trim() == *forbids)
    });
    match forbidding {
        Some((name, _, allows)) => format!("allow them with `sudo sysctl -w {name}={allows}`"),
        None => "allow user namespaces in the sandbox or container that it runs in".into(),
    }
}
