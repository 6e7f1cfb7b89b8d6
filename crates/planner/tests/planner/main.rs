//! The real planner and route compiler, in a simulated cluster with a simulated clock.
#![cfg(test)]

mod agenda;
mod agents;
mod checker;
mod fixtures;
mod nodes;
mod placement;
mod reach;
mod rollouts;
mod routes;
mod simulation;
mod world;
