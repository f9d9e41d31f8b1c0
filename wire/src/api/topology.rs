//! One topology with its components, streams and workers.

use std::collections::BTreeMap;

use gale_topology::Config;
use serde::{Deserialize, Serialize};

use super::{BoltTimings, CheckpointSummary, Decimal, Rates, TopologySummary, Totals, Uptime, VersionHistory, Window};

/// `GET /api/v1/topology/ID`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TopologyPage {
    /// Whether it is up to date.
    #[serde(flatten)]
    pub freshness: super::Freshness,
    /// Its name, status and size.
    #[serde(flatten)]
    pub summary: TopologySummary,
    /// The span that the components' figures cover.
    #[serde(flatten)]
    pub window: Window,
    /// `topology.message.timeout.secs`.
    pub msg_timeout: u64,
    /// Its settings and the user's own keys.
    pub configuration: Config,
    /// Its totals for each window.
    pub topology_stats: Vec<TopologyWindow>,
    /// Its spouts, by id.
    pub spouts: Vec<Spout>,
    /// Its bolts, by id.
    pub bolts: Vec<Bolt>,
    /// Its subscriptions.
    pub edges: Vec<GraphEdge>,
    /// Its processes.
    pub workers: Vec<Worker>,
    /// 1, plus one for each time that it has returned to a checkpoint.
    pub attempt: u64,
    /// Its last checkpoint.
    pub checkpoint: Option<CheckpointSummary>,
    /// Its versions.
    #[serde(flatten)]
    pub history: VersionHistory,
    /// What was said about it at submit, such as settings that have no effect.
    pub notes: Vec<String>,
    /// Components that can run on one node only.
    pub kept_on_node: Vec<KeptOnNode>,
    /// What a rebalance would do for it, if that is worth having.
    pub rebalance_advice: Option<String>,
    /// The nodes that it keeps off for now if it can, with the reasons.
    pub avoided_nodes: BTreeMap<String, String>,
    /// Its components' latest errors, newest first.
    pub errors: Vec<ComponentError>,
}

impl TopologyPage {
    /// Each component's id and figures, spouts first.
    pub fn components(&self) -> impl Iterator<Item = (&str, &ComponentFigures)> {
        let spouts = self.spouts.iter().map(|spout| (spout.spout_id.as_str(), &spout.figures));
        spouts.chain(self.bolts.iter().map(|bolt| (bolt.bolt_id.as_str(), &bolt.figures)))
    }
}

/// A topology's totals in one window. As in Storm, `acked` and `failed` count its spouts' trees.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TopologyWindow {
    /// The span covered.
    #[serde(flatten)]
    pub window: Window,
    /// Its counts.
    #[serde(flatten)]
    pub totals: Totals,
    /// Mean milliseconds from a spout's emit to its tree's completion.
    pub complete_latency: Decimal,
}

/// What is said about spouts and bolts alike.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ComponentFigures {
    /// The built-in type, or `None` for code in an author's binary.
    #[serde(rename = "type")]
    pub type_name: Option<String>,
    /// Its threads.
    pub executors: u32,
    /// Its instances.
    pub tasks: u32,
    /// Its counts.
    #[serde(flatten)]
    pub totals: Totals,
    /// Its present pace.
    pub rates: Rates,
    /// The first 200 characters of its latest error, or nothing.
    pub last_error: String,
    /// When that was, in seconds since 1970.
    pub error_time: Option<u64>,
    /// Its own metrics, added up over its tasks.
    pub metrics: Vec<CustomMetric>,
}

/// A spout's row.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spout {
    /// Its id.
    pub spout_id: String,
    /// Its size, counts and latest error.
    #[serde(flatten)]
    pub figures: ComponentFigures,
    /// Mean milliseconds from an emit to its tree's completion.
    pub complete_latency: Decimal,
    /// Its open trees.
    pub pending: u64,
}

/// A bolt's row.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Bolt {
    /// Its id.
    pub bolt_id: String,
    /// Its size, counts and latest error.
    #[serde(flatten)]
    pub figures: ComponentFigures,
    /// Its work.
    #[serde(flatten)]
    pub timings: BoltTimings,
}

/// A metric that a component keeps.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CustomMetric {
    /// The component's name for it.
    pub name: String,
    /// Its `kind` and figures.
    #[serde(flatten)]
    pub value: MetricValue,
}

/// The figures of a [`CustomMetric`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum MetricValue {
    /// A total.
    Counter {
        /// The total.
        value: u64,
    },
    /// The latest reading.
    Gauge {
        /// The reading, or `None` if it is not a finite number.
        value: Option<f64>,
    },
    /// Timed events.
    Timer {
        /// How many.
        count: u64,
        /// Their mean time.
        mean_millis: f64,
    },
}

impl From<crate::report::Metric> for MetricValue {
    fn from(metric: crate::report::Metric) -> Self {
        use crate::report::Metric;
        match metric {
            Metric::Counter(value) => Self::Counter { value },
            Metric::Gauge(value) => Self::Gauge { value: value.is_finite().then_some(value) },
            Metric::Timer { count, nanos } => {
                Self::Timer { count, mean_millis: nanos as f64 / 1e6 / count.max(1) as f64 }
            }
        }
    }
}

/// A bolt's subscription to a stream.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct GraphEdge {
    /// The emitting component.
    pub from: String,
    /// Its stream.
    pub stream: String,
    /// The reading bolt.
    pub to: String,
    /// Flux's word for the grouping, such as `SHUFFLE`.
    pub grouping: String,
    /// The fields that it groups by, if any.
    pub fields: Vec<String>,
    /// Tuples that the bolt has read from it.
    pub executed: u64,
    /// Such tuples a second, over the last few seconds.
    pub rate: f64,
}

/// A worker process.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Worker {
    /// Its place among the topology's workers, from 0, which it keeps when it moves.
    pub index: u32,
    /// The name of its node.
    pub supervisor_id: String,
    /// That node's advertised host.
    pub host: String,
    /// Where it takes tuples, or 0 before it listens.
    pub port: u16,
    /// Its process id on that node, while it runs.
    pub pid: Option<u32>,
    /// Its threads.
    pub executors_total: u32,
    /// How many tasks of each component it runs.
    pub component_num_tasks: BTreeMap<String, u32>,
    /// How long this process has run.
    #[serde(flatten)]
    pub uptime: Uptime,
    /// How often it has been started again.
    pub restarts: u64,
    /// Why its last process ended or could not start, with its last words.
    pub last_exit: Option<String>,
}

/// A component that is tied to a node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct KeptOnNode {
    /// The component.
    pub component: String,
    /// The node's name.
    pub node: String,
    /// Why, such as `/data/counts is not the same folder on every node`.
    pub reason: String,
}

/// An error or a panic in a component.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ComponentError {
    /// The component.
    pub component: String,
    /// Its task.
    pub task: u32,
    /// The name of the node where it happened.
    pub node: String,
    /// The whole message.
    pub error: String,
    /// When, in seconds since 1970.
    pub error_time: u64,
    /// That node's advertised host.
    pub error_host: String,
    /// The worker's port.
    pub error_port: u16,
}
