//! What allocations need from Linux: the keeper, cgroups, networks and the proxy's process.
//!
//! An inner crate of kafila, not a public API.
