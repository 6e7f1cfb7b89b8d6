//! Running the machine's firewall commands.

use std::{
    env,
    io::Write,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use crate::{
    types::{Context, HostError, Result},
    util::find_program,
};

pub fn find(name: &str) -> Option<PathBuf> {
    find_program(name, env::var_os("PATH").as_deref())
}

pub fn run(program: &Path, arguments: &[&str], input: &str) -> Result<()> {
    let action = format!("run {}", program.display());
    let mut command = Command::new(program);
    command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped());
    let mut child = command.spawn().cannot(&action)?;
    if let Some(mut stdin) = child.stdin.take() {
        // If it stops reading, its own complaint says more than a broken pipe would.
        stdin.write_all(input.as_bytes()).ok();
    }
    let output = child.wait_with_output().cannot(&action)?;
    if output.status.success() {
        return Ok(());
    }
    let complaint = String::from_utf8_lossy(&output.stderr);
    let complaint = complaint.lines().next().map_or(output.status.to_string(), str::to_owned);
    Err(HostError(format!("cannot {action}: {complaint}")))
}
