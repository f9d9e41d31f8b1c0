//! The rules that a topology sets for its own placement.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use super::{CPU, MEMORY, Resources, keys, read};
use crate::keys::WORKERS;
use crate::{Config, Topology, WorkerSlot};

const MEBIBYTE: f64 = (1 << 20) as f64;

/// A topology's rules. Wherever they name a node, that is its name or its host.
#[derive(Clone, Debug, PartialEq)]
pub struct Rules {
    /// `topology.workers`. Without it there are as few as the loads and the other rules allow.
    pub workers: Option<u32>,
    /// `topology.priority`: the lower goes first.
    pub priority: u32,
    /// `topology.submitter.user`, whose pool it draws on.
    pub owner: Option<String>,
    /// `topology.scheduler.evict`: it may take the place of less important topologies.
    pub evicts: bool,
    /// `topology.scheduler.even.out`: its workers move when that spreads them better.
    pub evens_out: bool,
    /// `use.old.assignment`.
    pub reuses_placement: bool,
    /// `topology.scheduler.favored.nodes`.
    pub favoured: BTreeSet<String>,
    /// `topology.scheduler.unfavored.nodes`.
    pub unfavoured: BTreeSet<String>,
    /// `isolation.scheduler.machines` as a list: it uses only these nodes, and others get no new workers there.
    pub reserved: BTreeSet<String>,
    /// `topology.isolate.machines`: it has up to this many nodes to itself.
    pub isolated: Option<u32>,
    /// `use.single.node.assignment`.
    pub single_node: bool,
    /// `topology.ras.one.executor.per.worker`.
    pub one_executor_a_worker: bool,
    /// `topology.ras.one.component.per.worker`.
    pub one_component_a_worker: bool,
    /// `topology.worker.max.heap.size.mb`: the most memory that executors which share a worker may declare.
    pub packing_limit: Option<f64>,
    /// `topology.ras.constraint.max.state.search`.
    pub search_limit: u32,
    /// `worker.memory.size`, in MiB.
    pub worker_memory: Option<f64>,
    /// `worker.cpu.slot.num`: a worker's weight when CPU is short, in cores.
    pub worker_weight: Option<f64>,
    /// `worker.cpu.core.upper.limit`.
    pub worker_cores: Option<f64>,
    /// `use.userdefine.assignment`. These are the first workers of its placement, in this order.
    pub assigned: Vec<Assigned>,
    /// One for each component, in the topology's order.
    pub components: Vec<ComponentRules>,
}

/// The rules for one component's executors.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ComponentRules {
    /// What each reserves.
    pub loads: Resources,
    /// `topology.scheduler.node.labels`: the values that each label of their nodes may have.
    pub labels: BTreeMap<String, BTreeSet<String>>,
    /// How many of them one node may have.
    pub most_on_node: Option<u32>,
    /// The indexes of the components that they may not share a worker with, which may include their own.
    pub apart: BTreeSet<usize>,
}

/// A worker that the user has laid out.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Assigned {
    /// Its node.
    #[serde(alias = "nodeId")]
    pub host_name: Option<String>,
    /// The port that it listens on.
    pub port: Option<u16>,
    /// How many executors it has of each component. It gets no others.
    pub component_to_num: BTreeMap<String, u32>,
    /// Bytes of memory.
    mem: Option<f64>,
    /// Cores.
    cpu: Option<f64>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Constraint {
    pub incompatible_components: Vec<String>,
    max_node_co_location_cnt: Option<u32>,
}

/// What `topology.ras.constraints`, in either form, and `topology.spread.components` say of each component.
pub(super) fn constraints(config: &Config) -> BTreeMap<String, Constraint> {
    let mut all: BTreeMap<String, Constraint> = read(config, keys::CONSTRAINTS).unwrap_or_default();
    for (one, other) in read::<Vec<(String, String)>>(config, keys::CONSTRAINTS).unwrap_or_default() {
        all.entry(one).or_default().incompatible_components.push(other);
    }
    for id in read::<Vec<String>>(config, keys::SPREAD).unwrap_or_default() {
        all.entry(id).or_default().max_node_co_location_cnt.get_or_insert(1);
    }
    all
}

impl Topology {
    /// What it asks of the scheduler.
    pub fn rules(&self) -> Rules {
        let config = &self.config;
        let flag = |key| read(config, key).unwrap_or(false);
        let names = |key| read(config, key).unwrap_or_default();
        let isolated =
            read::<BTreeMap<String, u32>>(config, keys::ISOLATION).and_then(|mut all| all.remove(&self.name));
        Rules {
            workers: read(config, WORKERS),
            priority: read(config, keys::PRIORITY).unwrap_or(29),
            owner: read(config, keys::OWNER),
            evicts: flag(keys::EVICT),
            evens_out: flag(keys::EVEN_OUT),
            reuses_placement: flag(keys::REUSE),
            favoured: names(keys::FAVOURED),
            unfavoured: names(keys::UNFAVOURED),
            reserved: names(keys::ISOLATION),
            isolated: read(config, keys::ISOLATED_NODES).or(isolated),
            single_node: flag(keys::SINGLE_NODE),
            one_executor_a_worker: flag(keys::ONE_EXECUTOR),
            one_component_a_worker: flag(keys::ONE_COMPONENT),
            packing_limit: read(config, keys::PACKING),
            search_limit: read(config, keys::SEARCH).unwrap_or(10_000),
            worker_memory: read(config, keys::WORKER_MEMORY).map(|bytes: f64| bytes / MEBIBYTE),
            worker_weight: read(config, keys::WORKER_WEIGHT),
            worker_cores: read(config, keys::WORKER_CORES).filter(|cores: &f64| *cores > 0.0),
            assigned: self.assigned_workers(),
            components: self.component_rules(),
        }
    }

    /// The index of the component with this id.
    pub fn index_of(&self, id: &str) -> Option<usize> {
        self.components.binary_search_by(|component| component.id.as_str().cmp(id)).ok()
    }

    fn component_rules(&self) -> Vec<ComponentRules> {
        let mut all = Vec::new();
        for component in &self.components {
            let layers = [&self.config, &component.config];
            let labels = layers.map(|config| read::<BTreeMap<_, _>>(config, keys::LABELS));
            let is_spread = layers.iter().rev().find_map(|config| read(config, keys::DIFFERENT_NODES));
            all.push(ComponentRules {
                loads: self.loads_of(component),
                labels: labels.into_iter().flatten().flatten().collect(),
                most_on_node: is_spread.unwrap_or(false).then_some(1),
                apart: BTreeSet::new(),
            });
        }
        for (id, constraint) in constraints(&self.config) {
            let Some(one) = self.index_of(&id) else { continue };
            all[one].most_on_node = all[one].most_on_node.or(constraint.max_node_co_location_cnt);
            for other in constraint.incompatible_components.iter().filter_map(|id| self.index_of(id)) {
                all[one].apart.insert(other);
                all[other].apart.insert(one);
            }
        }
        all
    }

    /// The assignment, cut to the executors that there are, since parallelism can fall after validation.
    fn assigned_workers(&self) -> Vec<Assigned> {
        let mut left: Vec<u32> = self.components.iter().map(|component| component.executors).collect();
        let mut workers: Vec<Assigned> = read(&self.config, keys::ASSIGNMENT).unwrap_or_default();
        for worker in &mut workers {
            worker.component_to_num.retain(|id, count| {
                let Some(index) = self.index_of(id) else { return false };
                *count = left[index].min(*count);
                left[index] -= *count;
                *count > 0
            });
        }
        workers.retain(|worker| !worker.component_to_num.is_empty());
        workers
    }
}

impl Rules {
    /// The least that the worker with this index reserves, whatever its executors declare.
    pub fn worker_floor(&self, index: usize) -> Resources {
        let assigned = self.assigned.get(index);
        let memory = assigned.and_then(|worker| worker.mem).map(|bytes| bytes / MEBIBYTE).or(self.worker_memory);
        let cpu = assigned.and_then(|worker| worker.cpu).map(|cores| cores * 100.0);
        [(MEMORY, memory), (CPU, cpu)]
            .into_iter()
            .filter_map(|(name, amount)| Some((name.to_owned(), amount?)))
            .collect()
    }

    /// All that the worker with this index reserves.
    pub fn reserved_by(&self, topology: &Topology, index: usize, worker: &WorkerSlot) -> Resources {
        let mut reserved = Resources::new();
        let components = worker.executors.iter().filter_map(|executor| topology.index_of(&executor.component));
        for (name, amount) in components.flat_map(|component| &self.components[component].loads) {
            *reserved.entry(name.clone()).or_default() += amount;
        }
        for (name, floor) in self.worker_floor(index) {
            let amount = reserved.entry(name).or_default();
            *amount = amount.max(floor);
        }
        reserved
    }
}
