//! What passes between a worker and a node.
//!
//! A supervisor starts a worker with [`WORKER_VARIABLE`] set and writes one [`Boot`] frame to its standard
//! input. The worker then dials a node's peer address, sends [`Opening::Session`], and from then on sends
//! [`WorkerReport`](crate::report::WorkerReport)s and obeys [`Directive`]s. It redials for as long as it lives,
//! so that it outlives its node's process.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use gale_topology::Placement;
use serde::{Deserialize, Serialize};

/// The environment variable that makes a binary run as a worker.
pub const WORKER_VARIABLE: &str = "GALE_WORKER";

/// With no cluster, a topology's secrets are the environment variables whose names start with this.
pub const SECRET_VARIABLE_PREFIX: &str = "GALE_SECRET_";

/// The fewest bytes in a topology's secret. A shorter one could not be told from other text in a log.
pub const SHORTEST_SECRET: usize = 4;

/// The most bytes in a topology's secret.
pub const LONGEST_SECRET: usize = 64 << 10;

/// The longest time between a worker's reports. A change of phase is reported at once.
pub const REPORT_INTERVAL: Duration = Duration::from_millis(500);

/// A node that is in touch with the leader repeats the plan, at most this often and at least half as often.
pub const PLAN_INTERVAL: Duration = Duration::from_millis(450);

/// One start of one worker.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct WorkerId {
    /// The topology's id.
    pub topology: String,
    /// The worker's index in the placement.
    pub index: u32,
    /// Issued through Raft for each start, and higher than any before it in this topology.
    pub incarnation: u64,
    /// Which set of workers it belongs to. It is 0 until a rebalance or an update replaces them all.
    pub generation: u32,
}

impl WorkerId {
    /// See [`home`].
    pub fn home(&self) -> String {
        home(&self.topology, self.generation)
    }
}

/// The name of the folder in which a node keeps the files and logs of one generation of a topology's workers.
pub fn home(topology: &str, generation: u32) -> String {
    if generation == 0 { topology.to_owned() } else { format!("{topology}.{generation}") }
}

/// All that a worker needs before it can talk to a node.
#[derive(Clone, Serialize, Deserialize)]
pub struct Boot {
    /// Who it is.
    pub id: WorkerId,
    /// The [`Topology`](gale_topology::Topology) as JSON.
    pub topology: String,
    /// Keys that are good for this topology alone.
    pub credentials: crate::tls::Credentials,
    /// Peer addresses to report to, its own node's first.
    pub nodes: Vec<String>,
    /// The IP address on which to accept links from other workers.
    pub listen_ip: std::net::IpAddr,
    /// It takes the first of these ports that is free; 0 lets the system choose.
    pub listen_ports: Vec<RangeInclusive<u16>>,
    /// The folder that holds the files sent with the topology. Relative paths start here.
    pub files: PathBuf,
    /// The file that its output goes to, which it keeps within bounds.
    pub log: PathBuf,
    /// A folder that the node keeps for all of its workers, for things such as Python environments.
    pub cache: PathBuf,
    /// The most memory that it may use, in bytes, unless the topology sets a limit.
    pub memory_limit: u64,
}

/// A worker's first message on each connection to a node.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Opening {
    /// Reports and directives follow.
    Session(Hello),
    /// A checkpoint's blob follows.
    Save(crate::checkpoint::Save),
    /// It needs the state to start from.
    Load(crate::checkpoint::Load),
}

/// Introduces a worker.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hello {
    /// Who it is.
    pub id: WorkerId,
    /// Its process id.
    pub pid: u32,
    /// The port on which it accepts links.
    pub port: u16,
}

/// What a node tells a worker, after its hello and whenever that changes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Directive {
    /// Run this. A node says so only while it is in touch with the leader; see [`PLAN_INTERVAL`].
    Run(Plan),
    /// The topology is over: let tasks clean up, and exit.
    Stop,
    /// A later incarnation has replaced this one: exit at once, and make nothing final.
    Fenced,
    /// Wait: this worker will take over from others.
    StandBy,
    /// The peer addresses of the cluster's nodes, which replace those in [`Boot::nodes`].
    Nodes(Vec<String>),
    /// Use these from now on. They come before the first plan, and again when any of them changes.
    Keys(Keys),
}

/// What a worker must keep to itself.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Keys {
    /// They replace those in [`Boot`], so that the worker lives through a rotation of the cluster secret.
    pub credentials: crate::tls::Credentials,
    /// Rises with each change to the cluster's topology secrets.
    pub revision: u64,
    /// Its topology's secrets.
    pub secrets: SecretValues,
}

/// Each secret by its name, or why the node cannot read it.
pub type SecretValues = BTreeMap<String, Result<String, String>>;

impl fmt::Debug for Keys {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Keys({})", self.revision)
    }
}

/// The part of the cluster's state that a worker acts on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    /// Rises with each rollback. A new attempt rebuilds every task and lane.
    pub attempt: u64,
    /// The last complete checkpoint, or 0.
    pub checkpoint: u64,
    /// Workers take checkpoints without a pause, idle or not, until this one is complete.
    pub wanted_checkpoint: u64,
    /// What the spouts should do.
    pub mode: Mode,
    /// Who runs what.
    pub placement: Placement,
    /// The workers by index, this one included; `None` for one that is not listening yet.
    pub peers: Vec<Option<Peer>>,
    /// The topology's settings, if they have been changed since its workers were first started.
    pub amendment: Option<Arc<Amendment>>,
}

/// New settings for workers that run on.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Amendment {
    /// Counts from 1 in each generation.
    pub number: u32,
    /// The topology's whole [`Config`](gale_topology::Config) as JSON.
    pub config: String,
}

impl Plan {
    /// Rises whenever a worker is replaced, and is `None` until all are listening.
    ///
    /// The end of input counts only if it was reached within one epoch: a replaced spout emits again.
    pub fn epoch(&self) -> Option<u64> {
        self.peers.iter().map(|peer| peer.as_ref().map(|peer| peer.incarnation)).sum()
    }
}

/// Where a worker can be reached.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Peer {
    /// Its current incarnation.
    pub incarnation: u64,
    /// `host:port`.
    pub address: String,
}

/// What a topology's spouts should do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Mode {
    /// Emit.
    Active,
    /// Emit nothing new, and let open trees finish.
    Inactive,
    /// Let open trees finish, then end. Bolts clean up but emit no final results.
    Killed,
}
