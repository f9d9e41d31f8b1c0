//! One component with its streams, executors and errors.

use serde::{Deserialize, Serialize};

use super::{BoltTimings, ComponentError, CustomMetric, Decimal, Totals, Uptime, Window};

/// `GET /api/v1/topology/ID/component/C`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ComponentPage {
    /// Whether it is up to date.
    #[serde(flatten)]
    pub freshness: super::Freshness,
    /// The component's id.
    pub id: String,
    /// The topology's name.
    pub name: String,
    /// The topology's id.
    pub topology_id: String,
    /// `spout` or `bolt`.
    pub component_type: String,
    /// Its threads.
    pub executors: u32,
    /// Its instances.
    pub tasks: u32,
    /// The span that the figures of streams and executors cover.
    #[serde(flatten)]
    pub window: Window,
    /// A spout's totals for each window.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub spout_summary: Vec<SpoutWindow>,
    /// A bolt's totals for each window.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub bolt_stats: Vec<BoltWindow>,
    /// What it has read.
    pub input_stats: Vec<InputStats>,
    /// What it has emitted.
    pub output_stats: Vec<OutputStats>,
    /// Each of its threads.
    pub executor_stats: Vec<ExecutorStats>,
    /// Its latest errors, newest first.
    pub component_errors: Vec<ComponentError>,
    /// Its own metrics, added up over its tasks.
    pub metrics: Vec<CustomMetric>,
}

/// A spout's totals in one window.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SpoutWindow {
    /// The span covered.
    #[serde(flatten)]
    pub window: Window,
    /// Its counts.
    #[serde(flatten)]
    pub totals: Totals,
    /// Mean milliseconds to a tree's completion. Here alone, Storm sends it as a number.
    pub complete_latency: f64,
}

/// A bolt's totals in one window.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct BoltWindow {
    /// The span covered.
    #[serde(flatten)]
    pub window: Window,
    /// Its counts.
    #[serde(flatten)]
    pub totals: Totals,
    /// Its work.
    #[serde(flatten)]
    pub timings: BoltTimings,
}

/// What a bolt has read from one stream.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct InputStats {
    /// The emitting component.
    pub component: String,
    /// Its stream.
    pub stream: String,
    /// Tuples given to the bolt.
    pub executed: u64,
    /// Those that it acked.
    pub acked: u64,
    /// Those that it failed.
    pub failed: u64,
    /// The bolt's mean over all of its inputs, in milliseconds.
    pub execute_latency: Decimal,
    /// The bolt's mean over all of its inputs, in milliseconds.
    pub process_latency: Decimal,
}

/// What a component has emitted on one stream.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OutputStats {
    /// The stream.
    pub stream: String,
    /// Tuples emitted.
    pub emitted: u64,
    /// Deliveries of them.
    pub transferred: u64,
    /// A spout's completed trees.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub acked: Option<u64>,
    /// A spout's failed trees.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failed: Option<u64>,
    /// A spout's mean milliseconds to a tree's completion.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub complete_latency: Option<Decimal>,
}

/// One thread's figures.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ExecutorStats {
    /// Its first and last task, such as `[3-4]`.
    pub id: String,
    /// The name of its node.
    pub node: String,
    /// That node's advertised host.
    pub host: String,
    /// Its worker's port.
    pub port: u16,
    /// How long its worker has run.
    #[serde(flatten)]
    pub uptime: Uptime,
    /// Where its worker's log can be read, or nothing.
    pub worker_log_link: String,
    /// Its counts.
    #[serde(flatten)]
    pub totals: Totals,
    /// A bolt's work.
    #[serde(flatten)]
    pub timings: Option<BoltTimings>,
    /// A spout's mean milliseconds to a tree's completion.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub complete_latency: Option<Decimal>,
}
