//! What each node has free, and what executors and workers ask of it.

use std::collections::BTreeSet;
use std::ops::{AddAssign, SubAssign};

use gale_topology::Executor;

use crate::{Node, Request};

/// Loads are counted in thousandths, so that sums are exact.
pub(crate) const SCALE: f64 = 1000.0;

/// Slots, CPU and memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Amount {
    pub cpu: i64,
    pub memory: i64,
    pub slots: i64,
}

impl Amount {
    fn new(slots: u32, cpu: f64, memory: f64) -> Self {
        // Past any real machine, and low enough that no sum overflows.
        let scaled = |load: f64| (load.clamp(0.0, 1e9) * SCALE).round() as i64;
        Self { slots: slots.into(), cpu: scaled(cpu), memory: scaled(memory) }
    }

    pub fn total(amounts: impl IntoIterator<Item = Self>) -> Self {
        let mut total = Self::default();
        amounts.into_iter().for_each(|amount| total += amount);
        total
    }
}

impl AddAssign for Amount {
    fn add_assign(&mut self, other: Self) {
        *self = Self { cpu: self.cpu + other.cpu, memory: self.memory + other.memory, slots: self.slots + other.slots };
    }
}

impl SubAssign for Amount {
    fn sub_assign(&mut self, other: Self) {
        *self += Self { cpu: -other.cpu, memory: -other.memory, slots: -other.slots };
    }
}

/// What an executor or a worker needs of a node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Demand {
    pub amount: Amount,
    /// By node: whether the pins allow it there.
    pub allowed: Vec<bool>,
}

impl Demand {
    /// Sorts those that are hardest to place first.
    pub fn ease(&self) -> (usize, std::cmp::Reverse<Amount>) {
        (self.allowed.iter().filter(|allowed| **allowed).count(), std::cmp::Reverse(self.amount))
    }
}

/// The live nodes in the order of their names. Everywhere else a node is its index here.
#[derive(Clone, Debug)]
pub(crate) struct Ledger<'a> {
    pub names: Vec<&'a str>,
    pub free: Vec<Amount>,
}

impl<'a> Ledger<'a> {
    /// What is left beside the workers that already run.
    pub fn new(nodes: &'a [Node], requests: &[Request<'_>]) -> Self {
        let mut nodes: Vec<&Node> = nodes.iter().collect();
        nodes.sort_by_key(|node| &node.name);
        let (names, free) =
            nodes.iter().map(|node| (node.name.as_str(), Amount::new(node.slots, node.cpu, node.memory))).unzip();
        let mut ledger = Self { names, free };
        for request in requests {
            for worker in request.placement.iter().flat_map(|placement| &placement.workers) {
                if let Some(node) = ledger.find(&worker.node) {
                    let amount = ledger.worker_demand(request, &worker.executors).amount;
                    ledger.free[node] -= amount;
                }
            }
        }
        // A node that is over its capacity still has room for what needs none.
        for free in &mut ledger.free {
            *free = Amount { cpu: free.cpu.max(0), memory: free.memory.max(0), slots: free.slots.max(0) };
        }
        ledger
    }

    pub fn find(&self, name: &str) -> Option<usize> {
        self.names.binary_search(&name).ok()
    }

    pub fn nodes(&self) -> std::ops::Range<usize> {
        0..self.names.len()
    }

    /// Whether a node has a free slot, and allows and has room for `demand`.
    pub fn fits(&self, node: usize, demand: &Demand) -> bool {
        let (free, needed) = (self.free[node], demand.amount);
        demand.allowed[node] && free.slots > 0 && needed.cpu <= free.cpu && needed.memory <= free.memory
    }

    /// What some executors need, apart from a slot.
    pub fn demand(&self, request: &Request<'_>, executors: &[Executor]) -> Demand {
        let components = executors.iter().filter_map(|executor| request.topology.component(&executor.component));
        let amount = Amount::total(components.map(|component| Amount::new(0, component.cpu, component.memory)));
        let pins: BTreeSet<_> = executors.iter().filter_map(|executor| request.pins.get(&executor.component)).collect();
        Demand { amount, allowed: self.names.iter().map(|name| pins.iter().all(|pin| pin.contains(*name))).collect() }
    }

    pub fn worker_demand(&self, request: &Request<'_>, executors: &[Executor]) -> Demand {
        let mut demand = self.demand(request, executors);
        demand.amount.slots = 1;
        demand
    }
}
