//! How times are read, what holds windows back, and what is remembered for how long.

use gale::testing::{Collected, TopologyTest};
use gale::{Next, SplitState, Topology, json};

use super::{builtin, sorted};
use crate::{SECOND, assert_mentions, millis};

fn add_window(topology: &mut Topology, from: &str) -> Collected {
    let options = json!({ "by": "key", "time": "at", "length": "1s" });
    topology.builtin_bolt("window", "window", options).parallelism(4).fields_grouping(from, ["key"]);
    topology.collect("window")
}

#[test]
fn a_time_is_milliseconds_or_rfc_3339() {
    let mut test = builtin("window", ["at"], json!({ "time": "at", "length": "1s" }));
    test.feed([1000]);
    test.feed(["yesterday"]);
    test.feed([()]);
    test.feed([1_900_000_000_000_000_000_i64]);
    test.feed(["1970-01-01T01:00:01.999+01:00"]);
    test.feed([1500.5]);
    test.feed(["9000-01-01T00:00:00Z"]);
    assert_eq!((test.emitted(), test.failed()), (json!([[1000, 2000, 3]]), vec![1, 2, 3]));
    assert_mentions(&test.figures("tested").errors, &["the field `at` holds \"yesterday\", which is not a time"]);
}

/// A spout with one split that has records, and another that stays in this state.
fn beside_a_split(state: SplitState) -> (TopologyTest, Collected) {
    let (mut topology, mut time) = (Topology::new("splits"), 0);
    let spout = topology.spout_fn("in", move |out| {
        out.set_split(1, state);
        out.read_split(0);
        out.emit(("a", time));
        time += 500;
        Ok(Next::Sleep(millis(500)))
    });
    spout.emits(["key", "at"]);
    let results = add_window(&mut topology, "in");
    (TopologyTest::new(topology).unwrap(), results)
}

#[test]
fn a_silent_split_holds_windows_back_only_until_it_is_idle() {
    let (mut test, results) = beside_a_split(SplitState::CaughtUp);
    test.advance(4 * SECOND);
    assert_eq!(results.count(), 0);
    test.advance(millis(2200));
    assert_eq!(results.count(), 6);
}

#[test]
fn a_split_that_is_still_unread_is_waited_for() {
    let (mut test, results) = beside_a_split(SplitState::Behind);
    test.advance(60 * SECOND);
    assert_eq!(results.count(), 0);
}

#[test]
fn a_backlog_that_comes_later_is_not_late_where_a_bolt_finds_the_times() {
    let (mut topology, mut step) = (Topology::new("backlog"), 0);
    let spout = topology.spout_fn("in", move |out| {
        if step == 2 || step == 6 {
            let state = if step == 2 { SplitState::Behind } else { SplitState::CaughtUp };
            (0..2).for_each(|split| out.set_split(split, state));
        }
        [0, 1000, 2000, 9000, 2000, 3000].get(step).into_iter().for_each(|time| out.emit(("a", time)));
        step += 1;
        Ok(Next::Sleep(millis(500)))
    });
    spout.emits(["key", "raw"]);
    for (id, from, time) in [("relay", "in", "raw"), ("parse", "relay", "at")] {
        let bolt = topology.bolt_fn(id, |input, out| {
            out.emit(input);
            Ok(())
        });
        bolt.emits(["key", time]).shuffle_grouping(from);
    }
    let results = add_window(&mut topology, "parse");
    TopologyTest::new(topology).unwrap().advance(20 * SECOND);
    let windows =
        [(0, 1), (1000, 1), (2000, 2), (3000, 1)].map(|(start, count)| json!(["a", start, start + 1000, count]));
    assert_eq!(results.take_json(), json!(windows));
}

#[test]
fn a_task_with_no_input_holds_nothing_back() {
    for (field, wait) in [("at", 0), ("raw", 8)] {
        let mut topology = Topology::new("idle-tasks");
        let feed = topology.feed("in", ["key", field]);
        let relay = topology.bolt_fn("relay", |input, out| {
            out.emit(input);
            Ok(())
        });
        relay.emits(["key", "at"]).parallelism(3).fields_grouping("in", ["key"]);
        let results = add_window(&mut topology, "relay");
        let mut test = TopologyTest::new(topology).unwrap();
        feed.send(("a", 0));
        // Where the time first exists in the relay, its other tasks must first be seen to get nothing.
        for _ in 0..=wait * 4 {
            test.advance(millis(250));
            feed.send(("a", 1000));
            test.settle();
        }
        assert_eq!(results.take_json(), json!([["a", 0, 1000, 1]]), "with the field `{field}`");
    }
}

#[test]
fn a_ranking_after_a_sliding_window_fires_with_it() {
    let mut topology = Topology::new("ranking");
    let feed = topology.feed("in", ["key", "at"]);
    let counts = json!({ "by": "key", "time": "at", "length": "1h", "slide": "1s" });
    topology.builtin_bolt("counts", "window", counts).parallelism(2).fields_grouping("in", ["key"]);
    let ranks = json!({ "time": "window_end", "length": "1s", "aggregates": { "top": "top(1, count, key)" } });
    topology.builtin_bolt("ranks", "window", ranks).global_grouping("counts");
    let results = topology.collect("ranks");
    let mut test = TopologyTest::new(topology).unwrap();
    [("a", 1), ("b", 2), ("b", 3), ("a", 1000)].into_iter().for_each(|row| _ = feed.send(row));
    test.settle();
    assert_eq!(results.take_json(), json!([[1000, 2000, [{ "count": 2, "key": "b" }]]]));
}

#[test]
fn an_open_window_fires_after_a_rollback_with_no_new_input() {
    let mut test = builtin("window", ["n"], json!({ "length": "1m" }));
    test.feed([1]);
    test.checkpoint();
    test.roll_back();
    test.advance(60 * SECOND);
    assert_eq!(test.emitted()[0][2], json!(1));
}

#[test]
fn a_null_key_joins_nothing() {
    let mut topology = Topology::new("nulls");
    let feeds = ["a", "a.b"].map(|id| topology.feed(id, ["key", "n"]));
    let select = json!({ "x": "a.n", "y": "a.b.n" });
    let options = json!({ "left": "a", "right": "a.b", "kind": "left", "by": "key", "after": "1s", "select": select });
    topology.builtin_bolt("join", "join", options).global_grouping("a").global_grouping("a.b");
    let results = topology.collect("join");
    let mut test = TopologyTest::new(topology).unwrap();
    for (n, feed) in feeds.iter().enumerate() {
        [None, Some("k")].into_iter().for_each(|key| _ = feed.send((key, n)));
    }
    test.advance(2 * SECOND);
    assert_eq!(sorted(results.take_json()), sorted(json!([[null, 0, null], ["k", 0, 1]])));
}

#[test]
fn a_key_is_a_duplicate_for_a_lifetime_after_its_first_tuple() {
    let passed = |options| {
        let mut test = builtin("dedupe", ["id", "second"], options);
        for (second, id) in ["a", "b", "a", "a", "b", "a"].into_iter().enumerate() {
            test.feed((id, second));
            test.advance(SECOND);
        }
        test.emitted()
    };
    assert_eq!(passed(json!({ "by": "id" })), json!([["a", 0], ["b", 1]]));
    assert_eq!(passed(json!({ "by": "id", "lifetime": "3s" })), json!([["a", 0], ["b", 1], ["a", 3], ["b", 4]]));
}
