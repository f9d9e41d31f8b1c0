//! The changes that can be asked of the cluster's state, and their answers.
//!
//! A write that timed out may still commit, so applying a command twice is harmless. Variants are stored by
//! position: only append.

use std::sync::Arc;
use std::time::Duration;

use gale_topology::Placement;
use gale_wire::worker::WorkerId;
use serde::{Deserialize, Serialize};

use super::{Facts, Figures, Member, Origin, RestoreStep, RosterCommand, Share, Step, Submission};

/// A change to the cluster's state.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Command {
    /// A node gives its name and addresses.
    Register(Member),
    /// Revokes a token, or changes a topology's secret.
    Security(super::SecurityCommand),
    /// Adds a topology.
    Submit {
        /// The topology.
        submission: Arc<Submission>,
        /// Whether its spouts start at once.
        active: bool,
        /// The state that it starts from.
        origin: Origin,
    },
    /// Resumes or pauses a topology's spouts. Resuming a failed topology starts it from its last checkpoint.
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
        /// Milliseconds since 1970.
        at_millis: u64,
    },
    /// Forgets a killed topology, apart from its state.
    Remove {
        /// The topology's id.
        topology: String,
        /// The latest checkpoint that all of its sinks are known to have committed.
        committed: u64,
        /// Milliseconds since 1970.
        at_millis: u64,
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
        /// See [`WorkerId::generation`].
        generation: u32,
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
        /// The latest checkpoint that all of its sinks are known to have committed.
        committed: u64,
        /// Milliseconds since 1970.
        at_millis: u64,
    },
    /// Every worker has saved its share of the next checkpoint.
    Checkpoint {
        /// The topology's id.
        topology: String,
        /// The attempt in which they did.
        attempt: u64,
        /// The epoch in which they did.
        epoch: u64,
        /// Its number, components and timings.
        facts: Facts,
        /// One for each worker.
        shares: Vec<Share>,
    },
    /// Has a topology take checkpoints at once, up to this one.
    WantCheckpoint {
        /// The topology's id.
        topology: String,
        /// The checkpoint's number.
        number: u64,
    },
    /// Takes a step in a rebalance, an update or the like.
    Change {
        /// The topology's id.
        topology: String,
        /// The number of the version that the change makes.
        version: u32,
        /// The step.
        step: Step,
    },
    /// Drops the state that was kept of a killed topology.
    Expire {
        /// The id that the topology had.
        topology: String,
    },
    /// Sends less important topologies back to waiting, to make room for one.
    Evict {
        /// The id of the topology that needs the room.
        topology: String,
        /// Each one's id, and the revision of the placement that it gives up.
        victims: Vec<(String, u64)>,
    },
    /// Changes what is known about nodes.
    Roster(RosterCommand),
    /// Takes in a backup.
    Restore(RestoreStep),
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
    /// It is about a token or a secret.
    #[error(transparent)]
    Security(#[from] super::SecurityRefusal),
    /// There is no such topology.
    #[error("there is no topology {0}")]
    NoTopology(String),
    /// The topology is killed, finished or failed.
    #[error("topology {0} has ended or been killed; to run it again, kill it and submit it")]
    Over(String),
    /// The command is about an attempt, incarnation or placement that has been replaced.
    #[error("the cluster has moved on since this was decided")]
    Stale,
    /// Another topology serves the DRPC function.
    #[error("the function `{function}` is already served by {by}; kill that first or choose another name")]
    FunctionTaken {
        /// The function.
        function: String,
        /// The other topology's name.
        by: String,
    },
    /// State is kept under the name, and the submission does not say what should become of it.
    #[error(
        "the state of the killed topology {0} is kept; submit with --resume to carry on from it, or with --fresh to \
         drop it (over HTTP, ?resume=true or ?fresh=true)"
    )]
    StateKept(String),
    /// There is nothing to resume.
    #[error("no state is kept under the name {0}; `gale list` shows what is kept, and --fresh starts from nothing")]
    NothingKept(String),
    /// The new topology lacks components that have state.
    #[error("the saved state belongs to components that this topology lacks: {0}; give them the same ids as before")]
    StateWithoutComponent(String),
    /// Another change to the topology is under way.
    #[error("topology {0} is in the middle of another change; `gale history {0}` shows how far that has come")]
    Changing(String),
    /// A new version has no place for the state of these components.
    #[error(
        "the new version would lose the state of `{ids}`; keep each id on a component of the same kind, or give the \
         state up with --drop-state {list} (over HTTP, ?dropState={list})",
        ids = .0.join("`, `"),
        list = .0.join(",")
    )]
    StateWouldBeLost(Vec<String>),
    /// The topology neither saves state nor can take any over.
    #[error("topology {0} has no managed state and no spout that rewinds, so it has no checkpoints or savepoints")]
    NoCheckpoints(String),
    /// The node has been removed.
    #[error("{}", crate::FatalError::Removed)]
    NodeRemoved,
    /// A restore would overwrite something.
    #[error("this cluster has topologies or kept state; restore into a cluster whose nodes began with empty folders")]
    NotEmpty,
    /// Some node could not read the command.
    #[error("this needs log format {0}, which waits until every node offers it; `gale cluster status` shows which do")]
    LogFormat(u16),
}
