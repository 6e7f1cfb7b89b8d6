//! Running tasks, through the keeper.

use std::collections::BTreeMap;

use futures_util::FutureExt;
use kafila_model::{Exit, Signal};
use kafila_sys::User;

use super::Host;
use crate::{
    keeper::{Account, Request},
    record::RunId,
    types::{Context, HostError, Launch, TaskKey, TaskRun, Usage},
    util::{blocking, lock, log_failure},
};

impl Host {
    /// Returns once the program has been executed. It replaces the key's run, which must have ended.
    pub async fn launch(&self, launch: Launch) -> Result<(), HostError> {
        let user = match launch.user.clone() {
            Some(name) => Some(blocking(move || account(&name)).await?),
            None => None,
        };
        let key = launch.key.clone();
        let request =
            Request::Launch { launch: launch.into(), user, run: RunId(fastrand::u64(..)) };
        // Before, in case this is cancelled; after, in case a wait began meanwhile.
        lock(&self.0.waits).remove(&key);
        let launched = self.0.keeper.call_to_the_end(&request).await;
        lock(&self.0.waits).remove(&key);
        launched
    }

    /// The latest run of each task, until its allocation is released.
    pub async fn known_tasks(&self) -> BTreeMap<TaskKey, TaskRun> {
        self.0.keeper.insist::<Vec<_>>(&Request::Tasks).await.into_iter().flatten().collect()
    }

    /// Returns once the task's leftovers are killed and its output is on disk. It is safe to
    /// cancel. An unknown key has exited with [`Exit::Unknown`].
    pub async fn wait(&self, key: &TaskKey) -> Exit {
        let ask = || {
            let (keeper, request) = (self.0.keeper.clone(), Request::Wait(key.clone()));
            async move { keeper.await_event(&request).await.unwrap_or(Exit::Unknown) }
                .boxed()
                .shared()
        };
        let exit = lock(&self.0.waits).entry(key.clone()).or_insert_with(ask).clone();
        exit.await
    }

    /// [`Signal::Kill`] goes to every process of the task, and the others to its first.
    pub async fn signal(&self, key: &TaskKey, signal: Signal) {
        log_failure(self.0.keeper.call(&Request::Signal(key.clone(), signal)).await);
    }

    /// `None` unless it is running.
    pub async fn usage(&self, key: &TaskKey) -> Option<Usage> {
        self.0.keeper.call(&Request::Usage(key.clone())).await.ok().flatten()
    }
}

/// The user's ID and that of its group.
pub fn user_ids(name: &str) -> Result<(u32, u32), HostError> {
    account(name).map(|account| (account.uid, account.gid))
}

fn account(name: &str) -> Result<Account, HostError> {
    let user = kafila_sys::find_user(name).cannot(format_args!("look up user {name:?}"))?;
    let User { uid, gid, groups } =
        user.ok_or_else(|| HostError(format!("this node has no user {name:?}")))?;
    Ok(Account { uid, gid, groups })
}
