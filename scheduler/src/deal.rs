//! The quick way to place a topology: choose nodes for its workers, and then deal out its executors.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use gale_topology::{Placement, WorkerSlot};

use crate::job::{Job, USUAL};
use crate::layout::Layout;
use crate::score::Score;

/// The order in which components are dealt, after those that have few nodes to choose from.
#[derive(Clone, Copy)]
pub(crate) enum Order {
    /// Each after the one that it talks to most, so that they fill the same workers.
    Traffic,
    /// The largest first, which fits more often.
    Size,
}

/// What a new placement keeps of an old one.
#[derive(Default)]
pub(crate) struct Legacy<'a> {
    /// The node of each worker.
    nodes: Vec<&'a str>,
    /// Executors with their workers.
    homes: Vec<(usize, usize)>,
    /// It has as many workers as before, and as many executors of each component.
    pub is_same_shape: bool,
}

impl<'a> Legacy<'a> {
    /// A component's first executor takes the place of its old first, and so on.
    pub fn new(job: &Job<'_>, old: &'a Placement, workers: usize) -> Self {
        let assigned = job.rules.assigned.len();
        let mut seen = BTreeMap::<&str, usize>::new();
        let mut repeats =
            |worker: &'a WorkerSlot| *seen.entry(&worker.node).and_modify(|count| *count += 1).or_default();
        let mut kept: Vec<(usize, usize)> = old.workers.iter().map(&mut repeats).zip(0..).skip(assigned).collect();
        // When there are to be fewer workers, those that share a node go first.
        kept.sort_unstable();
        kept.truncate(workers - assigned);
        kept.sort_unstable_by_key(|(_, index)| *index);
        let successor: BTreeMap<usize, usize> = kept.iter().map(|(_, index)| *index).zip(assigned..).collect();

        let workers_of = old.workers.iter().enumerate();
        let mut executors: Vec<_> =
            workers_of.flat_map(|(it, slot)| slot.executors.iter().map(move |e| (e, it))).collect();
        executors.sort_by_key(|(executor, _)| executor.tasks.start);
        let mut left = job.spans.clone();
        let heirs: Vec<(usize, usize)> = executors
            .iter()
            .filter_map(|(old, worker)| Some((left[job.component(&old.component)?].next()?, *worker)))
            .collect();
        Self {
            nodes: (0..assigned.min(old.workers.len()))
                .chain(successor.keys().copied())
                .map(|it| old.workers[it].node.as_str())
                .collect(),
            is_same_shape: old.workers.len() == workers && [executors.len(), job.executors.len()] == [heirs.len(); 2],
            homes: heirs.into_iter().filter_map(|(heir, worker)| Some((heir, *successor.get(&worker)?))).collect(),
        }
    }

    /// A worker's old node, if that can take it.
    fn node_for(&self, layout: &Layout<'_>, worker: usize) -> Option<usize> {
        layout.terrain.ledger.find(self.nodes.get(worker)?).filter(|node| layout.can_settle(worker, *node))
    }
}

/// Gives nodes to the assigned workers, which are all that the layout has so far.
pub(crate) fn house_assigned(layout: &mut Layout<'_>, legacy: &Legacy<'_>) -> Option<()> {
    for worker in 0..layout.workers.len() {
        match legacy.node_for(layout, worker) {
            Some(node) => layout.settle(worker, node),
            None => house(layout, [worker])?,
        }
    }
    Some(())
}

/// Gives each of these workers the best node that is left, in turn.
pub(crate) fn house(layout: &mut Layout<'_>, workers: impl IntoIterator<Item = usize>) -> Option<()> {
    for worker in workers {
        layout.settle(worker, layout.best_node(worker, |_| true)?);
    }
    Some(())
}

/// Adds empty workers until there are `workers`, and gives each a node on which it is likely to be of use.
pub(crate) fn choose_hosts(layout: &mut Layout<'_>, workers: usize, legacy: &Legacy<'_>) -> Option<()> {
    let (terrain, job, first) = (layout.terrain, layout.job, layout.workers.len());
    let mut homeless = Vec::new();
    for _ in first..workers {
        let worker = layout.hire();
        match legacy.node_for(layout, worker).filter(|node| takers(layout, *node, 1) > 0) {
            Some(node) => layout.settle(worker, node),
            None => homeless.push(worker),
        }
    }
    let is_roomy = |layout: &Layout<'_>, node: usize| {
        let (free, wanted) = (&terrain.ledger.rooms[node].free, layout.workers_on(node) as i64 + 1);
        // A named resource is for the few workers that are chosen below for its sake.
        let mut shared = job.dimensions.iter().filter(|it| **it < USUAL.len());
        shared.all(|it| job.total[*it] / workers as i64 * wanted <= free[*it].max(0))
    };
    let pick = |layout: &Layout<'_>, worker, suits: &dyn Fn(usize) -> bool| {
        layout
            .best_node(worker, |node| is_roomy(layout, node) && suits(node))
            .or_else(|| layout.best_node(worker, suits))
    };

    let mut homeless = homeless.into_iter();
    let mut hosts: BTreeSet<usize> = layout.workers[first..].iter().filter_map(|worker| worker.node).collect();
    for component in by_scarcity(layout, (0..job.spans.len()).collect()) {
        let mut room: usize = hosts.iter().map(|node| terrain.capacity(component, *node)).sum();
        while let Some(&worker) = homeless.as_slice().first().filter(|_| room < job.spans[component].len()) {
            let suits = |node| !hosts.contains(&node) && terrain.capacity(component, node) > 0;
            let Some(node) = pick(layout, worker, &suits) else { break };
            layout.settle(worker, node);
            hosts.insert(node);
            homeless.next();
            room += terrain.capacity(component, node);
        }
    }
    for worker in homeless {
        let suits = |node| takers(layout, node, layout.workers_on(node) + 1) > layout.workers_on(node);
        let node = pick(layout, worker, &suits)?;
        layout.settle(worker, node);
    }
    Some(())
}

/// How many executors could go on a node, counted no further than `enough`.
fn takers(layout: &Layout<'_>, node: usize, enough: usize) -> usize {
    let mut count = 0;
    for component in 0..layout.job.spans.len() {
        count += layout.terrain.capacity(component, node);
        if count >= enough {
            break;
        }
    }
    count
}

/// Moves to the front the components that rules or a named resource keep off some nodes, scarcest first.
pub(crate) fn by_scarcity(layout: &Layout<'_>, mut components: Vec<usize>) -> Vec<usize> {
    let (terrain, job) = (layout.terrain, layout.job);
    components.sort_by_cached_key(|component| {
        let is_choosy = terrain.restricted.contains(component)
            || !job.rules.components[*component].apart.is_empty()
            || job.loads[*component].iter().skip(USUAL.len()).any(|load| *load > 0);
        let nodes = || terrain.ledger.nodes().filter(|node| terrain.capacity(*component, *node) > 0).count();
        if is_choosy { nodes() } else { usize::MAX }
    });
    components
}

/// Puts executors back in the workers that they had, as far as that is even and allowed. Returns the others.
pub(crate) fn seed(layout: &mut Layout<'_>, score: &mut Score<'_>, loose: &[usize], legacy: &Legacy<'_>) -> Vec<usize> {
    let (job, open) = (layout.job, layout.workers.len() - layout.job.rules.assigned.len());
    legacy.homes.iter().for_each(|(executor, worker)| score.homes[*executor] = Some(*worker));
    let mut left = loose.to_vec();
    left.retain(|executor| {
        let component = job.component_of[*executor];
        let is_due = |worker: &usize| {
            legacy.is_same_shape
                || usize::from(layout.workers[*worker].alike[component]) < job.spans[component].len().div_ceil(open)
        };
        let home = score.homes[*executor].filter(|worker| is_due(worker) && layout.can_add(*executor, *worker));
        if let Some(worker) = home {
            layout.add(*executor, worker);
            score.count(*executor, worker, 1);
        }
        home.is_none()
    });
    left
}

/// Gives each executor to the worker that spreads its component best, and among those to the one it talks to most.
pub(crate) fn deal(layout: &mut Layout<'_>, score: &mut Score<'_>, executors: &[usize], order: Order) -> Option<()> {
    let job = layout.job;
    let open = job.rules.assigned.len()..layout.workers.len();
    let components = match order {
        Order::Traffic => by_traffic(score),
        Order::Size => by_size(job),
    };
    for component in by_scarcity(layout, components) {
        let span = &job.spans[component];
        let own = &executors
            [executors.partition_point(|it| *it < span.start)..executors.partition_point(|it| *it < span.end)];
        let Some(first) = own.first() else { continue };
        let pull: Vec<i64> = (0..open.end).map(|worker| score.kept_by(*first, worker, 1)).collect();
        for executor in own {
            let mut best = ((u64::MAX, Reverse(0), 0), None);
            for worker in open.clone() {
                let key = (score.fitness(component, worker), Reverse(pull[worker]), score.heft[worker]);
                if key < best.0 && layout.can_add(*executor, worker) {
                    best = (key, Some(worker));
                }
            }
            layout.add(*executor, best.1?);
            score.count(*executor, best.1?, 1);
        }
    }
    Some(())
}

pub(crate) fn by_size(job: &Job<'_>) -> Vec<usize> {
    let mut components: Vec<usize> = (0..job.spans.len()).collect();
    components.sort_by_key(|component| Reverse(&job.loads[*component]));
    components
}

/// Walks the graph depth first from its sources, along the busiest stream first.
fn by_traffic(score: &Score<'_>) -> Vec<usize> {
    let count = score.flows_of.len();
    let mut stack: Vec<usize> = (0..count).rev().collect();
    stack.sort_by_key(|it| score.flows_of[*it].iter().all(|flow| score.flows[*flow].to != *it));
    let (mut order, mut is_seen) = (Vec::new(), vec![false; count]);
    while let Some(component) = stack.pop() {
        if !std::mem::replace(&mut is_seen[component], true) {
            order.push(component);
            let mut flows: Vec<_> = score.flows_of[component].iter().rev().map(|flow| &score.flows[*flow]).collect();
            flows.sort_by_key(|flow| flow.weight);
            stack.extend(flows.iter().map(|flow| if flow.from == component { flow.to } else { flow.from }));
        }
    }
    order
}
