//! Running a scenario where it can neither collide with another nor leave anything behind.

use std::{
    env, fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
};

use kafila_model::NodeId;
use libtest_mimic::Failed;

#[derive(Clone, Copy, PartialEq)]
pub enum As {
    Root,
    User,
    UserWithoutNamespaces,
}

impl As {
    pub fn name(self) -> &'static str {
        if self == Self::Root { "root" } else { "rootless" }
    }

    pub fn is_possible(self) -> bool {
        is_root()
            || (self != Self::Root && in_user_namespace().arg("true").status().unwrap().success())
    }
}

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

fn in_user_namespace() -> Command {
    let mut command = Command::new("unshare");
    command.args(["--user", "--map-current-user", "--keep-caps", "--net"]);
    command
}

pub fn run(scenario: &str, who: As) -> Result<(), Failed> {
    let scratch = tempfile::tempdir()?;
    fs::set_permissions(scratch.path(), fs::Permissions::from_mode(0o777))?;
    let node = NodeId::random();
    let no_capabilities = "setpriv --inh-caps=-all --ambient-caps=-all";
    let mut wrapper = match (who, is_root()) {
        (As::Root, _) => String::new(),
        (_, true) => "setpriv --reuid=65534 --regid=65534 --clear-groups".into(),
        (_, false) => no_capabilities.into(),
    };
    if who == As::UserWithoutNamespaces {
        // The limit that is lowered is that of a user namespace made for the purpose.
        wrapper += &format!(
            " unshare --user --map-current-user --keep-caps sh -c \
             'echo 0 >/proc/sys/user/max_user_namespaces && exec {no_capabilities} \"$@\"' sh"
        );
    }
    // The shell stays, as process 1, to reap. Descriptor 3 lets any user run the binary; it and the
    // ignored signal are also things that no task should inherit.
    let script = format!(
        "PATH=$PATH:/usr/sbin:/sbin; ip link set lo up; trap '' USR2; exec 3<\"$0\"
         timeout --signal=KILL 300 {wrapper} /proc/self/fd/3 \"$@\"; exit $?"
    );
    let mut command = if is_root() { Command::new("unshare") } else { in_user_namespace() };
    command.args(["--net", "--pid", "--mount-proc", "--kill-child", "sh", "-c", &script]);
    command.arg(env::current_exe()?).args(["__scenario", scenario]);
    let output = command.arg(scratch.path()).arg(node.to_string()).output()?;

    let leaked = remove_cgroups(Path::new("/sys/fs/cgroup"), &format!("kafila-{node}"));
    if !output.status.success() {
        let logs = ["keeper.log.0", "proxy.log.0"].map(|name| {
            fs::read_to_string(crate::rig::host_dir(scratch.path()).join(name)).unwrap_or_default()
        });
        let complaint = String::from_utf8_lossy(&output.stderr);
        return Err(format!("{}\n{complaint}{}", output.status, logs.concat()).into());
    }
    if leaked.is_empty() { Ok(()) } else { Err(format!("cgroups were left: {leaked:?}").into()) }
}

fn remove_cgroups(dir: &Path, name: &str) -> Vec<PathBuf> {
    let children = fs::read_dir(dir).into_iter().flatten().flatten();
    let children = children.filter(|child| child.file_type().is_ok_and(|kind| kind.is_dir()));
    let mut found: Vec<_> =
        children.flat_map(|child| remove_cgroups(&child.path(), name)).collect();
    if dir.iter().any(|part| part == name) {
        fs::remove_dir(dir).ok();
        found.push(dir.into());
    }
    found
}
