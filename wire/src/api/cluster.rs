//! The summaries of the cluster, its nodes and its topologies.

use std::collections::{BTreeMap, BTreeSet};

use gale_topology::Resources;
use serde::{Deserialize, Serialize};

use super::{KeptState, Rates, Status, Uptime};

/// `GET /api/v1/cluster/summary`. Memory is in MiB, and 100 CPU is a core.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClusterSummary {
    /// Whether it is up to date.
    #[serde(flatten)]
    pub freshness: super::Freshness,
    /// Gale's version.
    pub storm_version: String,
    /// Live nodes.
    pub supervisors: u32,
    /// Topologies in any status.
    pub topologies: u32,
    /// Workers that the live nodes can run.
    pub slots_total: u32,
    /// Workers assigned.
    pub slots_used: u32,
    /// The rest.
    pub slots_free: u32,
    /// Executors of all topologies.
    pub executors_total: u32,
    /// Tasks of all topologies.
    pub tasks_total: u32,
    /// Memory on offer.
    pub total_mem: f64,
    /// CPU on offer.
    pub total_cpu: f64,
    /// Memory not reserved.
    pub avail_mem: f64,
    /// CPU not reserved.
    pub avail_cpu: f64,
}

/// `GET /api/v1/nimbus/summary`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NimbusSummary {
    /// Whether it is up to date.
    #[serde(flatten)]
    pub freshness: super::Freshness,
    /// The voters, offline ones included.
    pub nimbuses: Vec<Nimbus>,
}

/// A node that votes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Nimbus {
    /// The node's name, which is also its supervisor's id.
    pub name: String,
    /// Its advertised host.
    pub host: String,
    /// Its HTTP port.
    pub port: u16,
    /// Whether it leads.
    pub status: NimbusStatus,
    /// Gale's version there.
    pub version: String,
    /// How long it has run, as in [`Uptime::text`].
    pub nimbus_up_time: String,
    /// The same as a number.
    pub nimbus_up_time_seconds: u64,
}

/// A voter's part in the cluster.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum NimbusStatus {
    /// It schedules.
    Leader,
    /// It follows.
    #[serde(rename = "Not a Leader")]
    NotALeader,
    /// It is silent.
    #[default]
    Offline,
}

/// `GET /api/v1/supervisor/summary`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SupervisorSummary {
    /// Whether it is up to date.
    #[serde(flatten)]
    pub freshness: super::Freshness,
    /// The live nodes.
    pub supervisors: Vec<Supervisor>,
}

/// A node that runs workers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Supervisor {
    /// The node's name.
    pub id: String,
    /// Its advertised host.
    pub host: String,
    /// How long it has run.
    #[serde(flatten)]
    pub uptime: Uptime,
    /// Workers that it can run.
    pub slots_total: u32,
    /// Workers assigned to it.
    pub slots_used: u32,
    /// MiB on offer.
    pub total_mem: f64,
    /// CPU on offer.
    pub total_cpu: f64,
    /// MiB reserved.
    pub used_mem: f64,
    /// CPU reserved.
    pub used_cpu: f64,
    /// Disk, network and named resources on offer.
    pub total_resources: Resources,
    /// All that is reserved, by resource.
    pub used_resources: Resources,
    /// Its rack.
    pub rack: Option<String>,
    /// Its labels.
    pub labels: BTreeMap<String, String>,
    /// The only topologies that it takes, if there are any.
    pub reserved_for: BTreeSet<String>,
    /// Gale's version there.
    pub version: String,
}

/// `GET /api/v1/topology/summary`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TopologyList {
    /// Whether it is up to date.
    #[serde(flatten)]
    pub freshness: super::Freshness,
    /// Every topology, by name.
    pub topologies: Vec<TopologySummary>,
    /// The states of killed topologies, by name.
    pub kept: Vec<KeptState>,
}

/// What the list and a topology's own page both say about it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TopologySummary {
    /// Never used for another topology.
    pub id: String,
    /// The id after [`encode_id`](super::encode_id).
    pub encoded_id: String,
    /// Its name.
    pub name: String,
    /// Who submitted it.
    pub owner: String,
    /// Where it is in its life.
    pub status: Status,
    /// The time since it was submitted.
    #[serde(flatten)]
    pub uptime: Uptime,
    /// Its workers.
    pub workers_total: u32,
    /// Its executors.
    pub executors_total: u32,
    /// Its tasks.
    pub tasks_total: u32,
    /// Why it is PENDING, or what else the scheduler has to say. It may be empty.
    pub scheduler_info: String,
    /// MiB reserved for it.
    pub assigned_total_mem: f64,
    /// CPU reserved for it.
    pub assigned_cpu: f64,
    /// All that is reserved for it, by resource.
    pub assigned_resources: Resources,
    /// Such as `at-least-once`.
    pub guarantee: String,
    /// Which component keeps it from a stronger guarantee, and why.
    pub limited_by: Option<String>,
    /// Why it is FAILED.
    pub failure: Option<String>,
    /// Its spouts' rates, added up.
    pub rates: Rates,
}
