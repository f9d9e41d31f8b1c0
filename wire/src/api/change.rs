//! Changes to a running topology, and the versions that they make.

use std::collections::BTreeMap;
use std::fmt;

use gale_topology::Config;
use serde::{Deserialize, Serialize};

use super::OperationReply;

/// What led to a version.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ChangeKind {
    /// It is the first.
    #[default]
    Submit,
    /// Other numbers of workers, executors or tasks.
    Rebalance,
    /// New code, a new graph or new settings.
    Update,
    /// A return to an earlier version.
    Rollback,
    /// New processes for the same version.
    Restart,
    /// Other numbers of executors, to follow the load.
    Autoscale,
    /// Other nodes, at the scheduler's wish.
    Move,
}

impl ChangeKind {
    /// Whether there is nothing in it that anyone would want to take back.
    pub fn is_routine(self) -> bool {
        matches!(self, Self::Restart | Self::Autoscale | Self::Move)
    }
}

impl fmt::Display for ChangeKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// What has become of a version.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum VersionStatus {
    /// The change to it is under way.
    #[default]
    Changing,
    /// It is the one that runs.
    Current,
    /// A later one has taken its place.
    Replaced,
    /// It was given up.
    Failed,
}

impl fmt::Display for VersionStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_uppercase())
    }
}

/// One entry of a topology's history.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Version {
    /// Counts from 1.
    pub version: u32,
    /// What led to it.
    pub kind: ChangeKind,
    /// How it differs from the one before.
    pub summary: String,
    /// When it was asked for, in seconds since 1970.
    pub time: u64,
    /// What has become of it.
    pub status: VersionStatus,
    /// What the change is waiting for, or why it was given up.
    pub detail: Option<String>,
}

/// `GET /api/v1/topology/ID/history`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct VersionHistory {
    /// The number of the version that its workers run.
    pub version: u32,
    /// Its latest versions, oldest first.
    pub versions: Vec<Version>,
}

/// The reply to a request for a change, which has been recorded and will be carried through.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ChangeReply {
    /// Storm's fields.
    #[serde(flatten)]
    pub operation: OperationReply,
    /// The number under which the history shows how it goes.
    pub version: u32,
    /// What changes.
    pub summary: String,
    /// What whoever asked should know.
    pub notes: Vec<String>,
}

/// The body of `POST /api/v1/topology/ID/rebalance/WAIT`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct RebalanceRequest {
    /// What to change.
    pub rebalance_options: RebalanceOptions,
    /// Storm's name for a JSONP function, which is ignored.
    #[serde(skip_serializing)]
    pub callback: Option<String>,
}

/// What a rebalance changes. The maps are by component.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct RebalanceOptions {
    /// Worker processes.
    pub num_workers: Option<u32>,
    /// Threads.
    pub executors: BTreeMap<String, u32>,
    /// Instances.
    pub tasks: BTreeMap<String, u32>,
    /// What each executor reserves, by Storm's names.
    pub resources: BTreeMap<String, BTreeMap<String, f64>>,
    /// Settings, among which JStorm's `topology.spout.parallelism` and `topology.bolt.parallelism`.
    pub conf: Config,
    /// Whether to place it as if it were new.
    pub reassign: bool,
}
