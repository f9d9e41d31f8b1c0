//! Stories of a leader, with heartbeats and the clock in the test's hands.

mod changes;
mod checkpoints;
mod health;

use std::collections::BTreeMap;

use gale_raft::state::{Status, Submission, TopologyRecord};
use gale_wire::report::{Counts, Phase, TaskReport, WorkerReport};
use gale_wire::worker::WorkerId;

use super::health::WORKER_SILENCE;
use super::*;
use crate::server::fixtures;
use crate::server::heartbeat::Relayed;
use crate::server::machine::Capacity;

const STEP: Duration = Duration::from_millis(500);
const NODES: [&str; 3] = ["n0", "n1", "n2"];

struct Story {
    state: ClusterState,
    nimbus: Nimbus,
    now: Instant,
    id: String,
    /// The nodes that send heartbeats. The first relays all reports.
    nodes: Vec<&'static str>,
    slots: u32,
    /// The workers that report, by index.
    workers: BTreeMap<u32, (WorkerId, WorkerReport)>,
}

impl Story {
    fn submitted(nodes: &[&'static str], slots: u32) -> Self {
        Self::of(fixtures::submission("words", 3), nodes, slots)
    }

    fn of(submission: Submission, nodes: &[&'static str], slots: u32) -> Self {
        let mut state = fixtures::cluster(&NODES);
        let id = fixtures::submit(&mut state, submission);
        Self {
            state,
            nimbus: Nimbus::default(),
            now: Instant::now(),
            id,
            nodes: nodes.to_vec(),
            slots,
            workers: BTreeMap::new(),
        }
    }

    /// Worker `i` runs on node `ni`.
    fn running() -> Self {
        Self::submitted(&NODES, 4).started()
    }

    fn started(mut self) -> Self {
        self.pass(SILENCE);
        assert_eq!(self.places(), NODES);
        (0..3).for_each(|index| self.start(index));
        self.pass(STEP);
        self
    }

    fn start(&mut self, index: u32) {
        let worker = fixtures::start(&mut self.state, &self.id, index);
        fixtures::listen(&mut self.state, &worker);
        let tasks = vec![TaskReport { task: index + 1, ..Default::default() }];
        self.workers.insert(
            index,
            (
                worker,
                WorkerReport { attempt: self.record().attempt, phase: Phase::Running, tasks, ..Default::default() },
            ),
        );
    }

    fn report(&mut self, index: u32) -> &mut WorkerReport {
        &mut self.workers.get_mut(&index).unwrap().1
    }

    fn end_all(&mut self, epoch: u64) {
        (0..3).for_each(|index| self.report(index).phase = Phase::Ended { epoch });
    }

    fn pass(&mut self, time: Duration) {
        for _ in 0..time.as_millis() / STEP.as_millis() {
            self.now += STEP;
            let relay = |(worker, report): &(WorkerId, WorkerReport)| Relayed {
                worker: worker.clone(),
                age: Duration::ZERO,
                report: Arc::new(report.clone()),
            };
            let mut relayed: Vec<_> = self.workers.values().map(relay).collect();
            for node in &self.nodes {
                let capacity = Capacity { slots: self.slots, cpu: 400.0, memory: 4096.0, ..Default::default() };
                let (version, uptime, workers) = (String::new(), Duration::ZERO, std::mem::take(&mut relayed));
                self.nimbus.hear(
                    &self.state,
                    Heartbeat { node: node.to_string(), version, uptime, capacity, workers },
                    self.now,
                );
            }
            while let commands @ [_, ..] = &self.nimbus.decide(&self.state, NODES.len(), self.now, 0)[..] {
                commands.iter().for_each(|command| assert_eq!(self.state.apply(command.clone()), Outcome::Done));
            }
        }
    }

    fn record(&self) -> &TopologyRecord {
        &self.state.topologies[&self.id]
    }

    fn places(&self) -> Vec<&str> {
        self.record().workers().map(|(_, node, _)| node).collect()
    }

    fn exits(&self) -> Vec<u32> {
        self.record().seats.iter().map(|seat| seat.exits).collect()
    }

    fn epoch(&self) -> u64 {
        self.record().plan().epoch().unwrap()
    }

    fn ledger(&self) -> &Ledger {
        self.nimbus.ledger(&self.id).unwrap()
    }

    fn emitted(&self, task: u32) -> u64 {
        self.ledger().figures(self.record()).tasks[&task].counts.emitted
    }
}

#[test]
fn a_placement_waits_for_a_node_that_is_still_starting_but_not_for_long() {
    let mut story = Story::submitted(&NODES[..2], 4);
    story.pass(STEP * 2);
    assert!(story.places().is_empty());
    story.nodes.push("n2");
    story.pass(STEP);
    assert_eq!(story.places(), NODES);

    let mut story = Story::submitted(&NODES[..2], 4);
    story.pass(SILENCE + STEP);
    assert_eq!(story.places().len(), 3);
}

#[test]
fn a_topology_without_room_says_why_and_starts_when_there_is_some() {
    let mut story = Story::submitted(&NODES, 0);
    story.pass(SILENCE * 2);
    assert!(story.nimbus.unplaced(&story.id).unwrap().contains("slot"));
    story.slots = 1;
    story.pass(STEP);
    assert_eq!((story.places(), story.nimbus.unplaced(&story.id)), (NODES.to_vec(), None));
}

#[test]
fn a_silent_node_loses_its_worker_only_once_that_is_silent_too() {
    let mut story = Story::running();
    story.nodes.pop();
    story.pass(SILENCE * 3);
    assert_eq!((story.places(), story.exits()), (NODES.to_vec(), vec![0, 0, 0]));

    story.workers.remove(&2);
    story.pass(SILENCE - STEP);
    assert_eq!(story.exits(), [0, 0, 0]);
    story.pass(STEP);
    assert_eq!(story.exits(), [0, 0, 1]);
    assert!(matches!(story.places()[..], ["n0", "n1", "n0" | "n1"]));
}

#[test]
fn a_silent_node_gets_no_new_workers() {
    let mut story = Story::running();
    story.nodes.pop();
    story.pass(SILENCE);
    story.id = fixtures::submit(&mut story.state, fixtures::submission("second", 3));
    story.pass(STEP);
    assert_eq!(story.places().len(), 3);
    assert!(!story.places().contains(&"n2"));
}

#[test]
fn a_new_or_stalled_leader_listens_before_it_judges() {
    for is_new in [true, false] {
        let mut story = Story::running();
        story.now += SILENCE * 10;
        if is_new {
            story.nimbus = Nimbus::default();
        }
        story.nodes.truncate(1);
        story.workers.retain(|index, _| *index == 0);
        story.pass(SILENCE);
        assert_eq!((story.places(), story.exits()), (NODES.to_vec(), vec![0, 0, 0]));
        story.pass(STEP);
        assert_eq!(story.places(), ["n0"; 3]);
    }
}

#[test]
fn a_hung_worker_is_given_up_where_it_is() {
    let mut story = Story::running();
    story.workers.remove(&1);
    story.pass(WORKER_SILENCE - STEP);
    assert_eq!(story.exits(), [0, 0, 0]);
    story.pass(STEP * 2);
    assert_eq!((story.places(), story.exits()), (NODES.to_vec(), vec![0, 1, 0]));
}

#[test]
fn it_finishes_when_all_have_ended_in_one_epoch_with_figures_from_every_incarnation() {
    let mut story = Story::running();
    let first_epoch = story.epoch();
    story.report(0).tasks[0].counts = Counts { emitted: 5, ..Default::default() };
    story.pass(STEP);
    story.state.apply(Command::Vacate { worker: story.workers[&0].0.clone(), cause: String::new(), at_millis: 0 });
    story.start(0);
    story.report(0).tasks[0].counts.emitted = 7;
    story.end_all(story.epoch());
    story.report(1).phase = Phase::Ended { epoch: first_epoch };
    story.pass(STEP);
    assert_eq!(story.record().status, Status::Active);

    story.end_all(story.epoch());
    story.pass(STEP);
    assert_eq!(story.record().status, Status::Finished);
    assert_eq!(story.record().figures.as_ref().unwrap().tasks[&1].counts.emitted, 12);
}

#[test]
fn a_killed_topology_goes_when_it_has_drained_or_the_wait_is_over() {
    let wait = Duration::from_secs(10);
    for drains in [true, false] {
        let mut story = Story::running();
        story.state.apply(Command::Kill { topology: story.id.clone(), wait, at_millis: 0 });
        story.pass(STEP * 2);
        assert!(!story.state.is_gone(&story.id));
        if drains {
            story.end_all(story.epoch());
        }
        story.pass(if drains { STEP } else { wait });
        assert!(story.state.is_gone(&story.id));
    }
}

#[test]
fn pace_and_windows_follow_a_steady_spout() {
    let mut story = Story::running();
    let age = Duration::from_secs(900);
    for _ in 0..age.as_millis() / STEP.as_millis() {
        story.report(0).tasks[0].counts.emitted += 50;
        story.pass(STEP);
    }
    let rate = |span: &Span| span.tasks[&1].counts.emitted as f64 / span.length.as_secs_f64();
    let totals = story.ledger().figures(story.record()).tasks;
    let [recent, longer, _] = WINDOWS.map(|seconds| story.ledger().window(&totals, seconds, age, story.now));
    assert_eq!((rate(&story.ledger().pace(story.now)[0]), rate(&recent)), (100.0, 100.0));
    assert!((600..=630).contains(&recent.length.as_secs()));
    assert_eq!((longer.tasks[&1].counts.emitted, story.emitted(1)), (90_000, 90_000));
    assert_eq!(story.ledger().pace(story.now + SILENCE).len(), 0, "silent workers have no pace");
}
