//! What can go wrong with a replica.

use std::path::{Path, PathBuf};

use crate::state::LOG_FORMAT;
use crate::store::FORMAT_VERSION;

/// The most bytes that one command may take.
pub const MAX_COMMAND_BYTES: usize = 16 << 20;

/// Why a write or a read barrier gave no answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RequestError {
    /// No leader could confirm a majority. Nothing was done.
    #[error("the cluster has no quorum, so nothing was done; more than half of its voters must be up and connected")]
    NoQuorum,
    /// The command reached a leader and no answer came back. It may still take effect.
    #[error("the leader was lost before it confirmed the change, which may still take effect; check before retrying")]
    Uncertain,
    /// The command is past [`MAX_COMMAND_BYTES`]. Nothing was done.
    #[error("the change is past the limit of {} MiB", MAX_COMMAND_BYTES >> 20)]
    TooLarge,
    /// This replica has been shut down or has failed. Nothing was done.
    #[error("this node is stopping; ask another")]
    Stopped,
}

/// Why a replica cannot start, or cannot go on.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FatalError {
    /// Another replica has the folder open.
    #[error("{} is in use by another node; give each node its own --data-dir", .0.display())]
    InUse(PathBuf),
    /// The data was written by another version of Gale.
    #[error(
        "{} has format {found} and this build reads {FORMAT_VERSION}; use the version of Gale that wrote it",
        path.display()
    )]
    Format {
        /// The file.
        path: PathBuf,
        /// Its format version.
        found: u16,
    },
    /// The data is not what was written.
    #[error("{} is damaged ({cause})", path.display())]
    Corrupt {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        cause: String,
    },
    /// The disk failed or refused.
    #[error("cannot use {}: {cause}; free some space or mend the disk, and start the node again", path.display())]
    Disk {
        /// The file or folder.
        path: PathBuf,
        /// The system's error.
        cause: String,
    },
    /// A node that never votes was given no cluster to belong to.
    #[error("a node that never votes cannot be a cluster by itself; add --join")]
    NoVoter,
    /// The cluster that was to be joined cannot have this node.
    #[error("cannot join through {address}: {cause}")]
    Join {
        /// The member that was asked.
        address: String,
        /// Why not.
        cause: String,
    },
    /// An operator has removed this node, or one with a new data folder has taken its address.
    #[error("this node has been removed from its cluster; it can join as a new member with an empty --data-dir")]
    Removed,
    /// The cluster's log holds commands that this build does not know.
    #[error("the cluster has log format {needed} and this build reads up to {LOG_FORMAT}; run its version of Gale")]
    Outdated {
        /// The cluster's format.
        needed: u16,
    },
    /// This node has founded a cluster of one that is still unused, but its address is a member's of another.
    #[error("the cluster of the node at {through} has a member at this node's address; add --join {through}")]
    Recalled {
        /// A member of that cluster.
        through: String,
    },
    /// Raft itself has stopped.
    #[error("Raft has stopped: {0}")]
    Raft(String),
}

impl FatalError {
    pub(crate) fn corrupt(path: &Path, cause: impl ToString) -> Self {
        Self::Corrupt { path: path.to_owned(), cause: cause.to_string() }
    }

    pub(crate) fn disk(path: &Path, cause: impl ToString) -> Self {
        Self::Disk { path: path.to_owned(), cause: cause.to_string() }
    }

    pub(crate) fn raft(cause: impl ToString) -> Self {
        Self::Raft(cause.to_string())
    }
}
