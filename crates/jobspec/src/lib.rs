//! HCL2 files to job documents and agent settings, with spans.
//!
//! An inner crate of kafila, not a public API.
