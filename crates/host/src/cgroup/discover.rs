//! Where on this machine a node may make cgroups.

use std::{
    fs,
    path::{Path, PathBuf},
};

use kafila_model::{NodeId, TaskResources};
use rustix::process::{Pid, geteuid, getppid};

use super::{Cgroup, hand_down_controllers, pids_in, set};
use crate::types::{Context, HostError, Result};

/// In version 2, a cgroup that hands controllers down may hold no process itself. Those that were
/// there move to a child of this name, which is also what to give systemd's `DelegateSubgroup=`.
const AGENT_LEAF: &str = "kafila-agent";

impl Cgroup {
    /// The parent of the node's task cgroups, tried out. It exists only while it has children.
    pub fn for_node(node: NodeId) -> Result<Self> {
        let read = |path| fs::read_to_string(path).cannot(format_args!("read {path}"));
        let (mounts, memberships) = (read("/proc/self/mountinfo")?, read("/proc/self/cgroup")?);
        let find = |controller| Placement::find(&mounts, &memberships, controller);
        let base = match (find("memory"), find("cpu"), find("cpuacct"), find("")) {
            (Some(memory), Some(cpu), Some(cpuacct), _) => {
                Self::V1 { memory: memory.own, cpu: cpu.own, cpuacct: cpuacct.own }
            }
            (.., Some(unified)) => Self::V2(unified.claim()?),
            _ => return Err(HostError("no cpu and memory cgroups are mounted".into())),
        };
        let node = base.child(&format!("kafila-{node}"));
        let trial = node.child("trial");
        let created = trial.create(&TaskResources::default());
        let removed = trial.remove();
        created.and(removed).map(|()| node)
    }
}

/// This process's place in one hierarchy.
#[derive(Debug, PartialEq)]
struct Placement {
    mount: PathBuf,
    own: PathBuf,
}

impl Placement {
    /// The unified hierarchy is the one whose controller has no name.
    fn find(mounts: &str, memberships: &str, controller: &str) -> Option<Self> {
        let names = |list: &str| list.split(',').any(|name| name == controller);
        let path = memberships.lines().find_map(|line| {
            let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
            names(controllers).then_some(Path::new(path))
        })?;
        // A later mount covers an earlier one.
        mounts.lines().rev().find_map(|line| {
            let (place, filesystem) = line.split_once(" - ")?;
            let matches = match filesystem.split(' ').collect::<Vec<_>>()[..] {
                ["cgroup2", ..] => controller.is_empty(),
                ["cgroup", _, options] => names(options),
                _ => false,
            };
            let mut place = place.split(' ').skip(3);
            let (root, mount) = (place.next()?, Path::new(place.next()?));
            let own = mount.join(path.strip_prefix(root).ok()?);
            matches.then(|| Self { mount: mount.into(), own })
        })
    }

    /// Picks the version 2 cgroup to work under, and has it hand down its controllers.
    fn claim(self) -> Result<PathBuf> {
        let (own, moved) = match self.own.parent() {
            Some(parent) if self.own.ends_with(AGENT_LEAF) => (parent, true),
            _ => (&*self.own, false),
        };
        let base = if moved || is_delegated(own) {
            own
        } else if geteuid().is_root() {
            // Inside a unit that is not delegated, systemd would take the controllers back.
            &self.mount
        } else if holds_only_kafila(own) {
            own
        } else {
            return Err(HostError(format!("{} is not delegated to the agent", own.display())));
        };
        let offered = fs::read_to_string(base.join("cgroup.controllers")).unwrap_or_default();
        if !["cpu", "memory"].iter().all(|name| offered.split_whitespace().any(|c| c == *name)) {
            return Err(HostError(format!(
                "{} lacks the cpu or memory controller",
                base.display()
            )));
        }
        // Only the machine's true root lacks this file, and only it may keep its processes.
        if base.join("cgroup.type").exists() {
            vacate(base)?;
        }
        hand_down_controllers(base)?;
        Ok(base.to_owned())
    }
}

/// systemd marks the cgroups that it hands over, from version 251.
fn is_delegated(dir: &Path) -> bool {
    ["user.delegate", "trusted.delegate"].into_iter().any(|name| {
        let mut value = [0];
        rustix::fs::getxattr(dir, name, &mut value).is_ok() && value == *b"1"
    })
}

fn holds_only_kafila(dir: &Path) -> bool {
    let agent = Pid::as_raw(getppid()) as u32;
    pids_in(dir).iter().all(|pid| [agent, std::process::id()].contains(pid))
}

fn vacate(dir: &Path) -> Result<()> {
    let leaf = dir.join(AGENT_LEAF);
    fs::create_dir_all(&leaf).cannot(format_args!("create {}", leaf.display()))?;
    // The second pass is for children that were born during the first.
    for _ in 0..2 {
        for pid in pids_in(dir) {
            // It may have exited. If it has stayed, handing down the controllers fails and says so.
            set(&leaf, "cgroup.procs", pid).ok();
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    const MOUNTS: &str = "\
30 24 0:26 / /sys/fs/cgroup/unified rw shared:5 - cgroup2 cgroup2 rw,nsdelegate
31 24 0:27 / /sys/fs/cgroup/cpu,cpuacct rw shared:6 - cgroup cgroup rw,cpu,cpuacct
32 24 0:28 /docker/abc /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory";
    const MEMBERSHIPS: &str = "4:memory:/docker/abc/app\n3:cpu,cpuacct:/a:b\n0::/system.slice";

    fn own(controller: &str) -> Option<PathBuf> {
        Placement::find(MOUNTS, MEMBERSHIPS, controller).map(|placement| placement.own)
    }

    #[test]
    fn finds_joint_nested_and_unified_hierarchies() {
        assert_eq!(own("cpuacct"), Some("/sys/fs/cgroup/cpu,cpuacct/a:b".into()));
        assert_eq!(own("memory"), Some("/sys/fs/cgroup/memory/app".into()));
        assert_eq!(own(""), Some("/sys/fs/cgroup/unified/system.slice".into()));
        assert_eq!(own("pids"), None);
    }
}
