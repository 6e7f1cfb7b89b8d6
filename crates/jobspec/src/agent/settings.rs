//! Every key of an agent file that has a meaning here.

use std::{collections::BTreeSet, net::IpAddr, path::PathBuf, time::Duration};

use ipnet::Ipv4Net;

use super::AgentFile;
use crate::{duration, eval::Value};

pub(super) type Setting = (&'static str, Meaning);

pub(super) enum Meaning {
    Value(fn(&mut AgentFile, &Value) -> Result<(), String>),
    Block(&'static [Setting]),
    /// A protection that kafila lacks: these switches, and why the agent stops if one is on.
    Unsafe(&'static [&'static str], &'static str),
}

/// Stores a value in a field of the file, read as that field's type.
macro_rules! set {
    ($($field:ident).+) => {
        Meaning::Value(|file, value| Read::read(value).map(|read| file.$($field).+ = read))
    };
}

pub(super) const FILE: &[Setting] = &[
    ("name", set!(name)),
    ("region", set!(region)),
    ("datacenter", set!(datacenter)),
    ("data_dir", set!(data_dir)),
    ("log_level", set!(log_level)),
    ("bind_addr", set!(bind_addr)),
    ("join_token_file", set!(join_token_file)),
    ("addresses", Meaning::Block(&[("http", set!(addresses.http)), ("rpc", set!(addresses.rpc))])),
    ("advertise", Meaning::Block(&[("rpc", set!(advertise.rpc))])),
    ("ports", Meaning::Block(PORTS)),
    ("server", Meaning::Block(SERVER)),
    ("client", Meaning::Block(CLIENT)),
    ("store", Meaning::Block(STORE)),
    ("plugin", Meaning::Block(&[("raw_exec", Meaning::Block(RAW_EXEC))])),
    ("acl", Meaning::Unsafe(&["enabled"], NO_ACL)),
    ("tls", Meaning::Unsafe(&["http", "rpc"], NO_TLS)),
];

const NO_ACL: &str = "kafila does not support ACLs, and will not run as if it enforced them";
const NO_TLS: &str = "kafila does not support this block, and will not run as if it did: its APIs \
                      are plain HTTP on loopback, and nodes use certificates that it issues itself";

const PORTS: &[Setting] = &[
    ("http", set!(ports.http)),
    ("rpc", set!(ports.rpc)),
    ("consul", set!(ports.consul)),
    ("mesh", set!(ports.mesh)),
];

const SERVER: &[Setting] = &[
    ("enabled", set!(server.enabled)),
    ("heartbeat_grace", set!(server.heartbeat_grace)),
    ("key_file", set!(server.key_file)),
    ("certificate_lifetime", set!(server.certificate_lifetime)),
];

const CLIENT: &[Setting] = &[
    ("enabled", set!(client.enabled)),
    ("servers", set!(client.servers)),
    ("server_join", Meaning::Block(&[("retry_join", set!(client.servers))])),
    ("node_pool", set!(client.node_pool)),
    ("node_class", set!(client.node_class)),
    ("meta", Meaning::Value(add_meta)),
    ("network_interface", set!(client.network_interface)),
    ("cpu_total_compute", set!(client.cpu_total_compute)),
    ("memory_total_mb", set!(client.memory_total_mb)),
    ("disk_total_mb", set!(client.disk_total_mb)),
    ("min_dynamic_port", set!(client.min_dynamic_port)),
    ("max_dynamic_port", set!(client.max_dynamic_port)),
    ("bridge_network_subnet", set!(client.bridge_network_subnet)),
    ("reserved", Meaning::Block(RESERVED)),
    ("options", Meaning::Block(&[("driver.raw_exec.enable", set!(raw_exec_enabled))])),
];

const RESERVED: &[Setting] = &[
    ("cpu", set!(client.reserved.cpu)),
    ("memory", set!(client.reserved.memory)),
    ("disk", set!(client.reserved.disk)),
    ("reserved_ports", set!(client.reserved.reserved_ports)),
];

const STORE: &[Setting] = &[
    ("etcd", set!(store.etcd)),
    ("prefix", set!(store.prefix)),
    ("ca_file", set!(store.ca_file)),
    ("cert_file", set!(store.cert_file)),
    ("key_file", set!(store.key_file)),
    ("username", set!(store.username)),
    ("password_file", set!(store.password_file)),
];

const RAW_EXEC: &[Setting] = &[(
    "config",
    Meaning::Block(&[
        ("enabled", set!(raw_exec_enabled)),
        ("denied_host_uids", Meaning::Value(no_denials)),
        ("denied_host_gids", Meaning::Value(no_denials)),
        ("denied_envvars", Meaning::Value(no_denials)),
    ]),
)];

fn no_denials(_: &mut AgentFile, _: &Value) -> Result<(), String> {
    Err("kafila does not support this restriction, and will not run tasks without it".into())
}

/// Each file adds to the others' keys.
fn add_meta(file: &mut AgentFile, meta: &Value) -> Result<(), String> {
    for (key, value) in meta.as_map()? {
        let value = value.to_text().map_err(|reason| format!("{key:?}: {reason}"))?;
        file.client.meta.insert(key.clone(), value);
    }
    Ok(())
}

trait Read: Sized {
    fn read(value: &Value) -> Result<Self, String>;
}

macro_rules! readers {
    ($($type:ty: |$value:ident| $body:expr;)*) => {$(
        impl Read for $type {
            fn read($value: &Value) -> Result<Self, String> {
                $body
            }
        }
    )*};
}

readers! {
    bool: |value| value.to_bool();
    String: |value| value.to_text();
    PathBuf: |value| value.to_text().map(Into::into);
    Vec<String>: |value| value.as_list()?.iter().map(Value::to_text).collect();
    u16: |value| parse(value, "a port from 0 to 65535");
    u64: |value| parse(value, "a whole number that is not negative");
    IpAddr: |value| parse(value, "an IP address");
    Ipv4Net: |value| parse(value, "a subnet, such as \"172.26.64.0/20\"");
    Duration: |value| positive_duration(value);
    BTreeSet<u16>: |value| port_ranges(value);
}

impl<T: Read> Read for Option<T> {
    fn read(value: &Value) -> Result<Self, String> {
        T::read(value).map(Some)
    }
}

fn parse<T: std::str::FromStr>(value: &Value, expected: &str) -> Result<T, String> {
    let parsed = value.to_text().ok().and_then(|text| text.parse().ok());
    parsed.ok_or_else(|| value.mismatch(expected))
}

fn positive_duration(value: &Value) -> Result<Duration, String> {
    match duration::parse(&value.to_text()?)?.try_into() {
        Ok(nanos @ 1..) => Ok(Duration::from_nanos(nanos)),
        _ => Err(value.mismatch("a duration above zero")),
    }
}

fn port_ranges(value: &Value) -> Result<BTreeSet<u16>, String> {
    let mut ports = BTreeSet::new();
    for part in value.to_text()?.split(',').filter(|part| !part.trim().is_empty()) {
        let (low, high) = part.split_once('-').unwrap_or((part, part));
        match (low.trim().parse::<u16>(), high.trim().parse()) {
            (Ok(low), Ok(high)) if low <= high => ports.extend(low..=high),
            _ => return Err(value.mismatch("ports and ranges, such as \"22,8500-8600\"")),
        }
    }
    Ok(ports)
}
