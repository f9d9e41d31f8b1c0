//! What replicas ask of each other. Each request is one frame, answered by one frame of `Result<_, Rejection>`.

use openraft::raft::{AppendEntriesRequest, TransferLeaderRequest, VoteRequest};
use serde::{Deserialize, Serialize};

use crate::cluster::founding::Step;
use crate::state::Command;
use crate::types::{Types, Vote};
use crate::{Change, Objection, Peer};

#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    /// For whoever listens at an address. Answered with a [`Standing`](crate::cluster::founding::Standing).
    Anyone { asker: u64, step: Step },
    /// For one node of one cluster. An address proves nothing: another node may have it by now.
    Member { cluster: u64, id: u64, from: String, call: Call },
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Call {
    Append(AppendEntriesRequest<Types>),
    Vote(VoteRequest<Types>),
    PreVote(VoteRequest<Types>),
    /// Followed by this many raw bytes, since a snapshot may be larger than a frame.
    Snapshot {
        vote: Vote,
        bytes: u64,
    },
    /// Answered with the index that a linearizable read must wait for.
    ReadIndex,
    /// Answered with the command's index and outcome.
    Write(Command),
    /// Asks the leader to make this a member.
    Admit(Peer),
    TransferLeader(TransferLeaderRequest<Types>),
    /// For the leader.
    Change(Change),
}

#[derive(Debug, Serialize, Deserialize, thiserror::Error)]
pub(crate) enum Rejection {
    #[error("a new node has taken the place of the one that was there")]
    OtherNode,
    #[error("that node belongs to another cluster")]
    OtherCluster,
    /// Nothing was done.
    #[error("that node is not the leader of a majority")]
    NotLeader,
    /// The request may have taken effect.
    #[error("{0}")]
    Failed(String),
    #[error(transparent)]
    Objection(#[from] Objection),
}

impl Rejection {
    pub(crate) fn failed(cause: impl ToString) -> Self {
        Self::Failed(cause.to_string())
    }
}
