//! The keys that concern scheduling, and the plain form that each of their values is put in.

use serde_json::{Map, Value, json};

use crate::keys::{LOAD, Shape, text_of};
use crate::limits;

pub(super) const PRIORITY: &str = "topology.priority";
pub(super) const OWNER: &str = "topology.submitter.user";
pub(super) const EVICT: &str = "topology.scheduler.evict";
pub(super) const EVEN_OUT: &str = "topology.scheduler.even.out";
pub(super) const FAVOURED: &str = "topology.scheduler.favored.nodes";
pub(super) const UNFAVOURED: &str = "topology.scheduler.unfavored.nodes";
pub(super) const LABELS: &str = "topology.scheduler.node.labels";
pub(super) const ONE_EXECUTOR: &str = "topology.ras.one.executor.per.worker";
pub(super) const ONE_COMPONENT: &str = "topology.ras.one.component.per.worker";
pub(super) const CONSTRAINTS: &str = "topology.ras.constraints";
pub(super) const SEARCH: &str = "topology.ras.constraint.max.state.search";
pub(super) const SPREAD: &str = "topology.spread.components";
pub(super) const PACKING: &str = "topology.worker.max.heap.size.mb";
pub(super) const DIFFERENT_NODES: &str = "task.on.differ.node";
pub(super) const SINGLE_NODE: &str = "use.single.node.assignment";
pub(super) const ASSIGNMENT: &str = "use.userdefine.assignment";
pub(super) const REUSE: &str = "use.old.assignment";
pub(super) const ISOLATION: &str = "isolation.scheduler.machines";
pub(super) const ISOLATED_NODES: &str = "topology.isolate.machines";
pub(super) const WORKER_MEMORY: &str = "worker.memory.size";
pub(super) const WORKER_WEIGHT: &str = "worker.cpu.slot.num";
pub(super) const WORKER_CORES: &str = "worker.cpu.core.upper.limit";
pub(crate) const DISK: &str = "topology.component.disk.mb";
pub(crate) const NETWORK: &str = "topology.component.network.mbps";
pub(super) const RESOURCES: &str = "topology.component.resources.map";
pub(super) const CPU_SLOTS: &str = "cpu.slots.per.task";
pub(super) const MEMORY_SLOTS: &str = "memory.slots.per.task";
pub(super) const DISK_SLOT: &str = "task.alloc.disk.slot";
pub(super) const NODE_DISK: &str = "supervisor.disk.capacity.mb";
pub(super) const NODE_NETWORK: &str = "supervisor.network.capacity.mbps";
pub(super) const NODE_RESOURCES: &str = "supervisor.resources.map";
pub(super) const NODE_LABELS: &str = "supervisor.labels";
pub(super) const NODE_META: &str = "supervisor.scheduler.meta";
pub(super) const NODE_RACK: &str = "supervisor.rack";
pub(super) const NODE_RESERVED: &str = "supervisor.reserved.for";
pub(crate) const NODE_CGROUPS: &str = "supervisor.enable.cgroup";
pub(super) const POOLS: &str = "resource.aware.scheduler.user.pools";

pub(super) const INCOMPATIBLE: &str = "incompatibleComponents";
pub(super) const MOST_ON_NODE: &str = "maxNodeCoLocationCnt";

const BYTES: Shape = Shape::Number((16 << 20) as f64, 1e15);
const CORES: Shape = Shape::Number(0.01, 10_000.0);
const SLOTS: Shape = Shape::Whole(0, 10_000);
const NAME: Shape = Shape::Form(name, "a name");
const NAMES: Shape = Shape::Form(names, "a list of names");
const AMOUNTS: Shape = Shape::Form(amounts, "a map from names to amounts, such as { gpu.count: 1 }");
const TAGS: Shape = Shape::Form(|value| map_of(value, name), "a map from names to text, such as { disk: ssd }");

/// The keys that only a whole topology or a node has.
pub(crate) const GENERAL: &[(&str, Shape)] = &[
    (PRIORITY, Shape::Whole(0, 1_000_000)),
    (OWNER, NAME),
    (EVICT, Shape::Flag),
    (EVEN_OUT, Shape::Flag),
    (FAVOURED, NAMES),
    (UNFAVOURED, NAMES),
    (ONE_EXECUTOR, Shape::Flag),
    (ONE_COMPONENT, Shape::Flag),
    (
        CONSTRAINTS,
        Shape::Form(constraints, "a map such as { a: { incompatibleComponents: [b], maxNodeCoLocationCnt: 1 } }"),
    ),
    (SEARCH, Shape::Whole(1, 1_000_000_000)),
    (SPREAD, NAMES),
    (PACKING, Shape::Number(1.0, 1e9)),
    (SINGLE_NODE, Shape::Flag),
    (
        ASSIGNMENT,
        Shape::Form(
            assignments,
            "a list of workers, each with `componentToNum` such as { split: 2 }, and any of `hostName`, `port`, \
             `mem` (bytes, at least 16 MiB) and `cpu` (cores)",
        ),
    ),
    (REUSE, Shape::Flag),
    (ISOLATION, Shape::Form(isolation, "a list of nodes, or a map from topologies' names to numbers of nodes")),
    (ISOLATED_NODES, Shape::Whole(1, limits::WORKERS)),
    (WORKER_MEMORY, BYTES),
    (WORKER_WEIGHT, Shape::Whole(1, 100)),
    (WORKER_CORES, Shape::Form(core_limit, "a number of cores from 0.01 to 10000, or -1 for no limit")),
    (NODE_DISK, LOAD),
    (NODE_NETWORK, LOAD),
    (NODE_RESOURCES, AMOUNTS),
    (NODE_LABELS, TAGS),
    (NODE_META, TAGS),
    (NODE_RACK, NAME),
    (NODE_RESERVED, NAMES),
    (NODE_CGROUPS, Shape::Flag),
    (POOLS, Shape::Form(|value| map_of(value, amounts), "a map such as { alice: { cpu: 400, memory: 4096 } }")),
];

/// The keys that a component may override.
pub(crate) const OVERRIDABLE: &[(&str, Shape)] = &[
    (
        LABELS,
        Shape::Form(|value| map_of(value, names), "a map from labels to a value or a list, such as { disk: ssd }"),
    ),
    (DIFFERENT_NODES, Shape::Flag),
    (DISK, LOAD),
    (NETWORK, LOAD),
    (RESOURCES, AMOUNTS),
    (CPU_SLOTS, SLOTS),
    (MEMORY_SLOTS, SLOTS),
    (DISK_SLOT, Shape::Flag),
];

/// YAML reads a name such as `7` or `true` as something other than text.
fn name(value: &Value) -> Option<Value> {
    let text = text_of(value);
    let is_scalar = value.is_string() || value.is_number() || value.is_boolean();
    (is_scalar && (1..=limits::LABEL_BYTES).contains(&text.len())).then(|| text.into())
}

/// One name stands for a list of one.
fn names(value: &Value) -> Option<Value> {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter().map(name).collect()
}

fn map_of(value: &Value, plain: impl Fn(&Value) -> Option<Value>) -> Option<Value> {
    value.as_object()?.iter().map(|(key, value)| Some((key.clone(), plain(value)?))).collect()
}

fn amounts(value: &Value) -> Option<Value> {
    map_of(value, |amount| LOAD.normalise(amount))
}

fn isolation(value: &Value) -> Option<Value> {
    names(value).or_else(|| map_of(value, |count| Shape::Whole(1, limits::WORKERS).normalise(count)))
}

fn core_limit(value: &Value) -> Option<Value> {
    CORES.normalise(value).or_else(|| (text_of(value) == "-1").then(|| json!(-1)))
}

/// Storm before 2.2 has a list of pairs of incompatible components, which is kept as it is.
fn constraints(value: &Value) -> Option<Value> {
    if let Some(pairs) = value.as_array() {
        return pairs
            .iter()
            .map(|pair| names(pair).filter(|_| pair.as_array().is_some_and(|it| it.len() == 2)))
            .collect();
    }
    let field = |(key, value): (&String, &Value)| match key.as_str() {
        INCOMPATIBLE => Some((key.clone(), names(value)?)),
        MOST_ON_NODE => Some((key.clone(), Shape::Whole(1, u32::MAX).normalise(value)?)),
        _ => None,
    };
    map_of(value, |constraint| constraint.as_object()?.iter().map(field).collect())
}

fn assignments(value: &Value) -> Option<Value> {
    value.as_array()?.iter().map(assignment).collect()
}

/// JStorm writes each worker as JSON text, with 0 or null for what is not set.
fn assignment(value: &Value) -> Option<Value> {
    let given: Map<String, Value> = match value {
        Value::String(text) => serde_json::from_str(text).ok()?,
        other => other.as_object()?.clone(),
    };
    let mut worker = Map::new();
    for (key, value) in given.iter().filter(|(_, value)| !value.is_null() && **value != 0) {
        let plain = match key.as_str() {
            "componentToNum" => map_of(value, |count| crate::keys::TASK_COUNT.normalise(count)),
            "hostName" | "nodeId" => name(value),
            "port" => Shape::Whole(1, u16::MAX.into()).normalise(value),
            "mem" => BYTES.normalise(value),
            "cpu" => CORES.normalise(value),
            "jvm" => continue,
            _ => None,
        };
        worker.insert(key.clone(), plain?);
    }
    worker.contains_key("componentToNum").then(|| worker.into())
}
