//! What the scheduler is told about the cluster, nodes that have gone silent included.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use gale_raft::state::{Change, ClusterState, Method, Site, Stage, Status, TopologyRecord};
use gale_scheduler::{Condition, Node, Request, Situation, Traffic};
use gale_topology::Placement;

use super::Ledger;
use crate::server::machine::Capacity;

/// The nodes that workers should keep off.
#[derive(Default)]
pub struct Wishes {
    /// By topology id and node: why. Its new workers and its empty seats go elsewhere if they can.
    pub avoided: BTreeMap<String, BTreeMap<String, String>>,
}

/// The scheduler's input at one moment.
pub struct Survey {
    pub nodes: Vec<Node>,
    /// The topologies that should be running, oldest first, and then the generations that are about to take over.
    pub records: Vec<Arc<TopologyRecord>>,
    /// One for each record.
    pub situations: Vec<Situation>,
}

impl Survey {
    /// A silent node keeps the workers that still run there and gets no others. Its empty seats are given no node,
    /// unless it is too early for `is_judging` and the node may well be alive.
    pub fn new(state: &ClusterState, live: BTreeMap<String, Capacity>, wishes: &Wishes, is_judging: bool) -> Self {
        let mut records: Vec<_> = state.topologies.values().filter(|it| it.status.wants_workers()).cloned().collect();
        records.sort_by_key(|record| record.submission.at_millis);
        let mut silent = BTreeSet::new();
        let mut situations = Vec::new();
        for record in &records {
            let mut placement = record.placement.clone();
            for (slot, seat) in placement.workers.iter_mut().zip(&record.seats) {
                let is_live = live.contains_key(&slot.node);
                // A node that has just said that it is stopping needs no judging.
                let has_gone = if is_live { state.marks(&slot.node).stopped } else { is_judging };
                if has_gone && seat.process.is_none() {
                    slot.node.clear();
                } else if !is_live {
                    silent.insert(slot.node.clone());
                }
            }
            let seats = || record.seats.iter().enumerate();
            situations.push(Situation {
                placement: Some(placement).filter(|placement| !placement.workers.is_empty()),
                former: state
                    .former(&record.topology().name)
                    .filter(|_| record.seats.is_empty())
                    .map(|it| it.placement.clone()),
                pins: pins(&record.submission.sites),
                avoided: wishes.avoided.get(&record.id).into_iter().flat_map(BTreeMap::keys).cloned().collect(),
                idle: seats().filter(|(_, seat)| seat.process.is_none()).map(|(index, _)| index).collect(),
                ports: seats()
                    .filter_map(|(it, seat)| Some((it, seat.process.as_ref()?.listener.as_ref()?.port)))
                    .collect(),
                is_busy: !is_judging || record.is_changing() || matches!(record.status, Status::Killed { .. }),
                is_settled: false,
                is_returning: state.is_returning(record),
            });
        }
        // The room that a change is about to take is not given to anyone else.
        for (next, placement) in state.topologies.values().filter_map(next_room) {
            let nodes = placement.workers.iter().map(|slot| &slot.node);
            silent.extend(nodes.filter(|node| !live.contains_key(*node)).cloned());
            situations.push(Situation { placement: Some(placement.clone()), is_busy: true, ..Default::default() });
            records.push(next.clone());
        }
        let node = |name: String, Capacity { slots, cpu, memory, offer }, condition| {
            let host = state.members.get(&name).map(|member| member.host.clone()).unwrap_or_default();
            Node { name, host, slots, cpu, memory, offer, condition }
        };
        let live = live.into_iter().map(|(name, capacity)| {
            let condition = if state.takes_workers(&name) { Condition::Open } else { Condition::Draining };
            node(name, capacity, condition)
        });
        let nodes =
            live.chain(silent.into_iter().map(|name| node(name, Capacity::default(), Condition::Silent))).collect();
        Self { nodes, records, situations }
    }

    /// Leaves out the topologies that `is_kept` does not accept.
    pub fn retain(&mut self, mut is_kept: impl FnMut(&TopologyRecord) -> bool) {
        let all = self.records.drain(..).zip(self.situations.drain(..));
        (self.records, self.situations) = all.filter(|(record, _)| is_kept(record)).unzip();
    }

    pub fn index_of(&self, id: &str) -> Option<usize> {
        self.records.iter().position(|record| record.id == id)
    }

    /// One for each record, with no traffic.
    pub fn requests(&self) -> Vec<Request<'_>> {
        let both = self.records.iter().zip(&self.situations);
        both.map(|(record, situation)| Request { topology: record.topology(), situation, traffic: None }).collect()
    }

    /// Whether the scheduler would be told the same by both.
    pub fn says_the_same(&self, other: &Self) -> bool {
        let is_same = |(a, b): (&Arc<TopologyRecord>, &Arc<TopologyRecord>)| Arc::ptr_eq(&a.submission, &b.submission);
        self.nodes == other.nodes
            && self.situations == other.situations
            && self.records.iter().zip(&other.records).all(is_same)
    }
}

/// The generation that is about to take over, and where. A move has its room from the moment that it is asked for.
fn next_room(record: &Arc<TopologyRecord>) -> Option<(&Arc<TopologyRecord>, &Placement)> {
    match (record.next_shape(), record.changes.underway.as_ref()?) {
        (Some(next), _) => Some((next, &next.placement)),
        (None, Change { intent, stage: Stage::Placing }) => match &intent.method {
            Method::Given(placement) => Some((record, placement)),
            _ => None,
        },
        _ => None,
    }
}

pub fn pins(sites: &BTreeMap<String, Site>) -> BTreeMap<String, BTreeSet<String>> {
    sites.iter().map(|(component, site)| (component.clone(), site.nodes.clone())).collect()
}

/// What each task has read from each stream, once there is enough of that to go by.
pub fn traffic(record: &TopologyRecord, ledger: &Ledger) -> Option<Traffic> {
    const FEWEST_TUPLES: f64 = 1000.0;
    let (topology, totals) = (record.topology(), ledger.figures(record).tasks);
    let readers: BTreeMap<&String, _> =
        topology.task_ranges().map(|(component, tasks)| (&component.id, tasks)).collect();
    let mut traffic = Traffic::default();
    for edge in &topology.edges {
        let received = |task| {
            let inputs = totals.get(&task).into_iter().flat_map(|report| &report.inputs);
            let own = inputs.filter(|input| input.component == edge.from && input.stream == edge.stream);
            own.map(|input| input.executed as f64).sum::<f64>()
        };
        let key = (edge.from.clone(), edge.stream.clone(), edge.to.clone());
        traffic.received.insert(key, readers.get(&edge.to)?.clone().map(received).collect());
    }
    (traffic.received.values().flatten().sum::<f64>() >= FEWEST_TUPLES).then_some(traffic)
}
