//! What the cluster knows about one topology.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use gale_topology::{Placement, TaskId, Topology};
use gale_wire::report::{TaskError, TaskReport};
use gale_wire::worker::{Mode, Peer, Plan, WorkerId};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Changes, Checkpoint};

/// A submitted topology.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TopologyRecord {
    /// `name-number-epochSeconds`, as in Storm.
    pub id: String,
    /// The version that runs.
    pub submission: Arc<Submission>,
    /// What it should be doing.
    pub status: Status,
    /// Who runs what. It has no workers until the topology is first placed.
    pub placement: Placement,
    /// Rises with each new placement.
    pub revision: u64,
    /// One for each worker of the placement.
    pub seats: Vec<Seat>,
    /// Counts from 1, and rises with each rollback.
    pub attempt: u64,
    /// The highest incarnation issued.
    pub last_incarnation: u64,
    /// What a new attempt starts from.
    pub checkpoint: Option<Arc<Checkpoint>>,
    /// See [`Plan::wanted_checkpoint`].
    pub wanted_checkpoint: u64,
    /// The causes of the rollbacks that workers have asked for since the last checkpoint, oldest first.
    pub rollbacks: VecDeque<String>,
    /// The final figures, once it has finished or failed.
    pub figures: Option<Arc<Figures>>,
    /// When it finished or failed, in milliseconds since 1970.
    pub ended_at_millis: Option<u64>,
    /// See [`WorkerId::generation`].
    pub generation: u32,
    /// Its versions, and any change that is under way.
    pub changes: Changes,
}

/// A checked topology, with its files safely stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Submission {
    /// A random name for this request, so that a retry is not taken for a second topology.
    pub request: String,
    /// The topology.
    pub spec: Spec,
    /// The gzipped tar archive of the files sent with it.
    pub resources: Option<Blob>,
    /// The author's binary.
    pub binary: Option<Blob>,
    /// Where each component that names an absolute path may run.
    pub sites: BTreeMap<String, Site>,
    /// What its author was told.
    pub notes: Vec<String>,
    /// When it was submitted, in milliseconds since 1970.
    pub at_millis: u64,
}

impl Submission {
    /// The blobs that it refers to.
    pub fn blobs(&self) -> impl Iterator<Item = &Blob> {
        self.resources.iter().chain(&self.binary)
    }
}

/// The nodes on which a component's paths were seen to mean the same thing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Site {
    /// Their names.
    pub nodes: BTreeSet<String>,
    /// Why there is only one, if the nodes differed.
    pub reason: Option<String>,
}

/// A topology that is stored as JSON text, so that its types can gain fields.
#[derive(Clone, Debug, PartialEq)]
pub struct Spec {
    text: String,
    topology: Topology,
}

impl Spec {
    /// Fails for a topology whose text could not be read back, which must never enter the log.
    pub fn new(topology: &Topology) -> Result<Self, serde_json::Error> {
        Self::parse(serde_json::to_string(topology)?)
    }

    fn parse(text: String) -> Result<Self, serde_json::Error> {
        Ok(Self { topology: serde_json::from_str(&text)?, text })
    }

    /// The topology.
    pub fn topology(&self) -> &Topology {
        &self.topology
    }

    /// The JSON text.
    pub fn text(&self) -> &str {
        &self.text
    }
}

impl Serialize for Spec {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.text)
    }
}

impl<'de> Deserialize<'de> for Spec {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::parse(String::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}

/// A file that nodes keep outside Raft.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Blob {
    /// The SHA-256 of its content.
    pub hash: [u8; 32],
    /// Its length in bytes.
    pub size: u64,
    /// The peer addresses of the nodes that had it on disk when it was submitted.
    pub holders: Vec<String>,
}

/// What a topology should be doing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Status {
    /// Its spouts emit.
    Active,
    /// Its spouts are paused.
    Inactive,
    /// It drains, and is then removed.
    Killed {
        /// The longest that it may take to drain.
        wait: Duration,
    },
    /// All of its input has been processed.
    Finished,
    /// It met an error that no retry can mend.
    Failed {
        /// The error.
        cause: String,
    },
}

impl Status {
    /// Whether the topology's workers should be running.
    pub fn wants_workers(&self) -> bool {
        matches!(self, Self::Active | Self::Inactive | Self::Killed { .. })
    }
}

/// The place of one worker, which successive processes fill.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Seat {
    /// The process that has it now.
    pub process: Option<Process>,
    /// How many processes it has lost.
    pub exits: u32,
    /// How it lost the last one.
    pub last_exit: Option<Exit>,
}

/// One start of a worker.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Process {
    /// See [`WorkerId::incarnation`].
    pub incarnation: u64,
    /// When it was started, in milliseconds since 1970.
    pub started_at_millis: u64,
    /// Known once it has said hello.
    pub listener: Option<Listener>,
}

/// Where a worker is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Listener {
    /// Its node's host.
    pub host: String,
    /// The port on which it accepts links.
    pub port: u16,
    /// Its process id.
    pub pid: u32,
}

/// The loss of a worker's process.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Exit {
    /// The node that it ran on.
    pub node: String,
    /// Its exit status and last words, or why it was given up.
    pub cause: String,
    /// When, in milliseconds since 1970.
    pub at_millis: u64,
}

/// A topology's totals.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Figures {
    /// Each task's totals, without their errors.
    pub tasks: BTreeMap<TaskId, TaskReport>,
    /// Each task's latest errors from any attempt, oldest first.
    pub errors: BTreeMap<TaskId, Vec<PlacedError>>,
}

/// A task's error, with the worker that met it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PlacedError {
    /// The error.
    pub error: TaskError,
    /// The node's name.
    pub node: String,
    /// The worker's port.
    pub port: u16,
}

impl TopologyRecord {
    /// The graph and its settings.
    pub fn topology(&self) -> &Topology {
        self.submission.spec.topology()
    }

    /// This worker's process, if it is the current incarnation.
    pub fn process(&self, worker: &WorkerId) -> Option<&Process> {
        let process = self.seats.get(worker.index as usize)?.process.as_ref()?;
        (process.incarnation == worker.incarnation).then_some(process)
    }

    /// Each worker's index and node, with its id if it has a process.
    pub fn workers(&self) -> impl Iterator<Item = (u32, &str, Option<WorkerId>)> {
        (0..).zip(self.placement.workers.iter().zip(&self.seats)).map(|(index, (slot, seat))| {
            let id = |process: &Process| WorkerId {
                topology: self.id.clone(),
                index,
                incarnation: process.incarnation,
                generation: self.generation,
            };
            (index, slot.node.as_str(), seat.process.as_ref().map(id))
        })
    }

    /// What its workers act on.
    pub fn plan(&self) -> Plan {
        let peer = |seat: &Seat| {
            let process = seat.process.as_ref()?;
            let Listener { host, port, .. } = process.listener.as_ref()?;
            Some(Peer { incarnation: process.incarnation, address: format!("{host}:{port}") })
        };
        let mode = match self.status {
            _ if self.is_handing_over() => Mode::Killed,
            Status::Active => Mode::Active,
            Status::Inactive => Mode::Inactive,
            Status::Killed { .. } | Status::Finished | Status::Failed { .. } => Mode::Killed,
        };
        let peers = self.seats.iter().map(peer).collect();
        let (checkpoint, wanted_checkpoint) = (self.checkpoint_number(), self.wanted_checkpoint);
        let (placement, amendment) = (self.placement.clone(), self.changes.amendment.clone());
        Plan { attempt: self.attempt, checkpoint, wanted_checkpoint, mode, placement, peers, amendment }
    }
}
