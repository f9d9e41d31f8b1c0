//! When to ask the scheduler, and the commands that its decisions become.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use gale_raft::state::{ClusterState, Command};
use gale_scheduler::{Condition, Decision, Node, schedule};

use super::SILENCE;
use super::survey::{Survey, Wishes};
use crate::server::machine::Capacity;

/// How long the nodes must have stayed the same before a topology is evened out over them.
pub(super) const SETTLING: Duration = Duration::from_secs(5);

/// How long a topology's running workers stay where they are after a change to it has failed.
const PAUSE_AFTER_FAILED_CHANGE: Duration = Duration::from_secs(15);

/// Finds places for the workers that have none, or that should leave theirs.
#[derive(Default)]
pub struct Placer {
    pub wishes: Wishes,
    /// When each topology that has no place was first seen.
    waiting: BTreeMap<String, Instant>,
    reasons: BTreeMap<String, String>,
    /// The nodes, and since when they have been like that.
    steady: Option<(Vec<Node>, Instant)>,
    /// The last question that led to no command, which need not be asked again.
    fruitless: Option<Survey>,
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
        at_millis: u64,
    ) -> Vec<Command> {
        // A placement lasts, so it is worth a short wait for nodes that are only just starting.
        let heard = live.len();
        let some_are_new = state.members.len() < expected_nodes || heard < state.members.len() && !is_judging;
        let mut survey = Survey::new(state, live, &self.wishes, is_judging);
        self.waiting.retain(|id, _| survey.records.iter().any(|record| record.id == *id && record.seats.is_empty()));
        survey.retain(|record| {
            !record.seats.is_empty() || {
                let is_recent = now - *self.waiting.entry(record.id.clone()).or_insert(now) < SILENCE;
                !(some_are_new && is_recent && record.topology().settings().workers as usize > heard)
            }
        });

        self.steady.take_if(|(nodes, _)| *nodes != survey.nodes);
        let (_, since) = self.steady.get_or_insert_with(|| (survey.nodes.clone(), now));
        let is_steady = now - *since >= SETTLING && survey.nodes.iter().all(|node| node.condition != Condition::Silent);
        for (record, situation) in survey.records.iter().zip(&mut survey.situations) {
            situation.is_busy |= record.change_failed_within(PAUSE_AFTER_FAILED_CHANGE, at_millis);
            situation.is_settled = is_steady && situation.ports.len() == record.seats.len();
        }

        if self.fruitless.as_ref().is_some_and(|asked| asked.says_the_same(&survey)) {
            return Vec::new();
        }
        let commands = self.ask(&survey, at_millis);
        self.fruitless = commands.is_empty().then_some(survey);
        commands
    }

    fn ask(&mut self, survey: &Survey, at_millis: u64) -> Vec<Command> {
        self.reasons.clear();
        let mut commands = Vec::new();
        for (record, decision) in survey.records.iter().zip(schedule(&survey.nodes, &survey.requests())) {
            let topology = record.id.clone();
            match decision {
                Decision::Stay => {}
                Decision::Move { placement, why } => commands.push(record.move_to(placement, why, at_millis)),
                Decision::Place(placement) => {
                    commands.push(Command::Assign { topology, replaces: record.revision, placement });
                }
                Decision::Evict(victims) => {
                    let victims = victims.into_iter().map(|victim| &survey.records[victim]);
                    let victims = victims.map(|victim| (victim.id.clone(), victim.revision)).collect();
                    commands.push(Command::Evict { topology, victims });
                }
                Decision::Wait(reason) => drop(self.reasons.insert(topology, reason.to_string())),
            }
        }
        commands
    }
}
