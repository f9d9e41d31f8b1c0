//! Stories of checkpoints and rollbacks.

use gale_raft::state::KEPT_FOR;
use gale_wire::checkpoint::{Part, Receipt};
use gale_wire::report::{BROKEN_LINK, TaskError};

use super::*;
use crate::server::nimbus::verdict::{ANY_CAUSE_LIMIT, FIRST_PAUSE, SAME_CAUSE_LIMIT};

impl Story {
    fn stateful() -> Self {
        Self::of(fixtures::stateful_submission("words", 3), &NODES, 4).started()
    }

    fn save(&mut self, index: u32, checkpoint: u64, full: bool) {
        let receipt = Receipt { blob: "ab".repeat(32), holders: Vec::new() };
        let (stateful, micros) = (vec![format!("c{index}")], u64::from(index));
        self.report(index).saved =
            Some(Part { checkpoint, receipt, bytes: 10, full, stateful, took_micros: micros, pause_micros: micros });
    }

    fn save_all(&mut self) {
        let number = self.record().checkpoint_number() + 1;
        (0..3).for_each(|index| self.save(index, number, true));
        self.pass(STEP);
    }

    /// Has the workers take up the present attempt.
    fn restore(&mut self, phase: Phase) {
        let attempt = self.record().attempt;
        for (_, report) in self.workers.values_mut() {
            (report.attempt, report.phase, report.saved) = (attempt, phase.clone(), None);
        }
    }

    /// Returns how long it took until the attempt was over.
    fn stumble(&mut self, cause: &str) -> Duration {
        let (attempt, start) = (self.record().attempt, self.now);
        self.report(1).phase = Phase::NeedsRollback { cause: cause.into() };
        while self.record().attempt == attempt && self.record().status == Status::Active {
            self.pass(STEP);
        }
        self.restore(Phase::Running);
        self.now - start - STEP
    }

    fn failure(&self) -> Option<&str> {
        if let Status::Failed { cause } = &self.record().status { Some(cause) } else { None }
    }
}

#[test]
fn a_checkpoint_completes_with_its_last_part_even_under_a_new_leader() {
    let mut story = Story::stateful();
    (0..2).for_each(|index| story.save(index, 1, true));
    story.pass(STEP);
    assert_eq!(story.record().checkpoint, None);

    story.nimbus = Nimbus::default();
    story.save(2, 1, true);
    story.pass(STEP);
    let checkpoint = story.record().checkpoint.clone().unwrap();
    assert_eq!((checkpoint.facts.number, checkpoint.bytes(), checkpoint.facts.pause_micros), (1, 30, 2));
    assert_eq!(checkpoint.facts.stateful.len(), 3);
}

#[test]
fn links_that_keep_breaking_never_fail_a_topology() {
    let mut story = Story::stateful();
    (0..ANY_CAUSE_LIMIT * 4).for_each(|_| _ = story.stumble(BROKEN_LINK));
    story.stumble("another cause");
    assert_eq!(story.failure(), None);
}

#[test]
fn parts_from_before_a_worker_was_lost_count_for_nothing() {
    let mut story = Story::stateful();
    (0..2).for_each(|index| story.save(index, 1, true));
    story.pass(STEP);
    story.state.apply(Command::Vacate { worker: story.workers[&2].0.clone(), cause: String::new(), at_millis: 0 });
    story.start(2);
    story.save(2, 1, true);
    story.pass(STEP);
    assert_eq!((story.record().attempt, story.record().checkpoint_number()), (2, 0));
}

#[test]
fn a_part_that_extends_no_chain_rolls_back() {
    let mut story = Story::stateful();
    (0..3).for_each(|index| story.save(index, 1, index != 1));
    story.pass(STEP);
    assert_eq!(story.record().checkpoint, None);
    assert!(story.record().rollbacks[0].starts_with("worker 1 "));
}

#[test]
fn a_report_is_not_taken_for_older_than_one_that_was_slow_in_transit() {
    let mut story = Story::stateful();
    story.now -= STEP + Duration::from_millis(5);
    story.save_all();
    assert_eq!(story.record().checkpoint_number(), 1);
}

#[test]
fn the_same_error_is_retried_ever_later_and_fails_unless_a_checkpoint_comes_between() {
    let mut story = Story::stateful();
    let pauses: Vec<_> = (1..SAME_CAUSE_LIMIT).map(|_| story.stumble("b panicked")).collect();
    assert_eq!(pauses, [Duration::ZERO, STEP, FIRST_PAUSE * 2, FIRST_PAUSE * 4]);
    story.save_all();
    (1..SAME_CAUSE_LIMIT).for_each(|_| _ = story.stumble("b panicked"));
    assert_eq!(story.failure(), None);
    story.stumble("b panicked");
    assert!(story.failure().unwrap().ends_with("b panicked"));

    story.state.apply(Command::SetActive { topology: story.id.clone(), active: true });
    story.pass(STEP);
    assert_eq!((story.places(), story.record().plan().checkpoint), (NODES.to_vec(), 1));
}

#[test]
fn errors_that_read_differently_fail_too_in_the_end() {
    let mut story = Story::stateful();
    for number in 0..ANY_CAUSE_LIMIT {
        assert_eq!(story.failure(), None);
        story.stumble(&format!("b failed at {number}"));
    }
    assert!(story.failure().unwrap().contains("b failed at"));
}

#[test]
fn figures_step_back_to_the_checkpoint_without_a_gap_or_a_leap_in_pace() {
    let mut story = Story::stateful();
    story.report(1).tasks[0].counts.emitted = 1000;
    story.report(1).tasks[0].errors.push(TaskError { at_millis: 1, message: "boom".into() });
    story.stumble("boom");
    story.restore(Phase::Starting);
    story.report(1).tasks[0] = TaskReport { task: 2, ..Default::default() };
    story.pass(STEP);
    assert_eq!(story.emitted(2), 1000);

    story.restore(Phase::Running);
    for emitted in [800, 850] {
        story.report(1).tasks[0].counts.emitted = emitted;
        story.pass(STEP);
    }
    let pace = &story.ledger().pace(story.now)[1];
    assert_eq!((story.emitted(2), pace.tasks[&2].counts.emitted, pace.length), (850, 50, STEP));
    assert_eq!(story.ledger().figures(story.record()).errors[&2][0].node, "n1");
}

#[test]
fn a_drained_topology_leaves_committed_state_which_expires() {
    let mut story = Story::stateful();
    story.state.apply(Command::Kill { topology: story.id.clone(), wait: STEP * 20, at_millis: 0 });
    story.save_all();
    (0..2).for_each(|index| story.report(index).committed = 1);
    story.pass(STEP);
    assert_eq!(story.ledger().committed(), 0);
    story.report(2).committed = 1;
    story.end_all(story.epoch());
    story.pass(STEP);
    assert!(!story.state.kept["words"].checkpoint.commits);

    let (start, expiry) = (story.now, KEPT_FOR.as_millis() as u64);
    let mut at = |passed, millis| story.nimbus.decide(&story.state, NODES.len(), start + passed, millis);
    assert_eq!(at(KEPT_FOR / 2, expiry), [], "a clock that has jumped is not believed");
    let expire = Command::Expire { topology: story.id.clone() };
    assert_eq!([at(KEPT_FOR, expiry - 1), at(KEPT_FOR, expiry)], [vec![], vec![expire]]);
}
