//! How much each pair of components says, and how much of that a placement sends between processes and nodes.

use std::collections::BTreeMap;

use gale_topology::{ERRORS_STREAM, Edge, Executor, Grouping, Placement, Topology};

/// A whole, as a share is counted.
pub(crate) const WHOLE: i64 = 1 << 20;

/// The tuples that were seen to flow. Only their proportions matter.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Traffic {
    /// By sender, stream and reader: how many each of the reader's tasks got, in the order of the tasks.
    pub received: BTreeMap<(String, String, String), Vec<f64>>,
}

/// The shares, from 0 to 1, of a topology's tuples that leave where they are emitted.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Crossing {
    /// Those that go to another worker.
    pub workers: f64,
    /// Those of all that go to another node.
    pub nodes: f64,
}

/// One subscription.
pub(crate) struct Flow {
    pub from: usize,
    pub to: usize,
    /// Its share of the topology's tuples.
    pub weight: i64,
    /// Its senders choose readers in their own worker, as far as those keep up.
    prefers_near: bool,
    /// The share that each executor of the sender emits.
    pub sent: i64,
    /// The share that each executor of the reader gets.
    pub received: Vec<i64>,
}

impl Flow {
    /// The share of the flow that stays within a worker which emits and reads these shares of it.
    pub fn kept(&self, sent: i64, received: i64) -> i64 {
        if self.prefers_near { sent.min(received) } else { sent * received / WHOLE }
    }
}

/// A subscription that has not been measured is taken to carry as much as the others do on average.
pub(crate) fn flows(topology: &Topology, executors: &[Executor], traffic: Option<&Traffic>) -> Vec<Flow> {
    let seen = |edge: &Edge| traffic?.received.get(&(edge.from.clone(), edge.stream.clone(), edge.to.clone()));
    let seen: Vec<Option<&Vec<f64>>> = topology.edges.iter().map(seen).collect();
    let mean = seen.iter().flatten().copied().flatten().sum::<f64>() / seen.iter().flatten().count() as f64;
    let (load_aware, mut flows, mut tuples) = (topology.settings().load_aware, Vec::new(), Vec::new());
    for (edge, seen) in topology.edges.iter().zip(seen) {
        let Some((from, to)) = topology.index_of(&edge.from).zip(topology.index_of(&edge.to)) else { continue };
        let readers = &executors[executors.partition_point(|executor| executor.component < edge.to)..];
        let readers = &readers[..topology.components[to].executors as usize];
        let seen = seen.filter(|_| mean > 0.0);
        let guess = match edge.grouping {
            _ if edge.stream == ERRORS_STREAM => 0.001,
            Grouping::All => topology.components[to].tasks.into(),
            _ => 1.0,
        };
        tuples.push(seen.map_or(if mean > 0.0 { mean * guess } else { guess }, |seen| seen.iter().sum()));
        let prefers_near =
            edge.grouping == Grouping::LocalOrShuffle || edge.grouping == Grouping::Shuffle && load_aware;
        // Whom such a sender chose says where the readers were, and nothing about them.
        let received = reader_shares(edge, readers, seen.filter(|_| !prefers_near));
        let sent = WHOLE / i64::from(topology.components[from].executors.max(1));
        flows.push(Flow { from, to, weight: 0, prefers_near, sent, received });
    }
    flows.iter_mut().zip(shares(&tuples)).for_each(|(flow, weight)| flow.weight = weight);
    flows
}

fn reader_shares(edge: &Edge, readers: &[Executor], seen: Option<&Vec<f64>>) -> Vec<i64> {
    let first = readers.first().map_or(0, |executor| executor.tasks.start);
    let tasks: usize = readers.iter().map(|executor| executor.tasks.len()).sum();
    let seen = seen.filter(|seen| seen.len() == tasks && seen.iter().any(|tuples| *tuples > 0.0));
    let of_task = |task| match (&edge.grouping, seen) {
        (Grouping::Global, _) => f64::from(task == first),
        (_, Some(seen)) => seen[(task - first) as usize],
        (_, None) => 1.0,
    };
    shares(&readers.iter().map(|executor| executor.tasks.clone().map(of_task).sum()).collect::<Vec<f64>>())
}

fn shares(amounts: &[f64]) -> Vec<i64> {
    let total: f64 = amounts.iter().sum();
    amounts.iter().map(|amount| (amount / total * WHOLE as f64) as i64).collect()
}

/// Estimates how much of a topology's traffic leaves its worker and its node, from the groupings and any `traffic`.
///
/// A shuffle is taken to keep in a worker as much as its readers there can take without getting more than the others.
pub fn crossing(topology: &Topology, placement: &Placement, traffic: Option<&Traffic>) -> Crossing {
    let mut crossing = Crossing::default();
    let executors = topology.executors();
    let mut worker_of = BTreeMap::new();
    for (index, worker) in placement.workers.iter().enumerate() {
        worker_of.extend(worker.executors.iter().map(|executor| (executor.tasks.start, index)));
    }
    let workers_of = |component: usize| {
        let id = &topology.components[component].id;
        let own = executors[executors.partition_point(|it| it.component < *id)..]
            .iter()
            .take_while(move |it| it.component == *id);
        own.filter_map(|executor| worker_of.get(&executor.tasks.start).copied())
    };
    let share = |amount: i64| amount as f64 / WHOLE as f64;
    for flow in flows(topology, &executors, traffic) {
        let mut ends = vec![(0, 0); placement.workers.len()];
        workers_of(flow.from).for_each(|worker| ends[worker].0 += flow.sent);
        workers_of(flow.to).zip(&flow.received).for_each(|(worker, received)| ends[worker].1 += received);
        let in_workers: f64 = ends.iter().map(|(sent, received)| share(flow.kept(*sent, *received))).sum();

        // What no sender keeps on purpose goes to each reader in proportion, wherever that is.
        let mut by_node = BTreeMap::<&str, (f64, f64)>::new();
        for (worker, (sent, received)) in placement.workers.iter().zip(ends) {
            let chosen = if flow.prefers_near { sent.min(received) } else { 0 };
            let left = by_node.entry(&worker.node).or_default();
            *left = (left.0 + share(sent - chosen), left.1 + share(received - chosen));
        }
        let unchosen: f64 = by_node.values().map(|(_, received)| received).sum();
        let leaving =
            |(sent, received): &(f64, f64)| if unchosen > 0.0 { sent * (1.0 - received / unchosen) } else { 0.0 };
        crossing.nodes += share(flow.weight) * by_node.values().map(leaving).sum::<f64>();
        crossing.workers += share(flow.weight) * (1.0 - in_workers);
    }
    crossing
}
