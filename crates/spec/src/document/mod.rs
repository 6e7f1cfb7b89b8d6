//! Nomad's job document, whole: what kafila will not run can still be read and printed.

mod connect;
mod group;
mod job;
mod service;
mod task;

use std::collections::BTreeMap;

pub use connect::*;
pub use group::*;
pub use job::*;
pub use service::*;
pub use task::*;

/// Settings whose meaning belongs to a driver or a proxy.
pub type Config = BTreeMap<String, serde_json::Value>;
