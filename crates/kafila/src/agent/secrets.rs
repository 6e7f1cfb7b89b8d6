//! The agent's keys and secrets, from their files.

use std::{
    fs::{self, DirBuilder, File},
    io::Write,
    os::unix::fs::DirBuilderExt,
    path::Path,
};

use anyhow::{Context, Result, bail};
use kafila_trust::{JoinSecret, NodeKey, SealingKey, TrustError};

pub const JOIN_VARIABLE: &str = "KAFILA_JOIN_TOKEN";

pub fn join_secret(file: Option<&Path>) -> Result<Option<JoinSecret>> {
    let (text, origin) = match (file, std::env::var_os(JOIN_VARIABLE)) {
        (Some(_), Some(_)) => bail!("give either {JOIN_VARIABLE} or `join_token_file`, not both"),
        (Some(file), None) => (read(file)?, file.display().to_string()),
        (None, Some(text)) => (text.to_string_lossy().into_owned(), JOIN_VARIABLE.to_owned()),
        (None, None) => return Ok(None),
    };
    JoinSecret::new(&text).map(Some).with_context(|| format!("bad join secret in {origin}"))
}

pub fn node_key(path: &Path) -> Result<NodeKey> {
    create_once(path, NodeKey::generate)?;
    NodeKey::new(&read(path)?).with_context(|| format!("bad node key in {}", path.display()))
}

pub fn sealing_key(path: &Path) -> Result<SealingKey> {
    SealingKey::new(&read(path)?).with_context(|| format!("bad key file {}", path.display()))
}

/// Whole or not at all, and readable by its owner alone.
pub fn create_once(path: &Path, generate: fn() -> Result<String, TrustError>) -> Result<()> {
    let create = || {
        let directory = path.parent().context("it has no directory")?;
        let mut file = tempfile::NamedTempFile::new_in(directory)?;
        file.write_all(generate()?.as_bytes())?;
        file.as_file().sync_all()?;
        file.persist_noclobber(path)?;
        anyhow::Ok(File::open(directory)?.sync_all()?)
    };
    if path.exists() {
        return Ok(());
    }
    create().with_context(|| format!("cannot create {}", path.display()))
}

pub fn read(path: &Path) -> Result<String> {
    fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
}

pub fn make_directory(path: &Path, mode: u32) -> Result<()> {
    let made = DirBuilder::new().recursive(true).mode(mode).create(path);
    made.with_context(|| format!("cannot create {}", path.display()))
}
