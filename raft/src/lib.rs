//! The replicated cluster state, on openraft and sled.
//!
//! Each node runs one [`Replica`]. Any of them takes a [`state::Command`], and all of them hold the
//! [`state::ClusterState`] that results.

mod backup;
mod cluster;
mod error;
mod link;
mod network;
mod protocol;
mod replica;
mod requests;
mod serve;
pub mod state;
mod status;
mod store;
#[cfg(test)]
mod tests;
mod types;

pub use backup::Backup;
pub use cluster::management::{Change, ChangeError, Objection};
pub use error::{FatalError, MAX_COMMAND_BYTES, RequestError};
pub use replica::{BeforeVote, Entry, Options, Replica};
pub use status::{Peer, Status};
#[cfg(feature = "simulation")]
pub use store::simulated;
