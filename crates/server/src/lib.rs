//! The control plane: keeps the snapshot, commits plans and feeds the nodes.
//!
//! An inner crate of kafila, not a public API.
