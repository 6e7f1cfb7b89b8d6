//! Durable, revisioned key-value storage.
//!
//! An inner crate of kafila, not a public API.
