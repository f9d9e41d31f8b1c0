//! When a spout is called, under the test's clock.

use std::task::Waker;

use gale::testing::{SpoutTest, TopologyTest};
use gale::{Context, Next, Result, Spout, SpoutOutput, Topology, json};

use crate::{Journal, SECOND, from, millis};

fn endless() -> impl Iterator<Item = [u64; 1]> + Clone {
    (0..).map(|n| [n])
}

#[test]
fn max_pending_bounds_the_open_trees() {
    let mut test = SpoutTest::new(|topology| topology.spout_iter("n", endless()).emits(["n"]).max_pending(3)).unwrap();
    test.advance(SECOND);
    assert_eq!(test.emitted(), json!([[0], [1], [2]]));
    test.ack(1);
    assert_eq!((test.emitted(), test.figures("n").pending), (json!([[3]]), 3));
}

#[test]
fn an_endless_spout_is_held_back_by_the_test_kit() {
    let test = SpoutTest::new(|topology| topology.spout_iter("n", endless()).emits(["n"])).unwrap();
    assert_eq!(test.emitted().as_array().unwrap().len(), 1000);
}

#[test]
fn a_rate_holds_for_all_tasks_together_and_a_pause_is_not_made_up() {
    let mut topology = Topology::new("paced");
    topology.spout_iter("numbers", endless()).emits(["n"]).parallelism(4).rate(200.0);
    let numbers = topology.collect("numbers");
    let mut test = TopologyTest::new(topology).unwrap();
    test.advance(10 * SECOND);
    let mut seen = numbers.take::<(u64,)>().unwrap();
    assert!((1996..=2004).contains(&seen.len()), "{}", seen.len());
    seen.sort_unstable();
    assert!(seen.iter().zip(0..).all(|((n,), expected)| *n == expected), "the tasks should share the rows");

    test.deactivate();
    test.advance(60 * SECOND);
    assert_eq!(numbers.count(), 0);
    test.activate();
    test.advance(SECOND);
    assert!((196..=230).contains(&numbers.count()), "{}", numbers.count());
}

/// How often an idle spout that answers `next` is called in its first second, and in its tenth.
fn calls_when_idle(next: Next) -> (usize, usize) {
    let calls = Journal::new();
    let journal = calls.clone();
    let idle = move |_: &mut SpoutOutput<'_>| {
        journal.note(());
        Ok(next)
    };
    let mut test = SpoutTest::new(|topology| topology.spout_fn("idle", idle).emits(["n"])).unwrap();
    let mut calls_after = |seconds: u32| {
        test.advance(seconds * SECOND);
        calls.count(())
    };
    let (first, nine) = (calls_after(1), calls_after(8));
    (first, calls_after(1) - nine)
}

#[test]
fn a_polled_spout_backs_off_and_others_are_called_when_they_ask() {
    let (first, tenth) = calls_when_idle(Next::Poll);
    assert!(first > 2 * tenth && (19..=21).contains(&tenth), "{first} and {tenth}");
    assert_eq!(calls_when_idle(Next::Sleep(millis(250))), (5, 4));
    assert_eq!(calls_when_idle(Next::Wait), (1, 0));
}

struct Sleeper(Journal<Waker>);

impl Spout for Sleeper {
    fn open(&mut self, context: &mut Context) -> Result {
        self.0.note(context.waker());
        Ok(())
    }

    fn next(&mut self, out: &mut SpoutOutput<'_>) -> Result<Next> {
        out.on("yawns").untracked().emit(["awake"]);
        Ok(Next::Wait)
    }
}

#[test]
fn a_waiting_spout_is_called_once_for_each_wake() {
    let wakers = Journal::new();
    let mut test = SpoutTest::new(|t| t.spout("sleeper", from(&wakers, Sleeper)).emits_on("yawns", ["state"])).unwrap();
    test.advance(100 * SECOND);
    assert_eq!(test.emitted_on("yawns"), json!([["awake"]]));

    std::thread::spawn(move || wakers.read()[0].wake_by_ref()).join().unwrap();
    test.fail(0);
    assert_eq!((test.emitted_on("yawns"), test.figures("sleeper").counts.failed), (json!([["awake"]]), 0));
}
