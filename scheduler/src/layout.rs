//! A placement in the making, and what stands in the way of each next step. Every hard rule is kept here.

use std::cmp::Reverse;

use gale_topology::{Placement, WorkerSlot};

use crate::job::{Amount, Job, MEMORY_INDEX, add, scaled};
use crate::reason::Obstacle;
use crate::terrain::{Terrain, Tier};

/// Some of a topology's executors in workers, and some of those workers on nodes.
#[derive(Clone)]
pub(crate) struct Layout<'a> {
    pub job: &'a Job<'a>,
    pub terrain: &'a Terrain<'a>,
    pub workers: Vec<Worker>,
    /// By node.
    sites: Vec<Site>,
    /// By rack: how many workers it has.
    in_rack: Vec<u32>,
    nodes_used: usize,
}

#[derive(Clone)]
pub(crate) struct Worker {
    pub node: Option<usize>,
    pub executors: Vec<usize>,
    /// By component: how many executors it has.
    pub alike: Vec<u16>,
    load: Amount,
    port: Option<u16>,
}

/// What the topology has on one node. The lists are empty until it has had a worker.
#[derive(Clone, Default)]
struct Site {
    workers: u32,
    /// By component.
    alike: Vec<u16>,
    /// By dimension.
    reserved: Vec<i64>,
    /// What one more worker adds to the sum over all nodes of workers squared by slots, which is least when level.
    crowding: u64,
}

/// Sorts first the node that should get a topology's next worker.
pub(crate) type Standing = (Tier, u32, u32, u64);

impl<'a> Layout<'a> {
    pub fn new(terrain: &'a Terrain<'a>) -> Self {
        let (job, ledger) = (terrain.job, terrain.ledger);
        let (sites, in_rack) = (vec![Site::default(); ledger.rooms.len()], vec![0; ledger.racks]);
        let mut layout = Self { job, terrain, workers: Vec::new(), sites, in_rack, nodes_used: 0 };
        ledger.nodes().for_each(|node| layout.note_crowding(node));
        layout
    }

    /// A placement as it is, whatever the rules say. A worker whose node is unknown has none.
    pub fn of(terrain: &'a Terrain<'a>, placement: &Placement) -> Self {
        let (mut layout, job) = (Self::new(terrain), terrain.job);
        for slot in &placement.workers {
            let worker = layout.hire();
            for executor in &slot.executors {
                let found = job.executors.binary_search_by_key(&executor.tasks.start, |known| known.tasks.start);
                found.into_iter().for_each(|executor| layout.add(executor, worker));
            }
            terrain.ledger.find(&slot.node).into_iter().for_each(|node| layout.settle(worker, node));
            layout.workers[worker].port = job.assigned_port(worker).or(job.situation.ports.get(&worker).copied());
        }
        layout
    }

    /// Its workers that have executors.
    pub fn placement(&self) -> Placement {
        let slot = |worker: &Worker| {
            let mut executors = worker.executors.clone();
            executors.sort_unstable();
            WorkerSlot {
                node: worker.node.map(|node| self.terrain.ledger.rooms[node].node.name.clone()).unwrap_or_default(),
                executors: executors.into_iter().map(|executor| self.job.executors[executor].clone()).collect(),
            }
        };
        Placement { workers: self.workers.iter().filter(|worker| !worker.executors.is_empty()).map(slot).collect() }
    }

    /// Adds a worker with no node and no executors.
    pub fn hire(&mut self) -> usize {
        let (alike, load) = (vec![0; self.job.spans.len()], self.job.nothing());
        self.workers.push(Worker { node: None, executors: Vec::new(), alike, load, port: None });
        self.workers.len() - 1
    }

    pub fn settle(&mut self, worker: usize, node: usize) {
        let site = &mut self.sites[node];
        site.alike.resize(self.job.spans.len(), 0);
        site.reserved.resize(self.job.total.len(), 0);
        (self.workers[worker].node, self.workers[worker].port) = (Some(node), self.job.assigned_port(worker));
        self.count_worker(worker, node, 1);
    }

    /// Takes a worker off its node, and returns that.
    pub fn lift(&mut self, worker: usize) -> Option<usize> {
        let node = self.workers[worker].node.take()?;
        self.count_worker(worker, node, -1);
        Some(node)
    }

    pub fn add(&mut self, executor: usize, worker: usize) {
        self.workers[worker].executors.push(executor);
        self.count_executor(executor, worker, 1);
    }

    pub fn remove(&mut self, executor: usize, worker: usize) {
        let executors = &mut self.workers[worker].executors;
        if let Some(position) = executors.iter().rposition(|known| *known == executor) {
            executors.swap_remove(position);
            self.count_executor(executor, worker, -1);
        }
    }

    fn count_worker(&mut self, worker: usize, node: usize, change: i16) {
        for dimension in &self.job.dimensions {
            self.sites[node].reserved[*dimension] += self.reserved(worker, *dimension, 0) * i64::from(change);
        }
        let site = &mut self.sites[node];
        for executor in &self.workers[worker].executors {
            let alike = &mut site.alike[self.job.component_of[*executor]];
            *alike = alike.saturating_add_signed(change);
        }
        self.nodes_used -= usize::from(site.workers > 0);
        site.workers = site.workers.saturating_add_signed(change.into());
        self.nodes_used += usize::from(site.workers > 0);
        let in_rack = &mut self.in_rack[self.terrain.ledger.rooms[node].rack];
        *in_rack = in_rack.saturating_add_signed(change.into());
        self.note_crowding(node);
    }

    fn count_executor(&mut self, executor: usize, worker: usize, change: i16) {
        let component = self.job.component_of[executor];
        let load = &self.job.loads[component];
        if let Some(node) = self.workers[worker].node {
            for dimension in &self.job.dimensions {
                self.sites[node].reserved[*dimension] +=
                    self.growth(worker, *dimension, load[*dimension] * i64::from(change));
            }
            let alike = &mut self.sites[node].alike[component];
            *alike = alike.saturating_add_signed(change);
        }
        let worker = &mut self.workers[worker];
        worker.alike[component] = worker.alike[component].saturating_add_signed(change);
        add(&mut worker.load, load, change.into());
    }

    fn note_crowding(&mut self, node: usize) {
        let (room, site) = (&self.terrain.ledger.rooms[node], &mut self.sites[node]);
        let workers = room.tenants.len() as u64 + u64::from(site.workers);
        site.crowding = ((2 * workers + 1) << 20) / u64::from(room.node.slots.max(1));
    }

    /// What a worker would reserve with `more` load.
    fn reserved(&self, worker: usize, dimension: usize, more: i64) -> i64 {
        self.job.floor(worker)[dimension].max(self.workers[worker].load[dimension] + more)
    }

    fn growth(&self, worker: usize, dimension: usize, more: i64) -> i64 {
        self.reserved(worker, dimension, more) - self.reserved(worker, dimension, 0)
    }

    pub fn workers_on(&self, node: usize) -> usize {
        self.sites[node].workers as usize
    }

    fn free(&self, node: usize, dimension: usize) -> i64 {
        self.terrain.ledger.rooms[node].free[dimension] - self.sites[node].reserved.get(dimension).unwrap_or(&0)
    }

    /// What keeps `count` more executors of a component off a node, apart from their loads.
    fn component_obstacle(&self, component: usize, count: u16, node: usize) -> Option<Obstacle> {
        self.terrain.exclusion(component, node).or_else(|| {
            let most = self.job.rules.components[component].most_on_node?;
            let here = self.sites[node].alike.get(component).unwrap_or(&0);
            (u32::from(here + count) > most).then_some(Obstacle::PerNode { component, most })
        })
    }

    /// All that keeps a worker, which has no node, off this one.
    pub fn node_obstacles(&self, worker: usize, node: usize) -> impl Iterator<Item = Obstacle> {
        let (room, here) = (&self.terrain.ledger.rooms[node], self.workers_on(node));
        let bar = self.terrain.bars[node].or_else(|| self.assignment_obstacle(worker, node));
        let is_one_too_many = here == 0 && self.nodes_used >= self.job.most_nodes();
        let bar = bar.or(is_one_too_many.then_some(Obstacle::NodeLimit));
        let components = self.terrain.restricted.iter().filter_map(move |component| {
            let count = self.workers[worker].alike[*component];
            self.component_obstacle(*component, count, node).filter(|_| count > 0)
        });
        let shortages = (self.job.dimensions.iter())
            .filter_map(move |it| Obstacle::shortage(*it, self.reserved(worker, *it, 0), self.free(node, *it)));
        let slots = Obstacle::slots(1, room.free_slots().saturating_sub(here));
        // Nothing else about a closed node is worth saying.
        let others = bar.is_none().then(|| slots.into_iter().chain(components).chain(shortages));
        bar.into_iter().chain(others.into_iter().flatten())
    }

    fn assignment_obstacle(&self, worker: usize, node: usize) -> Option<Obstacle> {
        let (assigned, room) = (self.job.rules.assigned.get(worker)?, &self.terrain.ledger.rooms[node]);
        if assigned.host_name.as_ref().is_some_and(|name| *name != room.node.name && *name != room.node.host) {
            return Some(Obstacle::Host { worker });
        }
        let (port, offered) = (assigned.port?, &room.node.offer.ports);
        let own = self.workers.iter().filter(|other| other.node == Some(node)).map(|other| other.port);
        let is_taken = room.tenants.iter().map(|(_, port)| *port).chain(own).any(|taken| taken == Some(port));
        let is_offered = offered.is_empty() || offered.iter().any(|range| range.contains(&port));
        (is_taken || !is_offered).then_some(Obstacle::Port(port))
    }

    /// All that keeps an executor out of a worker, and off its node if it has one.
    pub fn worker_obstacles(&self, executor: usize, worker: usize) -> impl Iterator<Item = Obstacle> {
        let component = self.job.component_of[executor];
        let on_node = self.workers[worker].node.into_iter().flat_map(move |node| {
            let shortages = self.job.dimensions.iter().filter_map(move |it| {
                Obstacle::shortage(*it, self.growth(worker, *it, self.job.loads[component][*it]), self.free(node, *it))
            });
            self.component_obstacle(component, 1, node).into_iter().chain(shortages)
        });
        self.sharing_obstacle(component, &self.workers[worker]).into_iter().chain(on_node)
    }

    fn sharing_obstacle(&self, component: usize, worker: &Worker) -> Option<Obstacle> {
        let rules = &self.job.rules;
        let memory = worker.load[MEMORY_INDEX] + self.job.loads[component][MEMORY_INDEX];
        if worker.executors.is_empty() {
            None
        } else if rules.one_executor_a_worker {
            Some(Obstacle::OneExecutor)
        } else if rules.one_component_a_worker && worker.alike[component] == 0 {
            Some(Obstacle::OneComponent)
        } else if rules.packing_limit.is_some_and(|limit| memory > scaled(limit)) {
            Some(Obstacle::Packing)
        } else {
            rules.components[component].apart.iter().any(|other| worker.alike[*other] > 0).then_some(Obstacle::Apart)
        }
    }

    pub fn can_settle(&self, worker: usize, node: usize) -> bool {
        self.node_obstacles(worker, node).next().is_none()
    }

    pub fn can_add(&self, executor: usize, worker: usize) -> bool {
        self.worker_obstacles(executor, worker).next().is_none()
    }

    pub fn standing(&self, node: usize) -> Standing {
        let site = &self.sites[node];
        (self.terrain.tiers[node], site.workers, self.in_rack[self.terrain.ledger.rooms[node].rack], site.crowding)
    }

    /// The node that spreads the topology best, among those that can take this worker and that `suits` accepts.
    pub fn best_node(&self, worker: usize, suits: impl Fn(usize) -> bool) -> Option<usize> {
        let mut best = None;
        for (node, room) in self.terrain.ledger.rooms.iter().enumerate() {
            let standing = self.standing(node);
            if best.is_some_and(|((known, _), _)| standing > known) {
                continue;
            }
            let key = (standing, Reverse((room.free[0], room.free[MEMORY_INDEX])));
            if best.is_none_or(|(known, _)| key < known) && self.can_settle(worker, node) && suits(node) {
                best = Some((key, node));
            }
        }
        best.map(|(_, node)| node)
    }
}
