//! Docker drops forwarded packets, and no accept in another table overrides that. It leaves the
//! chain `DOCKER-USER` for exceptions. `iptables` reaches that chain whichever backend holds it.

use std::path::{Path, PathBuf};

use super::{links::Names, tool};
use crate::types::Result;

pub fn admit(names: &Names) -> Result<()> {
    let Some(iptables) = with_docker_chain() else { return Ok(()) };
    for rule in rules(names) {
        if edit(&iptables, "--check", &rule).is_err() {
            edit(&iptables, "--insert", &rule)?;
        }
    }
    Ok(())
}

pub fn dismiss(names: &Names) -> Result<()> {
    let Some(iptables) = with_docker_chain() else { return Ok(()) };
    for rule in rules(names) {
        if edit(&iptables, "--check", &rule).is_ok() {
            edit(&iptables, "--delete", &rule)?;
        }
    }
    Ok(())
}

fn with_docker_chain() -> Option<PathBuf> {
    tool::find("iptables").filter(|iptables| edit(iptables, "--list-rules", "").is_ok())
}

fn rules(Names { bridge, tag, .. }: &Names) -> [String; 2] {
    let accept = format!("-m comment --comment {tag} -j ACCEPT");
    [
        format!("-i {bridge} {accept}"),
        format!("-o {bridge} -m conntrack --ctstate RELATED,ESTABLISHED,DNAT {accept}"),
    ]
}

fn edit(iptables: &Path, verb: &str, rule: &str) -> Result<()> {
    let mut arguments = vec!["--wait", "5", verb, "DOCKER-USER"];
    arguments.extend(rule.split_whitespace());
    tool::run(iptables, &arguments, "")
}
