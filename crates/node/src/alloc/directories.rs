//! An allocation's directories, laid out as Nomad's.

use std::{
    fs::{self, Permissions},
    io,
    os::unix::fs::{PermissionsExt, lchown},
    path::{Path, PathBuf},
};

use kafila_model::{AllocId, Group, Task, TaskName};

use crate::disk::unless_absent;

/// Tasks of different users write here. The sticky bit keeps them from swapping what is not theirs.
const COMMON: u32 = 0o1777;

#[derive(Clone)]
pub struct Directories(PathBuf);

impl Directories {
    pub(super) fn new(parent: &Path, id: AllocId) -> Self {
        Self(parent.join(id.to_string()))
    }

    pub fn list(parent: &Path) -> impl Iterator<Item = AllocId> {
        let entries = parent.read_dir().into_iter().flatten().flatten();
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
    }

    pub fn exist(parent: &Path, id: AllocId) -> bool {
        Self::new(parent, id).0.is_dir()
    }

    pub(super) fn shared(&self) -> PathBuf {
        self.0.join("alloc")
    }

    pub fn logs(&self) -> PathBuf {
        self.shared().join("logs")
    }

    pub(super) fn task(&self, name: &TaskName) -> PathBuf {
        self.0.join(&**name)
    }

    /// Only for an allocation that has never run: a task could leave links in what it owns.
    pub(super) fn create(&self, group: &Group) -> io::Result<()> {
        make(&self.0, 0o700, None)?;
        make(&self.shared(), COMMON, None)?;
        for name in ["data", "logs", "tmp"] {
            make(&self.shared().join(name), COMMON, None)?;
        }
        group.tasks.iter().try_for_each(|task| self.create_for(task))?;
        // Other users get in only now, and only if a task is one of them.
        if group.tasks.iter().any(|task| task.user.is_some()) {
            make(&self.0, 0o711, None)?;
        }
        Ok(())
    }

    fn create_for(&self, task: &Task) -> io::Result<()> {
        if matches!(&*task.name, "" | "." | ".." | "alloc") || task.name.contains('/') {
            return Err(io::Error::other(format!("a task cannot be named {:?}", &*task.name)));
        }
        let owner = task.user.as_deref().map(kafila_host::user_ids).transpose()?;
        let dir = self.task(&task.name);
        make(&dir, 0o755, owner)?;
        make(&dir.join("local"), 0o755, owner)?;
        make(&dir.join("secrets"), 0o700, owner)?;
        make(&dir.join("tmp"), COMMON, owner)
    }

    pub(super) fn remove(&self) -> io::Result<()> {
        unless_absent(fs::remove_dir_all(&self.0)).map(drop)
    }
}

fn make(path: &Path, mode: u32, owner: Option<(u32, u32)>) -> io::Result<()> {
    let attempt = || {
        fs::create_dir_all(path)?;
        if fs::symlink_metadata(path)?.is_symlink() {
            return Err(io::Error::other("it is a symbolic link"));
        }
        fs::set_permissions(path, Permissions::from_mode(mode))?;
        owner.map_or(Ok(()), |(user, group)| lchown(path, Some(user), Some(group)))
    };
    attempt().map_err(|error| io::Error::other(format!("{}: {error}", path.display())))
}
