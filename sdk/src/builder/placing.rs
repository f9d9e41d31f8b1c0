//! What a component or a topology asks of the scheduler, beyond CPU and memory.

use gale_topology::Config;
use serde_json::{Value as Json, json};

use super::Topology;
use super::component::{Builder, names};

const CONSTRAINTS: &str = "topology.ras.constraints";

/// Placement.
///
/// ```
/// # let mut topology = gale::Topology::new("images");
/// # topology.spout_iter("frames", [(1,)]).emits(["frame"]);
/// topology
///     .bolt_fn("detect", |_, _| Ok(()))
///     .shuffle_grouping("frames")
///     .parallelism(2)
///     .resource("gpu.count", 1.0)
///     .node_label("zone", ["east", "west"])
///     .on_different_nodes()
///     .apart_from("frames");
/// topology.priority(10).favored_nodes(["big-1", "big-2"]);
/// # assert_eq!(topology.check().unwrap(), [""; 0]);
/// ```
impl<R> Builder<'_, R> {
    /// Reserves disk for each executor.
    pub fn disk(self, mebibytes: f64) -> Self {
        self.set_number("topology.component.disk.mb", mebibytes)
    }

    /// Reserves network bandwidth for each executor.
    pub fn network(self, megabits_a_second: f64) -> Self {
        self.set_number("topology.component.network.mbps", megabits_a_second)
    }

    /// Reserves for each executor something that nodes list in `supervisor.resources.map`, such as a GPU.
    pub fn resource(self, name: &str, amount: f64) -> Self {
        self.change(|it| {
            *entry(map(&mut it.config, "topology.component.resources.map"), name) = amount.to_string().into()
        })
    }

    /// Runs it only on nodes where this label of `supervisor.labels` has one of these values.
    pub fn node_label(self, label: &str, values: impl IntoIterator<Item: Into<String>>) -> Self {
        self.change(|it| *entry(map(&mut it.config, "topology.scheduler.node.labels"), label) = names(values).into())
    }

    /// Puts each of its executors on a different node: `task.on.differ.node`.
    pub fn on_different_nodes(self) -> Self {
        self.set("task.on.differ.node", true)
    }

    /// Never lets it share a worker with another component: `topology.ras.constraints`.
    pub fn apart_from(self, component: &str) -> Self {
        let id = self.id().to_owned();
        let own = entry(map(&mut self.topology.draft.config, CONSTRAINTS), &id);
        match entry(own, "incompatibleComponents") {
            Json::Array(others) => others.push(component.into()),
            none @ Json::Null => *none = json!([component]),
            one => *one = json!([one.take(), component]),
        }
        self
    }
}

/// Placement.
impl Topology {
    /// Says which goes first when there is not room for all, which is the lower: `topology.priority`.
    pub fn priority(&mut self, priority: u32) -> &mut Self {
        self.set("topology.priority", priority)
    }

    /// Uses these nodes before any others: `topology.scheduler.favored.nodes`.
    pub fn favored_nodes(&mut self, nodes: impl IntoIterator<Item: Into<String>>) -> &mut Self {
        self.set("topology.scheduler.favored.nodes", names(nodes))
    }
}

fn map<'c>(config: &'c mut Config, key: &str) -> &'c mut Json {
    config.entry(key.to_owned()).or_default()
}

/// A map's entry. A value that is no map is kept beside it, for validation to refuse.
fn entry<'m>(map: &'m mut Json, name: &str) -> &'m mut Json {
    if !map.is_object() && !map.is_null() {
        *map = json!({ "": [map.take()] });
    }
    &mut map[name]
}
