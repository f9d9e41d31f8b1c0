//! The changes that can be asked of the cluster's state, and their answers.
//!
//! A write that timed out may still commit, so applying a command twice is harmless. Variants are stored by
//! position: only append.

use std::sync::Arc;
use std::time::Duration;

use gale_topology::Placement;
use gale_wire::worker::WorkerId;
use serde::{Deserialize, Serialize};

use super::{Figures, Member, Submission};

/// A change to the cluster's state.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Command {
    /// A node gives its name and addresses.
    Register(Member),
    /// Adds a topology.
    Submit {
        /// The topology.
        submission: Arc<Submission>,
        /// Whether its spouts start at once.
        active: bool,
    },
    /// Resumes or pauses a topology's spouts.
    SetActive {
        /// The topology's id.
        topology: String,
        /// Whether they should emit.
        active: bool,
    },
    /// Has a topology drain, or removes it if nothing of it runs.
    Kill {
        /// The topology's id.
        topology: String,
        /// The longest that it may take to drain.
        wait: Duration,
    },
    /// Forgets a killed topology.
    Remove {
        /// The topology's id.
        topology: String,
    },
    /// Places a topology. Workers that it changes lose their processes.
    Assign {
        /// The topology's id.
        topology: String,
        /// The revision that this placement replaces.
        replaces: u64,
        /// The new placement.
        placement: Placement,
    },
    /// A supervisor asks for an incarnation with which to fill an empty seat.
    Start {
        /// The topology's id.
        topology: String,
        /// The worker's index.
        index: u32,
        /// The supervisor's node.
        node: String,
        /// Milliseconds since 1970.
        at_millis: u64,
    },
    /// A worker has said hello.
    Listening {
        /// The worker.
        worker: WorkerId,
        /// Its process id.
        pid: u32,
        /// The port on which it accepts links.
        port: u16,
    },
    /// A worker has exited or been given up.
    Vacate {
        /// The worker.
        worker: WorkerId,
        /// What happened to it.
        cause: String,
        /// Milliseconds since 1970.
        at_millis: u64,
    },
    /// Starts a new attempt, because a worker has lost results.
    RollBack {
        /// The topology's id.
        topology: String,
        /// The attempt that lost them.
        attempt: u64,
        /// What happened.
        cause: String,
    },
    /// Every worker has reached the end of input.
    Finish {
        /// The topology's id.
        topology: String,
        /// The attempt in which they did.
        attempt: u64,
        /// The epoch in which they did.
        epoch: u64,
        /// Their totals.
        figures: Arc<Figures>,
        /// Milliseconds since 1970.
        at_millis: u64,
    },
    /// A topology cannot go on.
    Fail {
        /// The topology's id.
        topology: String,
        /// The attempt that failed.
        attempt: u64,
        /// Why.
        cause: String,
        /// Its totals so far.
        figures: Arc<Figures>,
        /// Milliseconds since 1970.
        at_millis: u64,
    },
}

/// What came of a command.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    /// The state is as asked.
    #[default]
    Done,
    /// The topology is stored.
    Submitted {
        /// Its id.
        id: String,
    },
    /// The seat is taken, and its worker may be started.
    Started(WorkerId),
    /// Nothing changed.
    Refused(Refusal),
}

/// Why a command changed nothing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Refusal {
    /// Another topology has the name.
    #[error("a topology named {0} already exists; kill it first or choose another name")]
    NameTaken(String),
    /// Another node has the name.
    #[error("the node at {peer} is already named {name}; choose another with --name")]
    NodeNameTaken {
        /// The name.
        name: String,
        /// The peer address of the node that has it.
        peer: String,
    },
    /// There is no such topology.
    #[error("there is no topology {0}")]
    NoTopology(String),
    /// The topology is killed, finished or failed.
    #[error("topology {0} has ended or been killed; to run it again, kill it and submit it")]
    Over(String),
    /// The command is about an attempt, incarnation or placement that has been replaced.
    #[error("the cluster has moved on since this was decided")]
    Stale,
}
