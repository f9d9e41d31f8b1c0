//! A leader takes a change through its stages, or gives it up.

use gale_raft::state::{Method, Stage};
use gale_wire::api::ChangeKind;
use gale_wire::checkpoint::{Part, Receipt};
use gale_wire::report::TaskError;

use super::*;
use crate::server::changes::intent;

const TRIAL: Duration = Duration::from_secs(5);

impl Story {
    /// Version 2 has been asked for and placed.
    fn changing(kind: ChangeKind) -> Self {
        let mut story = Self::of(fixtures::stateful_submission("words", 3), &NODES, 4).started();
        let next = Arc::new(Submission { request: "next".into(), ..fixtures::stateful_submission("words", 3) });
        let begin = story.record().begin(intent(story.record(), kind, next, Method::InPlace, 0));
        assert_eq!(story.state.apply(begin), Outcome::Done);
        story.pass(STEP);
        story
    }

    fn start_standby(&mut self, index: u32) -> WorkerId {
        let next = self.record().standby().unwrap().clone();
        let worker = fixtures::start_in(&mut self.state, &next, index);
        fixtures::listen(&mut self.state, &worker);
        worker
    }

    /// The old workers drain.
    fn draining(kind: ChangeKind) -> Self {
        let mut story = Self::changing(kind);
        (0..3).for_each(|index| drop(story.start_standby(index)));
        story.pass(STEP);
        assert!(story.record().is_handing_over());
        story
    }

    /// The new workers run.
    fn on_trial(kind: ChangeKind) -> Self {
        let mut story = Self::draining(kind);
        story.report(0).tasks[0].counts.emitted = 7;
        story.end_all(story.epoch());
        story.pass(STEP);
        let record = story.record().clone();
        for (index, _, worker) in record.workers() {
            let tasks = vec![TaskReport { task: index + 2, ..Default::default() }];
            let report = WorkerReport { attempt: record.attempt, phase: Phase::Running, tasks, ..Default::default() };
            story.workers.insert(index, (worker.unwrap(), report));
        }
        story
    }

    /// The bolt, which has task 4, meets an error, and all workers save a checkpoint.
    fn ail(&mut self) {
        self.report(2).tasks[0].errors.push(TaskError { at_millis: 0, message: "no such table".into() });
        let receipt = Receipt { blob: hex::encode([1; 32]), holders: Vec::new() };
        let (stateful, took_micros, pause_micros) = Default::default();
        let part = Part { checkpoint: 1, receipt, bytes: 1, full: true, stateful, took_micros, pause_micros };
        (0..3).for_each(|index| self.report(index).saved = Some(part.clone()));
    }

    fn failure_of_change(&self) -> Option<&str> {
        self.record().changes.history.iter().next_back()?.failure.as_deref()
    }
}

#[test]
fn a_new_leader_ends_the_trial_and_the_counts_carry_on() {
    let mut story = Story::on_trial(ChangeKind::Update);
    story.pass(TRIAL - STEP);
    story.nimbus = Nimbus::default();
    story.pass(TRIAL - STEP);
    assert!(story.record().is_changing());
    story.pass(2 * STEP);
    assert_eq!((story.record().is_changing(), story.record().version(), story.failure_of_change()), (false, 2, None));
    assert_eq!(story.ledger().figures(story.record()).tasks[&1].counts.emitted, 7);
}

#[test]
fn workers_that_do_not_drain_are_replaced_when_the_wait_is_over() {
    let mut story = Story::draining(ChangeKind::Rebalance);
    story.pass(story.record().usual_wait() - STEP);
    assert!(story.record().is_handing_over());
    story.pass(STEP);
    assert!(story.record().trial().is_some());
}

fn draining_a_sink_that_goes() -> Story {
    let mut story = Story::of(fixtures::stateful_submission("words", 3), &NODES, 4).started();
    let next = fixtures::submission_with("words", 3, |component| component.traits.stateful = component.id == "a");
    let next = Arc::new(Submission { request: "next".into(), ..next });
    let mut hasty = intent(story.record(), ChangeKind::Update, next, Method::InPlace, 0);
    hasty.wait = Duration::ZERO;
    let begin = story.record().begin(hasty);
    assert_eq!(story.state.apply(begin), Outcome::Done);
    story.pass(STEP);
    (0..3).for_each(|index| drop(story.start_standby(index)));
    story.pass(2 * STEP);
    assert!(story.record().is_handing_over());
    story
}

#[test]
fn a_sink_that_goes_may_drain_however_short_the_wait() {
    let mut story = draining_a_sink_that_goes();
    story.end_all(story.epoch());
    story.pass(STEP);
    assert!(story.record().trial().is_some());
}

#[test]
fn an_update_is_given_up_if_a_sink_that_goes_does_not_drain() {
    let mut story = draining_a_sink_that_goes();
    let before = story.record().submission.clone();
    story.pass(story.record().usual_wait());
    assert!(story.record().changes.underway.is_none());
    assert_eq!((&story.record().submission, story.record().seats.len()), (&before, 3));
}

#[test]
fn a_version_that_cannot_start_never_disturbs_the_old_one() {
    let mut story = Story::changing(ChangeKind::Update);
    let before = story.record().plan();
    for _ in 0..3 {
        let worker = story.start_standby(1);
        story.state.apply(Command::Vacate { worker, cause: "no such library".into(), at_millis: 0 });
        story.pass(STEP);
    }
    assert!(story.failure_of_change().unwrap().contains("no such library"));
    assert_eq!(story.record().plan(), before);

    let mut story = Story::changing(ChangeKind::Update);
    story.pass(story.record().topology().start_limit());
    assert!(story.failure_of_change().unwrap().contains("not ready"));
}

#[test]
fn workers_on_standby_are_placed_again_when_their_node_dies() {
    let mut story = Story::changing(ChangeKind::Rebalance);
    story.nodes.pop();
    story.pass(2 * SILENCE);
    let Some(Stage::Starting(next)) = story.record().stage() else { panic!("it should still be starting") };
    assert!(next.generation == 2 && next.workers().all(|(_, node, _)| node != "n2"));
}

#[test]
fn new_code_that_only_meets_errors_saves_nothing_and_is_taken_back() {
    let mut story = Story::on_trial(ChangeKind::Update);
    story.ail();
    story.pass(TRIAL + 2 * STEP);
    assert_eq!(story.failure_of_change(), Some("`b` got nothing done: no such table"));
    let record = story.record();
    assert_eq!((record.version(), record.checkpoint_number(), story.places()), (1, 0, NODES.to_vec()));
}

#[test]
fn a_topology_that_waits_does_not_get_the_room_of_a_failed_update() {
    let mut story = Story::on_trial(ChangeKind::Update);
    story.slots = 1;
    // It is as old, and its id sorts first, so it would be the first of those that wait.
    let rival = fixtures::submit(&mut story.state, fixtures::submission("rival", 3));
    story.ail();
    story.pass(TRIAL + 2 * STEP);
    assert!(story.failure_of_change().is_some());
    assert_eq!((story.record().version(), story.places()), (1, NODES.to_vec()));
    assert!(story.state.topologies[&rival].seats.is_empty());
}

#[test]
fn the_same_errors_do_not_undo_a_rebalance() {
    let mut story = Story::on_trial(ChangeKind::Rebalance);
    story.ail();
    story.pass(STEP);
    assert_eq!(
        (story.record().is_changing(), story.record().version(), story.record().checkpoint_number()),
        (false, 2, 1)
    );
}

#[test]
fn a_move_holds_its_room_from_the_start_even_on_silent_nodes() {
    use crate::server::nimbus::survey::{Survey, Wishes};

    let mut story = Story::of(fixtures::stateful_submission("words", 3), &NODES, 4).started();
    let mut wanted = story.record().placement.clone();
    wanted.workers.iter_mut().for_each(|slot| slot.node = NODES[0].to_owned());
    let begin = story.record().move_to(wanted.clone(), "a drain".into(), 0);
    assert_eq!(story.state.apply(begin), Outcome::Done);
    for _ in 0..2 {
        let survey = Survey::new(&story.state, Default::default(), &Wishes::default(), true);
        assert_eq!(survey.situations[1].placement.as_ref(), Some(&wanted));
        story.pass(STEP);
    }
}
