//! Nomad's and Consul's HTTP APIs, as translations of the snapshot.
//!
//! An inner crate of kafila, not a public API.
