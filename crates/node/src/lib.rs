//! The node agent: runs what the server assigns, checks it and reports.
//!
//! An inner crate of kafila, not a public API.
