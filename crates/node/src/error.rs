use std::{
    io,
    path::{Path, PathBuf},
};

use kafila_host::HostError;

/// Why a node cannot start.
#[derive(Debug, thiserror::Error)]
pub enum NodeError {
    #[error("cannot use {}: {error}", path.display())]
    File { path: PathBuf, error: io::Error },
    #[error("another agent is using {}", .0.display())]
    Locked(PathBuf),
    #[error("{} is in format {found:?}, which this version of kafila cannot read", dir.display())]
    Format { dir: PathBuf, found: String },
    #[error("{} belongs to node {found}, whose key is gone; restore the key, or remove the directory", dir.display())]
    OtherNode { dir: PathBuf, found: String },
    #[error("cannot list the network interfaces: {0}")]
    Interfaces(io::Error),
    #[error("network interface {name:?} has no address; those with one are: {}", known.join(", "))]
    NoAddress { name: String, known: Vec<String> },
    #[error("cannot watch log files: {0}")]
    Inotify(io::Error),
    #[error(transparent)]
    Host(#[from] HostError),
}

impl NodeError {
    pub(crate) fn at<E: Into<io::Error>>(path: &Path) -> impl FnOnce(E) -> Self {
        move |error| Self::File { path: path.to_owned(), error: error.into() }
    }
}
