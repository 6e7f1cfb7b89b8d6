//! Starting a task.

use std::{
    ffi::CString,
    fs::{self, Permissions},
    io,
    os::unix::{ffi::OsStrExt, fs::PermissionsExt},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    rc::Rc,
};

use kafila_routes::Net;
use kafila_sys::{Birth, User};
use rustix::{fs::OFlags, process::geteuid};

use super::{Account, Keeper, output::Output};
use crate::{
    cgroup::Cgroup,
    oom,
    open_dir::{OpenDir, path_of},
    process::{self, Process},
    record::{self, RunId, TaskRecord},
    types::{Context, HostError, Launch, Result},
    util::find_program,
};

/// What Nomad's systemd unit gives its tasks. The hard limit can be a billion, and some programs
/// close every descriptor up to the soft one.
const OPEN_FILES: u64 = 65_536;

impl Keeper {
    pub(super) async fn launch(
        self: &Rc<Self>,
        launch: Launch,
        user: Option<Account>,
        run: RunId,
    ) -> Result<()> {
        let key = &launch.key;
        let stem = record::stem(key);
        let cgroup = self.cgroup_of(key.alloc, &stem);
        if self.running(key).is_none() {
            self.end_unrecorded(key.alloc, &stem).await;
        }
        self.refuse_if_ending()?;
        if self.task(key).is_some_and(|task| task.record.run == run) {
            return Ok(());
        }
        if self.running(key).is_some() {
            return Err(HostError(format!("task {:?} is already running", &*key.task)));
        }
        let started = self.start_task(launch, user, run, cgroup.clone());
        if let (Err(_), Some(cgroup)) = (&started, cgroup) {
            cgroup.destroy().await;
        }
        started
    }

    fn start_task(
        self: &Rc<Self>,
        launch: Launch,
        user: Option<Account>,
        run: RunId,
        cgroup: Option<Cgroup>,
    ) -> Result<()> {
        let (child, output) = self.spawn(&launch, user, cgroup.as_ref())?;
        let recorded = Process::of(child.id()).cannot("identify the task").and_then(|process| {
            let memory_limit_mb = launch.resources.memory_limit_mb();
            let Launch { key, net, logs, services, .. } = launch;
            let exit = None;
            let record = TaskRecord {
                key,
                run,
                process,
                cgroup,
                memory_limit_mb,
                net,
                logs,
                services,
                exit,
            };
            record.save(&self.dir).map(|()| record)
        });
        // No later keeper could find a task that has no record.
        let record = recorded.inspect_err(|_| process::kill(&process::family(child.id())))?;
        let task = self.insert_task(record);
        tokio::task::spawn_local(self.clone().attend(task, output, self.children.exit_of(&child)));
        Ok(())
    }

    fn spawn(
        &self,
        launch: &Launch,
        user: Option<Account>,
        cgroup: Option<&Cgroup>,
    ) -> Result<(Child, Output)> {
        let program = locate(launch)?;
        let work_dir = &launch.work_dir;
        let enterable = fs::read_dir(work_dir)
            .and_then(|_| Ok(CString::new(work_dir.as_os_str().as_bytes())?))
            .cannot(format_args!("work in {}", work_dir.display()))?;
        let user = user.filter(|user| user.uid != geteuid().as_raw());
        if let (Some(_), Some(name), false) = (&user, &launch.user, geteuid().is_root()) {
            return Err(HostError(format!("cannot run as user {name:?}: the agent is not root")));
        }
        let network = match launch.net {
            Net::Host => None,
            Net::Alloc(alloc) => Some(self.network(alloc)?),
        };
        self.dir.create_alloc(launch.key.alloc)?;
        let owner = user.as_ref().map(|user| user.uid);
        let (output, [stdout, stderr]) =
            Output::create(&self.dir, &launch.key, launch.logs.as_ref(), owner)?;
        let birth = Birth {
            cgroups: cgroup.map_or(Ok(Vec::new()), |cgroup| cgroup.create(&launch.resources))?,
            network,
            user: user.map(|Account { uid, gid, groups }| User { uid, gid, groups }),
            work_dir: Some(enterable),
            sheds_oom_protection: oom::is_protected(),
            open_files: Some(OPEN_FILES),
            stays_admin: false,
        };
        let mut command = Command::new(&program);
        command.args(&launch.args).env_clear().envs(&launch.env);
        command.stdin(Stdio::null()).stdout(stdout).stderr(stderr);
        // The error does not say whether it was the program or the directory that was refused.
        let action = match &launch.user {
            Some(user) => format!("run {program:?} as user {user:?} in {}", work_dir.display()),
            None => format!("run {program:?}"),
        };
        let child = kafila_sys::spawn(command, birth).cannot(action)?;
        Ok((child, output))
    }
}

fn locate(Launch { command, task_dir, env, .. }: &Launch) -> Result<PathBuf> {
    let relative = command.trim_start_matches('/');
    let own = [task_dir.join("local").join(relative), task_dir.join(relative)];
    if let Some(program) = own.into_iter().find(|path| path.is_file()) {
        make_executable(&program, task_dir).ok();
        return Ok(program);
    }
    if command.starts_with('/') {
        return Ok(command.into());
    }
    find_program(command, env.get("PATH").map(AsRef::as_ref)).ok_or_else(|| {
        HostError(format!("cannot run {command:?}: it is not in the task's directory or on PATH"))
    })
}

/// As in Nomad, a script that a template wrote needs no mode. If this fails, so does running it.
fn make_executable(program: &Path, task_dir: &Path) -> io::Result<()> {
    // The task's user can change where the path leads, so it is then walked without links.
    let (program, task_dir) = (program.canonicalize()?, task_dir.canonicalize()?);
    let beneath = program.strip_prefix(&task_dir).map_err(io::Error::other)?;
    let file = OpenDir::open(&task_dir)?.plain_file(beneath, OFlags::PATH)?;
    let mode = file.metadata()?.permissions().mode();
    if mode & 0o111 != 0 {
        return Ok(());
    }
    let executable_by_readers = (mode & 0o777) | (mode & 0o444) >> 2;
    fs::set_permissions(path_of(&file), Permissions::from_mode(executable_by_readers))
}
