//! The thorough way to place a topology: try every choice in turn, and go back on earlier ones when stuck.

use std::cmp::Reverse;
use std::ops::RangeInclusive;

use crate::Unplaced;
use crate::layout::Layout;
use crate::reason::Obstacle;

/// How many choices may be tried, after the first dead end, for each state that the topology's rules allow.
const TRIES_A_STATE: u64 = 100;

/// The most whatever the rules say, since the leader does nothing else meanwhile.
const MOST_TRIES: u64 = 10_000_000;

/// Something that needs a place.
#[derive(Clone, Copy)]
pub(crate) enum Item {
    /// It has its executors, and needs a node.
    Worker(usize),
    /// It joins a worker, or starts a new one.
    Executor(usize),
}

/// The kinds of choice that an item has.
#[derive(Clone, Copy, PartialEq)]
enum Stage {
    /// A node that has none of the topology's workers.
    FreshNode,
    UsedNode,
    Join,
}

/// A stage, by its place among the item's, and a node or worker, by its place among the stage's.
type Choice = (usize, usize);

struct Search<'l, 'a> {
    layout: &'l mut Layout<'a>,
    items: &'l [Item],
    /// How many workers there should be in the end.
    wanted: RangeInclusive<usize>,
    /// The first worker that executors may join.
    first_open: usize,
    /// The nodes that are not closed, largest first.
    nodes: Vec<usize>,
    /// For each item that has a place: its choice, and the worker that it joined if it did.
    path: Vec<(Choice, Option<usize>)>,
    tries: u64,
}

/// Places all of the items, or says what kept the first that was stuck off each node.
pub(crate) fn search(layout: &mut Layout<'_>, items: &[Item], wanted: RangeInclusive<usize>) -> Result<(), Unplaced> {
    let (terrain, job) = (layout.terrain, layout.job);
    let mut nodes: Vec<usize> = terrain.ledger.nodes().filter(|node| terrain.bars[*node].is_none()).collect();
    nodes.sort_by_cached_key(|node| {
        let room = &terrain.ledger.rooms[*node];
        let free: Vec<i64> = job.dimensions.iter().map(|dimension| room.free[*dimension]).collect();
        (terrain.tiers[*node], Reverse((free, room.free_slots())))
    });
    let first_open = layout.workers.len();
    let mut search = Search { layout, items, wanted, first_open, nodes, path: Vec::new(), tries: 0 };
    let (mut from, mut reason) = ((0, 0), None);
    while search.path.len() < items.len() {
        if let Some(step) = search.advance(from) {
            search.path.push(step);
            from = (0, 0);
            continue;
        }
        let stuck = reason.take().unwrap_or_else(|| {
            search.tries = 0;
            search.explain()
        });
        let Some((stage, position)) = search.retreat() else { return Err(stuck) };
        if search.tries > MOST_TRIES.min(u64::from(job.rules.search_limit) * TRIES_A_STATE) {
            return Err(Unplaced(format!("{stuck}; no other way was found before the search's limit")));
        }
        (from, reason) = ((stage, position + 1), Some(stuck));
    }
    Ok(())
}

impl Search<'_, '_> {
    /// What the next item may do, best first.
    fn stages(&self) -> &'static [Stage] {
        let (workers, left) = (self.layout.workers.len(), self.items.len() - self.path.len());
        match self.items[self.path.len()] {
            Item::Worker(_) => &[Stage::FreshNode, Stage::UsedNode],
            Item::Executor(_) if workers + left <= *self.wanted.start() => &[Stage::FreshNode, Stage::UsedNode],
            Item::Executor(_) if workers < *self.wanted.start() => &[Stage::FreshNode, Stage::UsedNode, Stage::Join],
            Item::Executor(_) if workers < *self.wanted.end() => &[Stage::Join, Stage::FreshNode, Stage::UsedNode],
            Item::Executor(_) => &[Stage::Join],
        }
    }

    /// The worker that the item before joined, if it is of the same component. Swapping the two is nothing new to try.
    fn twin_joined(&self, executor: usize) -> Option<usize> {
        let Item::Executor(twin) = self.items[self.path.len().checked_sub(1)?] else { return None };
        let component_of = &self.layout.job.component_of;
        self.path.last()?.1.filter(|_| component_of[twin] == component_of[executor])
    }

    /// Takes the next item's first choice that works, from this one on.
    fn advance(&mut self, (first_stage, mut start): Choice) -> Option<(Choice, Option<usize>)> {
        let item = self.items[self.path.len()];
        for (index, stage) in self.stages().iter().enumerate().skip(first_stage) {
            let start = std::mem::take(&mut start);
            if let (Stage::Join, Item::Executor(executor)) = (*stage, item) {
                let workers =
                    start.max(self.twin_joined(executor).unwrap_or(self.first_open))..self.layout.workers.len();
                let tried = workers.inspect(|_| self.tries += 1).find(|worker| self.layout.can_add(executor, *worker));
                if let Some(worker) = tried {
                    self.layout.add(executor, worker);
                    return Some(((index, worker), Some(worker)));
                }
                continue;
            }
            let worker = self.worker_for(item);
            let suits = |position: &usize| {
                let node = self.nodes[*position];
                (self.layout.workers_on(node) == 0) == (*stage == Stage::FreshNode)
                    && self.layout.can_settle(worker, node)
            };
            if let Some(position) = (start..self.nodes.len()).inspect(|_| self.tries += 1).find(suits) {
                self.layout.settle(worker, self.nodes[position]);
                return Some(((index, position), None));
            }
            self.dismiss(item);
        }
        None
    }

    /// Undoes the last choice, and returns it.
    fn retreat(&mut self) -> Option<Choice> {
        let (choice, joined) = self.path.pop()?;
        match (self.items[self.path.len()], joined) {
            (Item::Executor(executor), Some(worker)) => self.layout.remove(executor, worker),
            (Item::Worker(worker), _) => _ = self.layout.lift(worker),
            (item, None) => {
                self.layout.lift(self.layout.workers.len() - 1);
                self.dismiss(item);
            }
        }
        Some(choice)
    }

    /// The item itself, or a new worker that has it.
    fn worker_for(&mut self, item: Item) -> usize {
        match item {
            Item::Worker(worker) => worker,
            Item::Executor(executor) => {
                let worker = self.layout.hire();
                self.layout.add(executor, worker);
                worker
            }
        }
    }

    fn dismiss(&mut self, item: Item) {
        if let Item::Executor(_) = item {
            self.layout.workers.pop();
        }
    }

    fn explain(&mut self) -> Unplaced {
        let (item, stages) = (self.items[self.path.len()], self.stages());
        let (open, alone) = (self.first_open..self.layout.workers.len(), self.worker_for(item));
        let layout = &*self.layout;
        let obstacles = |node: usize| {
            let mut found = Vec::new();
            if let (Item::Executor(executor), true) = (item, stages.contains(&Stage::Join)) {
                let here = open.clone().filter(|worker| layout.workers[*worker].node == Some(node));
                found.extend(here.flat_map(|worker| layout.worker_obstacles(executor, worker)));
            }
            if stages.contains(&Stage::FreshNode) || found.is_empty() {
                found.extend(layout.node_obstacles(alone, node));
            }
            if found.is_empty() { vec![Obstacle::WorkerLimit] } else { found }
        };
        let subject = match item {
            Item::Worker(worker) => format!("worker {worker}"),
            Item::Executor(executor) => {
                let (component, id) = (layout.job.component_of[executor], &layout.job.executors[executor].component);
                let span = &layout.job.spans[component];
                format!("executor {} of {} of `{id}`", executor - span.start + 1, span.len())
            }
        };
        let reason = Unplaced::no_node(layout.terrain, &subject, obstacles);
        self.dismiss(item);
        reason
    }
}
