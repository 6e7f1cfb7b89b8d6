//! A task's command and environment, with `${...}` filled in.

use std::path::Path;

use kafila_host::{Launch, Logs};
use kafila_model::{Driver, NetworkMode, Task, TextMap, environment::Scope};
use kafila_routes::Net;
use kafila_sys::User;

use super::Alloc;
use crate::disk::blocking;

/// The agent's own credentials, which Nomad's default `env.denylist` keeps from tasks too.
const WITHHELD: [&str; 12] = [
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "CONSUL_HTTP_TOKEN",
    "CONSUL_HTTP_TOKEN_FILE",
    "CONSUL_LICENSE",
    "CONSUL_TOKEN",
    "GOOGLE_APPLICATION_CREDENTIALS",
    "NOMAD_LICENSE",
    "NOMAD_TOKEN",
    "VAULT_LICENSE",
    "VAULT_TOKEN",
];

pub async fn describe(alloc: &Alloc, task: &Task) -> Launch {
    let mut local = inherited();
    if let Some(user) = &task.user {
        log_in(&mut local, user).await;
    }
    let record = alloc.record();
    let task_dir = alloc.directories.task(&task.name);
    let scope = Scope::group(&record.assignment, &alloc.node.info);

    local.retain(|name, _| !scope.variables.contains_key(name));
    let mut set = |name: &str, path: &Path| local.insert(name.into(), path.display().to_string());
    set("NOMAD_ALLOC_DIR", &alloc.directories.shared());
    set("NOMAD_TASK_DIR", &task_dir.join("local"));
    set("NOMAD_SECRETS_DIR", &task_dir.join("secrets"));
    let scope = scope.with_task(task, local);

    let Driver::RawExec(config) = &task.driver;
    let work_dir = config.work_dir.as_ref().map(|dir| task_dir.join(scope.expand(dir)));
    Launch {
        key: alloc.task_key(&task.name),
        command: scope.expand(&config.command),
        args: config.args.iter().map(|arg| scope.expand(arg)).collect(),
        env: scope.variables,
        work_dir: work_dir.unwrap_or_else(|| task_dir.clone()),
        task_dir,
        user: task.user.clone(),
        net: match record.assignment.allocation.network {
            NetworkMode::Host => Net::Host,
            NetworkMode::Bridge => Net::Alloc(alloc.id),
        },
        resources: task.resources,
        logs: task.logs.map(|rotation| Logs { dir: alloc.directories.logs(), rotation }),
        services: record.services_of(&task.name).map(|service| service.id.clone()).collect(),
    }
}

/// A user who cannot be looked up is for the launch to report.
async fn log_in(variables: &mut TextMap, user: &str) {
    let name = user.to_owned();
    let home = blocking(move || User::home_of(&name)).await.ok().flatten();
    variables.remove("HOME");
    variables.extend(home.map(|home| ("HOME".into(), home.display().to_string())));
    variables.extend(["USER", "LOGNAME"].map(|name| (name.into(), user.to_owned())));
}

fn inherited() -> TextMap {
    std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
        .filter(|(name, _)| !name.starts_with("KAFILA_") && !WITHHELD.contains(&name.as_str()))
        .collect()
}
