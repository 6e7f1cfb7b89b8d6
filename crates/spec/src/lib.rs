//! Nomad's JSON job document: its shape, its defaults, and what kafila makes of it.
//!
//! An inner crate of kafila, not a public API.
