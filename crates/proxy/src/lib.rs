//! The data plane: sidecars, gateways and path probes, driven by a table.
//!
//! An inner crate of kafila, not a public API.
