//! The control plane under seeded, deterministic simulation.
//!
//! Raft, Nimbus, the supervisor, heartbeats and each worker's session are the real ones. The network, disks, clocks,
//! processes and blobs are not. `docs/contributing.md` says how to run it.
#![cfg_attr(not(target_os = "linux"), allow(dead_code))]

mod clients;
mod faults;
mod healing;
mod history;
mod load;
mod network;
mod node;
pub mod operating_system;
mod operator;
mod processes;
mod run;
mod system;
#[cfg(target_os = "linux")]
mod tests;
mod worker;
mod world;
