//! What the proxy was last told, kept for its successor: in memory, and on disk for when the agent
//! is away.

use std::{path::PathBuf, sync::Arc, time::Duration};

use kafila_model::Backoff;
use serde::Serialize;
use tokio::{sync::watch, time::timeout};

use crate::{dir, util::blocking};

/// A disk that hangs may delay routing by this much, but not freeze it.
const SAVE_PATIENCE: Duration = Duration::from_secs(5);
const RETRY: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(10));

pub struct Latest<T> {
    path: PathBuf,
    value: watch::Sender<Option<Arc<T>>>,
    /// The last value that was saved, or that failed to be.
    tried: watch::Sender<Option<Arc<T>>>,
}

impl<T: Serialize + Send + Sync + 'static> Latest<T> {
    pub fn new(path: PathBuf) -> Self {
        Self { path, value: watch::Sender::new(None), tried: watch::Sender::new(None) }
    }

    pub fn get(&self) -> Option<Arc<T>> {
        self.value.borrow().clone()
    }

    /// Takes effect at once. The future ends when saving it has been tried.
    pub fn set(&self, value: Arc<T>) -> impl Future<Output = ()> + use<T> {
        self.value.send_replace(Some(value.clone()));
        let mut tried = self.tried.subscribe();
        async move {
            let is_it =
                |tried: &Option<_>| tried.as_ref().is_some_and(|it| Arc::ptr_eq(it, &value));
            timeout(SAVE_PATIENCE, tried.wait_for(is_it)).await.ok();
        }
    }

    /// Never returns.
    pub async fn keep_saved(&self) {
        let (mut values, mut backoff, mut failure) = (self.value.subscribe(), RETRY, None);
        loop {
            let value = values.borrow_and_update().clone();
            if let Some(value) = value {
                let (path, content) = (self.path.clone(), value.clone());
                let outcome = blocking(move || dir::save(&path, &content)).await.err();
                match &outcome {
                    _ if outcome == failure => {}
                    Some(error) => tracing::error!(
                        "{error}; until that works, a proxy that restarts while the agent is down \
                         will be out of date"
                    ),
                    None => tracing::info!("{} is up to date again", self.path.display()),
                }
                failure = outcome;
                self.tried.send_replace(Some(value));
            }
            if failure.is_some() {
                timeout(backoff.next_pause(), values.changed()).await.ok();
            } else {
                backoff.reset();
                values.changed().await.ok();
            }
        }
    }
}
