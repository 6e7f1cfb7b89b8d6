//! The system calls that Rust cannot check.
//!
//! An inner crate of kafila, not a public API.
