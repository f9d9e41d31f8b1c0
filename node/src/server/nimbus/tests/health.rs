//! Stories of hung workers, broken links and nodes that keep failing.

use gale_wire::report::Stall;

use super::*;
use crate::server::nimbus::health::{AVOIDED_FOR, EMPTY_LIMIT, LINK_PATIENCE, SILENCE_AT_START, STRIKES};

impl Story {
    fn unlink(&mut self, near: u32, far: u32) {
        self.report(near).unlinked.insert(far, "no answer".into());
    }

    fn cut(&mut self, one: u32, other: u32) {
        self.unlink(one, other);
        self.unlink(other, one);
    }

    fn crash(&mut self, index: u32) {
        let worker = self.workers[&index].0.clone();
        self.state.apply(Command::Vacate { worker, cause: String::new(), at_millis: 0 });
        self.pass(STEP);
        self.start(index);
    }

    fn avoided(&self) -> Vec<String> {
        self.nimbus.avoided(&self.id).into_keys().collect()
    }

    fn complaint(&self) -> String {
        complaint(self.record(), self.ledger()).unwrap_or_default()
    }
}

#[test]
fn a_worker_that_is_starting_may_be_silent_for_longer() {
    let mut story = Story::running();
    story.report(1).phase = Phase::Starting;
    story.pass(STEP);
    story.workers.remove(&1);
    story.pass(SILENCE_AT_START - STEP);
    assert_eq!(story.exits(), [0, 0, 0]);
    story.pass(STEP);
    assert_eq!(story.exits(), [0, 1, 0]);
}

#[test]
fn a_bolt_that_does_not_return_is_named_long_before_its_worker_is_given_up() {
    let mut story = Story::running();
    for (seconds, exits) in [(299, 0), (300, 1)] {
        assert!(story.complaint().is_empty() == (exits == 0));
        story.report(2).stall = Some(Stall { component: "b".into(), task: 4, length: Duration::from_secs(seconds) });
        story.pass(STEP);
        assert_eq!(story.exits(), [0, 0, exits]);
    }
}

#[test]
fn a_link_that_flaps_or_that_only_one_end_misses_moves_nothing() {
    let mut story = Story::running();
    for _ in 0..5 {
        story.cut(0, 1);
        story.pass(LINK_PATIENCE - STEP);
        assert_eq!(story.complaint(), "the link from worker 0 on n0 to worker 1 on n1 is down: no answer");
        story.report(1).unlinked.clear();
        story.pass(STEP);
    }
    story.report(1).phase = Phase::Starting;
    story.pass(LINK_PATIENCE * 5);
    assert!(story.complaint().ends_with("preparing its bolts"));
    assert_eq!(story.exits(), [0, 0, 0]);
}

#[test]
fn the_worker_that_most_others_cannot_reach_is_moved_and_each_further_move_waits_longer() {
    let mut story = Story::running();
    story.cut(0, 1);
    story.cut(0, 2);
    story.pass(LINK_PATIENCE + STEP);
    assert_eq!((story.exits(), story.avoided()), (vec![1, 0, 0], vec!["n0".to_owned()]));
    assert!(!story.places().contains(&"n0"));

    story.start(0);
    (1..3).for_each(|index| story.report(index).unlinked.clear());
    story.cut(1, 2);
    story.pass(LINK_PATIENCE * 2);
    assert_eq!(story.exits(), [1, 0, 0]);
    story.pass(STEP);
    assert_eq!(story.exits(), [1, 0, 1]);
}

#[test]
fn a_node_on_which_a_worker_keeps_crashing_is_avoided_for_a_while() {
    let mut story = Story::running();
    (1..STRIKES).for_each(|_| story.crash(1));
    assert_eq!(story.places(), NODES);
    story.crash(1);
    assert!(!story.places().contains(&"n1"));
    assert_eq!(story.avoided(), ["n1"]);
    story.pass(AVOIDED_FOR);
    assert_eq!(story.avoided(), [""; 0]);
}

#[test]
fn a_worker_that_crashes_everywhere_stops_being_moved() {
    let mut story = Story::running();
    (0..STRIKES * 4).for_each(|_| story.crash(1));
    let revision = story.record().revision;
    (0..STRIKES * 4).for_each(|_| story.crash(1));
    assert_eq!(story.record().revision, revision);
}

#[test]
fn a_seat_that_its_node_never_fills_is_moved() {
    let mut story = Story::submitted(&NODES, 4);
    story.pass(SILENCE);
    (0..2).for_each(|index| story.start(index));
    story.pass(EMPTY_LIMIT - SILENCE);
    assert_eq!(story.places(), NODES);
    story.pass(SILENCE);
    assert!(!story.places().contains(&"n2"));
}

#[test]
fn a_node_that_keeps_falling_silent_gets_no_new_workers() {
    let mut story = Story::running();
    for _ in 0..STRIKES {
        assert_eq!(story.avoided(), [""; 0]);
        story.nodes.pop();
        story.pass(SILENCE);
        story.nodes.push("n2");
        story.pass(STEP);
    }
    assert_eq!(story.places(), NODES, "its worker was never silent");
    story.id = fixtures::submit(&mut story.state, fixtures::submission("second", 3));
    story.pass(STEP);
    assert!(story.places().len() == 3 && !story.places().contains(&"n2"));
}
