//! Snapshot to plan: placement, rollouts and rescheduling.
//!
//! An inner crate of kafila, not a public API.
