//! The cluster's state as a backup holds it.

use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::FatalError;
use crate::state::{ClusterState, Piece};
use crate::store::record;

/// All of a backup but its blobs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Backup {
    /// When it was taken, in milliseconds since 1970.
    pub at_millis: u64,
    /// Whether it is one node's last known state, which no majority confirmed.
    pub stale: bool,
    /// The topologies and kept states that it lacks, because no node that answered had their blobs.
    pub left_out: Vec<String>,
    /// The state.
    pub state: ClusterState,
}

impl Backup {
    /// Its bytes, in the format of a node's own snapshots.
    pub fn encode(&self) -> io::Result<Vec<u8>> {
        record::seal(self)
    }

    /// Reads what [`Self::encode`] made.
    pub fn decode(bytes: &[u8]) -> Result<Self, FatalError> {
        record::unseal(bytes, Path::new("the backup"))
    }

    /// The blobs that belong with it, each once, in the order of their hashes.
    pub fn pieces(&self) -> Vec<Piece> {
        let mut pieces: Vec<Piece> = self.state.pieces().collect();
        pieces.sort_by_key(|piece| piece.hash);
        pieces.dedup();
        pieces
    }
}
