//! The JSON that the HTTP API returns, the web pages draw and the command line reads.
//!
//! Paths, names and types are those of Storm's REST API, with additions. These types are for JSON only. A reader
//! fills in fields that are absent and ignores those it does not know, so that versions can differ.

mod change;
mod checkpoint;
mod cluster;
mod component;
mod members;
mod plan;
mod reply;
mod security;
mod state;
mod topology;
mod values;

pub use change::{ChangeKind, ChangeReply, RebalanceOptions, RebalanceRequest, Version, VersionHistory, VersionStatus};
pub use checkpoint::{CheckpointSummary, KeptState};
pub use cluster::{
    ClusterSummary, Nimbus, NimbusStatus, NimbusSummary, Supervisor, SupervisorSummary, TopologyList, TopologySummary,
};
pub use component::{BoltWindow, ComponentPage, ExecutorStats, InputStats, OutputStats, SpoutWindow};
pub use members::{ClusterStatus, Freshness, NodeReply, NodeState, NodeStatus, RestoreReply};
pub use plan::{Plan, PlannedWorker};
pub use reply::{ErrorBody, OperationReply, SubmitReply};
pub use security::{KeysInUse, NodeKeys, Revocation, SecretList, SecretSummary};
pub use state::{StateEntry, StateReply};
pub use topology::{
    Bolt, ComponentError, ComponentFigures, CustomMetric, GraphEdge, KeptOnNode, MetricValue, Spout, TopologyPage,
    TopologyWindow, Worker,
};
pub use values::{BoltTimings, Decimal, Rates, Status, Totals, Uptime, Window, encode_id};
