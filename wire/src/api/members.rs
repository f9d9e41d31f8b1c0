//! The cluster's members, what is done to them, and whether a view is up to date.

use serde::{Deserialize, Serialize};

/// Whether a view was confirmed by a majority.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Freshness {
    /// Whether it is only what one node last knew.
    pub stale: bool,
    /// Why it is stale.
    pub stale_reason: Option<String>,
}

/// `GET /api/v1/cluster/status`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClusterStatus {
    /// Whether it is up to date.
    #[serde(flatten)]
    pub freshness: Freshness,
    /// The leader's name.
    pub leader: Option<String>,
    /// Rises with each election.
    pub term: u64,
    /// How many more voters may fail before the quorum is lost.
    pub spare_voters: u32,
    /// Which commands the cluster's log may hold.
    pub log_format: u16,
    /// Every member, by name.
    pub nodes: Vec<NodeStatus>,
}

/// One member.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeStatus {
    /// Its name, or its peer address until it has given one.
    pub name: String,
    /// Its Raft id, which lasts as long as its data folder.
    pub id: u64,
    /// Its peer address.
    pub peer: String,
    /// Its HTTP port.
    pub http_port: u16,
    /// Whether it votes.
    pub voter: bool,
    /// Whether it runs.
    pub state: NodeState,
    /// Whether an operator has closed it to workers.
    pub drained: bool,
    /// The workers that are placed on it.
    pub workers: u32,
    /// Why those of a drained node cannot move.
    pub obstacles: Vec<String>,
    /// Gale's version there, while it is up.
    pub version: String,
    /// The newest log format that it offers.
    pub log_format: u16,
}

/// Whether a node runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum NodeState {
    /// The leader hears from it.
    Up,
    /// It was stopped on purpose.
    Stopped,
    /// It is silent.
    Down,
    /// There is no leader to say.
    #[default]
    Unknown,
}

/// The reply to `POST /api/v1/cluster/node/NAME/OPERATION`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct NodeReply {
    /// Such as `drain`.
    pub operation: String,
    /// The node's name.
    pub node: String,
}

/// The reply to `POST /api/v1/cluster/restore`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct RestoreReply {
    /// The names of the topologies.
    pub topologies: Vec<String>,
    /// The names under which state is kept.
    pub kept: Vec<String>,
    /// The topology secrets that this cluster's secret does not open, each as `TOPOLOGY NAME`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unreadable: Vec<String>,
}
