//! Nomad's agent file, as far as it means anything to kafila.

mod entry;
mod settings;

use std::{collections::BTreeSet, net::IpAddr, path::PathBuf, time::Duration};

use ipnet::Ipv4Net;
use kafila_model::TextMap;
use kafila_spec::nearest;

use self::{
    entry::{Content, Entry},
    settings::{Meaning, Setting},
};
use crate::{Diagnostics, Severity, Source, eval::Value, syntax};

/// What the files say. Defaults are the agent's to apply.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct AgentFile {
    pub name: Option<String>,
    pub region: Option<String>,
    pub datacenter: Option<String>,
    pub data_dir: Option<PathBuf>,
    pub log_level: Option<String>,
    pub bind_addr: Option<IpAddr>,
    pub join_token_file: Option<PathBuf>,
    pub addresses: Addresses,
    pub advertise: Advertise,
    pub ports: Ports,
    pub server: ServerBlock,
    pub client: ClientBlock,
    pub store: StoreBlock,
    pub raw_exec_enabled: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Addresses {
    pub http: Option<IpAddr>,
    pub rpc: Option<IpAddr>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Advertise {
    /// A host, with or without a port.
    pub rpc: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Ports {
    pub http: Option<u16>,
    pub rpc: Option<u16>,
    pub consul: Option<u16>,
    pub mesh: Option<u16>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ServerBlock {
    pub enabled: bool,
    pub heartbeat_grace: Option<Duration>,
    pub key_file: Option<PathBuf>,
    pub certificate_lifetime: Option<Duration>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ClientBlock {
    pub enabled: bool,
    pub servers: Vec<String>,
    pub node_pool: Option<String>,
    pub node_class: Option<String>,
    pub meta: TextMap,
    pub network_interface: Option<String>,
    pub cpu_total_compute: Option<u64>,
    pub memory_total_mb: Option<u64>,
    pub disk_total_mb: Option<u64>,
    pub min_dynamic_port: Option<u16>,
    pub max_dynamic_port: Option<u16>,
    pub bridge_network_subnet: Option<Ipv4Net>,
    pub reserved: Reserved,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reserved {
    pub cpu: Option<u64>,
    pub memory: Option<u64>,
    pub disk: Option<u64>,
    pub reserved_ports: BTreeSet<u16>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct StoreBlock {
    pub etcd: Vec<String>,
    pub prefix: Option<String>,
    pub ca_file: Option<PathBuf>,
    pub cert_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
    pub username: Option<String>,
    pub password_file: Option<PathBuf>,
}

/// Later files win. Gives the settings, and warnings about those that mean nothing here.
pub fn parse_agent(sources: &[Source]) -> Result<(AgentFile, Diagnostics), Diagnostics> {
    let mut reader = Reader::default();
    for source in sources {
        syntax::on_deep_stack(source, || {
            if let Content::Entries(entries) = entry::read(source)? {
                reader.block(source, "", settings::FILE, &entries);
            }
            Ok(())
        })?;
    }
    reader.errors.unless_any((reader.file, reader.warnings))
}

#[derive(Default)]
struct Reader {
    file: AgentFile,
    errors: Diagnostics,
    warnings: Diagnostics,
    warned: BTreeSet<String>,
}

impl Reader {
    fn block(&mut self, source: &Source, prefix: &str, settings: &[Setting], entries: &[Entry]) {
        for entry in entries {
            let path = format!("{prefix}{}", entry.name.escape_debug());
            let error = |reason| source.error(entry.span.clone(), format!("`{path}`: {reason}"));
            let meaning = settings.iter().find(|(name, _)| *name == entry.name).map(|(_, it)| it);
            let outcome = match (meaning, &entry.content) {
                (Some(Meaning::Block(inner)), Content::Entries(entries)) => {
                    self.block(source, &format!("{path}."), inner, entries);
                    Ok(())
                }
                (Some(Meaning::Block(_)), Content::Value(value)) => Err(value.mismatch("a block")),
                (Some(Meaning::Value(set)), content) => set(&mut self.file, &content.to_value()),
                (Some(Meaning::Unsafe(switches, reason)), content)
                    if content.turns_on(switches) =>
                {
                    Err((*reason).into())
                }
                (Some(Meaning::Unsafe(..)), _) => Ok(()),
                (None, _) => {
                    self.ignore(source, path.clone(), entry, settings);
                    Ok(())
                }
            };
            self.errors.keep(outcome.map_err(error));
        }
    }

    fn ignore(&mut self, source: &Source, path: String, entry: &Entry, known: &[Setting]) {
        let message = format!("`{path}` means nothing to kafila, and is ignored");
        let likely = nearest(&entry.name, known.iter().map(|(name, _)| *name));
        if self.warned.insert(path) {
            let warning = source.error(entry.span.clone(), message).severity(Severity::Warning);
            self.warnings.push(warning.help(likely.map(|name| format!("did you mean `{name}`?"))));
        }
    }
}

impl Content {
    fn to_value(&self) -> Value {
        match self {
            Self::Value(value) => value.clone(),
            Self::Entries(entries) => Value::Map(
                entries.iter().map(|it| (it.name.clone(), it.content.to_value())).collect(),
            ),
        }
    }

    /// Whether any of the switches is anything but plainly off.
    fn turns_on(&self, switches: &[&str]) -> bool {
        let Self::Entries(entries) = self else { return true };
        let switches = entries.iter().filter(|entry| switches.contains(&entry.name.as_str()));
        switches.map(|switch| switch.content.to_value().to_bool()).any(|on| on != Ok(false))
    }
}
