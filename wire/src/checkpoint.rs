//! How a worker's checkpoints reach the nodes and come back.
//!
//! Checkpoints are numbered from 1, and a topology has one under way at a time. Any worker that has done work
//! starts the next, and tells the others. Each worker saves its tasks' state as one blob, and names it in its
//! reports. When all have, one Raft entry completes the checkpoint and the plan says so. A checkpoint is never
//! given up: if a worker is lost, a new attempt starts from the last complete one.
//!
//! A blob holds either all of a worker's state or the changes since its last one. Nodes do not look inside.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::worker::WorkerId;

/// Opens a connection that saves a blob. Its bytes follow, and the answer is a `Result<Receipt, String>`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Save {
    /// Whose it is.
    pub worker: WorkerId,
    /// In which attempt.
    pub attempt: u64,
    /// The blob's length.
    pub bytes: u64,
}

/// Says that a blob is on enough nodes to survive any tolerated failure.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Receipt {
    /// The blob's content address.
    pub blob: String,
    /// The nodes that hold it.
    pub holders: Vec<String>,
}

/// One worker's share of a checkpoint.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Part {
    /// The checkpoint's number.
    pub checkpoint: u64,
    /// Where it is.
    pub receipt: Receipt,
    /// The blob's length.
    pub bytes: u64,
    /// Whether it stands alone. If not, it extends this worker's chain of blobs since its last full one. The
    /// first of each attempt is full.
    pub full: bool,
    /// The components whose state a later topology must take over, or else be refused.
    pub stateful: Vec<String>,
    /// From the checkpoint's start in this worker until the blob was safe.
    pub took_micros: u64,
    /// The longest that one of its tasks stopped for it.
    pub pause_micros: u64,
}

/// Opens a connection that fetches what an attempt starts from. The answer is a `Result<Restore, String>`,
/// followed by the bytes of each blob in order. After an error or a break, the worker asks again.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Load {
    /// Who asks.
    pub worker: WorkerId,
    /// For which attempt.
    pub attempt: u64,
}

/// What an attempt starts from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Restore {
    /// The last checkpoint that this topology completed, or 0.
    pub checkpoint: u64,
    /// The lengths of each chain's blobs, oldest first. There are none if it starts from nothing.
    pub chains: Vec<Vec<u64>>,
    /// Whether this is the asking worker's own chain, saved by the same tasks. If not, these are all the chains
    /// of some other topology, and the tasks take what falls to them.
    pub own: bool,
    /// Whether sinks may still have to commit what they staged for it.
    pub commits: bool,
    /// The components whose state in these chains is to be passed over.
    pub dropped: BTreeSet<String>,
}
