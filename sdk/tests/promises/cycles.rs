//! A loop cannot deadlock, and finite input through one ends.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use gale::testing::TopologyTest;
use gale::{LocalCluster, Topology, json};

use crate::{Journal, PATIENCE, SECOND, wait_for};

/// Each seed goes round `grow` and `back` for `laps` laps, becoming `copies` tuples on each, and ends in `sink`.
/// `back` waits for as long as it is `stalled`.
fn looped(guarantee: &str, seeds: u64, laps: i64, copies: u32, stalled: Arc<AtomicBool>) -> LocalCluster {
    let mut topology = Topology::new("loop");
    topology.set("topology.guarantee", guarantee).set("topology.enable.message.timeouts", false);
    topology.spout_iter("seeds", (0..seeds).map(move |seed| (seed, laps))).emits(["seed", "laps"]);
    topology
        .bolt_fn("grow", move |input, out| {
            match input.parse::<(u64, i64)>()? {
                (seed, 0) => out.emit_on("done", [seed]),
                (seed, laps) => (0..copies).for_each(|_| out.emit((seed, laps - 1))),
            }
            Ok(())
        })
        .emits(["seed", "laps"])
        .emits_on("done", ["seed"])
        .parallelism(2)
        .shuffle_grouping("seeds")
        .fields_grouping("back", ["seed"]);
    let back = topology.bolt_fn("back", move |input, out| {
        wait_for("the stall is over", || stalled.load(SeqCst), |stalled| !stalled);
        out.emit(input);
        Ok(())
    });
    back.emits(["seed", "laps"]).parallelism(2).shuffle_grouping("grow");
    topology.bolt_fn("sink", |_, _| Ok(())).shuffle_grouping(("grow", "done"));
    topology.start().unwrap()
}

#[track_caller]
fn assert_ends_with(cluster: &LocalCluster, results: u64) {
    cluster.wait_for(PATIENCE).unwrap();
    assert_eq!((cluster.figures("sink").counts.executed, cluster.figures("seeds").counts.failed), (results, 0));
}

#[test]
fn finite_input_through_a_loop_ends_whether_tracked_or_not() {
    for guarantee in ["at-least-once", "at-most-once"] {
        assert_ends_with(&looped(guarantee, 2000, 10, 1, Arc::default()), 2000);
        assert_ends_with(&looped(guarantee, 1, 500, 1, Arc::default()), 1);
    }
}

#[test]
fn a_loop_that_emits_more_than_it_takes_ends() {
    for guarantee in ["at-least-once", "at-most-once"] {
        assert_ends_with(&looped(guarantee, 200, 5, 4, Arc::default()), 200 * 4u64.pow(5));
    }
}

#[test]
fn a_stalled_loop_holds_its_input_back_and_then_goes_on() {
    for guarantee in ["at-least-once", "at-most-once"] {
        let stalled = Arc::new(AtomicBool::new(true));
        let cluster = looped(guarantee, 100_000, 2, 1, Arc::clone(&stalled));
        let two_looks = || {
            let before = cluster.figures("seeds").counts.emitted;
            assert!(cluster.wait_for(crate::millis(100)).is_err());
            (before, cluster.figures("seeds").counts.emitted)
        };
        let (_, emitted) = wait_for("the spout is held back", two_looks, |(before, now)| before == now && *now > 0);
        assert!(emitted < 100_000);

        stalled.store(false, SeqCst);
        assert_ends_with(&cluster, 100_000);
    }
}

#[test]
fn a_loop_that_outgrows_its_budget_is_named_and_its_record_is_given_up() {
    let mut topology = Topology::new("runaway");
    topology.spout_iter("seeds", [(12, "x".repeat(100_000))]).emits(["laps", "load"]).max_retries(0);
    let double = topology.bolt_fn("double", |input, out| {
        let (laps, load): (u32, &str) = input.parse()?;
        laps.checked_sub(1).into_iter().flat_map(|laps| [laps; 2]).for_each(|laps| out.emit((laps, load)));
        Ok(())
    });
    double.emits(["laps", "load"]).shuffle_grouping("seeds").shuffle_grouping("double");
    let letters = topology.collect(("seeds", gale::ERRORS_STREAM));
    topology.start().unwrap().wait_for(PATIENCE).unwrap();

    let error = letters.take_json()[0][2].to_string();
    assert!(error.contains("loop") && error.contains("`double`"), "{error}");
}

#[test]
fn a_result_on_its_way_round_a_loop_survives_a_roll_back() {
    let (mut topology, broke) = (Topology::new("loop"), Journal::new());
    topology.spout_iter("rows", (0..3).map(|n| [n])).emits(["n"]).rate(0.9);
    // Its changes leave just ahead of a barrier, which then overtakes them in the loop.
    topology.builtin_bolt("count", "count", json!({ "by": "n" })).shuffle_grouping("rows");
    let circle = topology.bolt_fn("circle", |input, out| {
        match input.parse::<(u64, u64)>()? {
            (n, 20_000) => out.emit_on("done", [n]),
            (n, laps) => out.emit((n, laps + 1)),
        }
        Ok(())
    });
    let circle = circle.emits(["n", "laps"]).emits_on("done", ["n"]);
    circle.parallelism(2).shuffle_grouping("count").shuffle_grouping("circle");
    let arrived = Journal::new();
    let (journal, breaks) = (arrived.clone(), broke.clone());
    let sink = topology.bolt_fn("sink", move |input, _| {
        if breaks.read().is_empty() {
            breaks.note(());
            return Err(gale::Error::new("the first result fails, long after its checkpoint began"));
        }
        journal.note(input.int("n")?);
        Ok(())
    });
    sink.shuffle_grouping(("circle", "done"));
    let mut test = TopologyTest::new(topology).unwrap();
    test.advance(10 * SECOND);
    assert!(test.has_ended(), "{:?}", test.failure());
    assert_eq!(arrived.read().into_iter().collect::<BTreeSet<_>>(), (0..3).collect());
}
