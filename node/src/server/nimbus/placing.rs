//! When to ask the scheduler, and what to tell it about nodes that have gone silent.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use gale_raft::state::{ClusterState, Command, TopologyRecord};
use gale_scheduler::{Node, Request, schedule};
use gale_topology::Placement;

use super::SILENCE;
use crate::server::machine::Capacity;

/// Finds places for the workers that have none.
#[derive(Default)]
pub struct Placer {
    /// When each topology that has never been placed was first seen.
    waiting: BTreeMap<String, Instant>,
    reasons: BTreeMap<String, String>,
    /// The last question that led to no command, which need not be asked again.
    fruitless: Option<Question>,
}

#[derive(PartialEq)]
struct Question {
    nodes: Vec<Node>,
    /// Each topology's id and placement, oldest first.
    topologies: Vec<(String, Option<Placement>)>,
}

impl Placer {
    pub fn reason(&self, topology: &str) -> Option<&str> {
        self.reasons.get(topology).map(String::as_str)
    }

    /// New placements. Until `is_judging`, a node that has not been heard from may well be alive.
    pub fn place(
        &mut self,
        state: &ClusterState,
        live: BTreeMap<String, Capacity>,
        expected_nodes: usize,
        is_judging: bool,
        now: Instant,
    ) -> Vec<Command> {
        let mut records: Vec<&TopologyRecord> =
            state.topologies.values().map(AsRef::as_ref).filter(|record| record.status.wants_workers()).collect();
        records.sort_by_key(|record| record.submission.at_millis);
        self.waiting.retain(|id, _| records.iter().any(|record| record.id == *id && record.seats.is_empty()));

        // A placement lasts, so it is worth a short wait for nodes that are only just starting.
        let some_are_new =
            state.members.len() < expected_nodes || live.keys().len() < state.members.len() && !is_judging;
        records.retain(|record| {
            !record.seats.is_empty() || {
                let is_recent = now - *self.waiting.entry(record.id.clone()).or_insert(now) < SILENCE;
                !(some_are_new && is_recent && record.topology().settings().workers as usize > live.len())
            }
        });

        let question = Question::new(&records, &live, is_judging);
        let is_settled = |placement: &Placement| placement.workers.iter().all(|slot| !slot.node.is_empty());
        if question.topologies.iter().all(|(_, placement)| placement.as_ref().is_some_and(is_settled)) {
            (self.reasons, self.fruitless) = Default::default();
            return Vec::new();
        }
        if self.fruitless.as_ref() == Some(&question) {
            return Vec::new();
        }
        let commands = self.ask(&records, &question);
        self.fruitless = commands.is_empty().then_some(question);
        commands
    }

    fn ask(&mut self, records: &[&TopologyRecord], question: &Question) -> Vec<Command> {
        let sites = |record: &&TopologyRecord| -> BTreeMap<String, BTreeSet<String>> {
            record.submission.sites.iter().map(|(component, site)| (component.clone(), site.nodes.clone())).collect()
        };
        let sites: Vec<_> = records.iter().map(sites).collect();
        let requests: Vec<Request<'_>> = (records.iter().zip(&question.topologies).zip(&sites))
            .map(|((record, (_, placement)), pins)| Request {
                topology: record.topology(),
                placement: placement.as_ref(),
                pins,
            })
            .collect();

        self.reasons.clear();
        let mut commands = Vec::new();
        for (record, answer) in records.iter().zip(schedule(&question.nodes, &requests)) {
            let topology = record.id.clone();
            match answer {
                Ok(placement) if placement == record.placement => {}
                Ok(placement) => commands.push(Command::Assign { topology, replaces: record.revision, placement }),
                Err(unplaced) => drop(self.reasons.insert(topology, unplaced.to_string())),
            }
        }
        commands
    }
}

impl Question {
    /// A silent node keeps the workers that still run there and gets no others. Its empty seats are given no node.
    fn new(records: &[&TopologyRecord], live: &BTreeMap<String, Capacity>, is_judging: bool) -> Self {
        let mut nodes = live.clone();
        let mut topologies = Vec::new();
        for record in records {
            let mut placement = record.placement.clone();
            let seats = placement.workers.iter_mut().zip(&record.seats);
            for (slot, seat) in seats.filter(|(slot, _)| !live.contains_key(&slot.node)) {
                if is_judging && seat.process.is_none() {
                    slot.node.clear();
                } else {
                    nodes.entry(slot.node.clone()).or_insert(Capacity { slots: 0, cpu: 0.0, memory: 0.0 }).slots += 1;
                }
            }
            topologies.push((record.id.clone(), Some(placement).filter(|placement| !placement.workers.is_empty())));
        }
        let nodes = nodes.into_iter().map(|(name, Capacity { slots, cpu, memory })| Node { name, slots, cpu, memory });
        Self { nodes: nodes.collect(), topologies }
    }
}
