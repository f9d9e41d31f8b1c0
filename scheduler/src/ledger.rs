//! What each node has free beside the workers that it runs.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use gale_topology::Placement;

use crate::Node;
use crate::job::{Amount, Dimensions, Job, MEMORY_INDEX, add, scaled};

/// The nodes in the order of their names. Everywhere else a node is its index here.
#[derive(Clone)]
pub(crate) struct Ledger<'a> {
    pub jobs: &'a [Job<'a>],
    pub dimensions: &'a Dimensions,
    pub rooms: Vec<Room<'a>>,
    pub racks: usize,
}

/// One node.
#[derive(Clone)]
pub(crate) struct Room<'a> {
    pub node: &'a Node,
    pub rack: usize,
    /// Below zero if the node has shrunk.
    pub free: Amount,
    /// The job of each worker here, with its port if that is known.
    pub tenants: Vec<(usize, Option<u16>)>,
    /// The jobs whose rules reserve it.
    pub claims: Vec<usize>,
}

impl Room<'_> {
    pub fn free_slots(&self) -> usize {
        (self.node.slots as usize).saturating_sub(self.tenants.len())
    }

    /// Whether its name or its host is among these.
    pub fn is_among(&self, names: &BTreeSet<String>) -> bool {
        !names.is_empty() && (names.contains(&self.node.name) || names.contains(&self.node.host))
    }
}

impl<'a> Ledger<'a> {
    /// What is left beside the workers that already have a node.
    pub fn new(nodes: &'a [Node], jobs: &'a [Job<'a>], dimensions: &'a Dimensions) -> Self {
        let mut nodes: Vec<&Node> = nodes.iter().collect();
        nodes.sort_by_key(|node| &node.name);
        let claimants: Vec<&Job<'_>> = jobs.iter().filter(|job| !job.rules.reserved.is_empty()).collect();
        let mut racks = BTreeMap::new();
        let mut rooms = Vec::with_capacity(nodes.len());
        for node in nodes {
            let mut free = dimensions.amount(&node.offer.resources);
            (free[0], free[MEMORY_INDEX]) = (scaled(node.cpu), scaled(node.memory));
            let known = racks.len();
            let rack = *racks.entry(&node.offer.rack).or_insert(known);
            let mut room = Room { node, rack, free, tenants: Vec::new(), claims: Vec::new() };
            room.claims =
                claimants.iter().filter(|job| room.is_among(&job.rules.reserved)).map(|job| job.index).collect();
            rooms.push(room);
        }
        let mut ledger = Self { jobs, dimensions, rooms, racks: racks.len() };
        jobs.iter().for_each(|job| ledger.restore(job));
        ledger
    }

    pub fn find(&self, name: &str) -> Option<usize> {
        self.rooms.binary_search_by(|room| room.node.name.as_str().cmp(name)).ok()
    }

    pub fn nodes(&self) -> Range<usize> {
        0..self.rooms.len()
    }

    /// Gives back all that a job's present workers hold.
    pub fn release(&mut self, job: &Job<'_>) {
        for (node, _, amount) in self.holdings(job, job.situation.placement.as_ref()) {
            add(&mut self.rooms[node].free, &amount, 1);
            self.rooms[node].tenants.retain(|(tenant, _)| *tenant != job.index);
        }
    }

    /// Takes what a job's present workers hold.
    pub fn restore(&mut self, job: &Job<'_>) {
        self.hold(job, job.situation.placement.as_ref(), |_| true);
    }

    /// Takes what the workers of a new placement need, apart from those that stay where they are.
    pub fn take(&mut self, job: &Job<'_>, placement: &Placement) {
        let present = job.situation.placement.as_ref().map_or(&[][..], |present| &present.workers);
        self.hold(job, Some(placement), |worker| present.get(worker) != placement.workers.get(worker));
    }

    fn hold(&mut self, job: &Job<'_>, placement: Option<&Placement>, is_wanted: impl Fn(usize) -> bool) {
        for (node, worker, amount) in self.holdings(job, placement).into_iter().filter(|held| is_wanted(held.1)) {
            add(&mut self.rooms[node].free, &amount, -1);
            let port = job.assigned_port(worker).or(job.situation.ports.get(&worker).copied());
            self.rooms[node].tenants.push((job.index, port));
        }
    }

    /// The node, index and reservation of each worker whose node is known.
    fn holdings(&self, job: &Job<'_>, placement: Option<&Placement>) -> Vec<(usize, usize, Amount)> {
        let workers = placement.into_iter().flat_map(|placement| &placement.workers).enumerate();
        let held = workers.filter_map(|(index, worker)| {
            let mut amount = job.nothing();
            let components = worker.executors.iter().filter_map(|executor| job.component(&executor.component));
            components.for_each(|component| add(&mut amount, &job.loads[component], 1));
            amount.iter_mut().zip(job.floor(index)).for_each(|(amount, floor)| *amount = (*amount).max(*floor));
            Some((self.find(&worker.node)?, index, amount))
        });
        held.collect()
    }
}
