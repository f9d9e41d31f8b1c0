//! Where a topology would be placed.

use std::collections::BTreeMap;

use gale_topology::Resources;
use serde::{Deserialize, Serialize};

/// `POST /api/v1/plan`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Plan {
    /// The topology's name.
    pub name: String,
    /// The id of the topology that it would take the place of.
    pub replaces: Option<String>,
    /// Whether there is room for it.
    pub fits: bool,
    /// Why there is not.
    pub reason: Option<String>,
    /// Its workers, if there is room.
    pub workers: Vec<PlannedWorker>,
    /// The names of the topologies that it would evict.
    pub evicts: Vec<String>,
    /// An estimate of the share of its tuples, from 0 to 1, that would pass between workers.
    pub between_workers: f64,
    /// The same for nodes.
    pub between_nodes: f64,
    /// Whether those rest on measured traffic, and not on its graph alone.
    pub is_measured: bool,
    /// What its author should know.
    pub notes: Vec<String>,
}

/// One worker of a [`Plan`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PlannedWorker {
    /// Its number in the topology.
    pub index: u32,
    /// Its node's name.
    pub supervisor_id: String,
    /// The node of the worker that has this number now.
    pub present_supervisor_id: Option<String>,
    /// The port that it is assigned.
    pub port: Option<u16>,
    /// How many tasks it has of each component.
    pub component_num_tasks: BTreeMap<String, u32>,
    /// What it reserves.
    pub assigned_resources: Resources,
}
