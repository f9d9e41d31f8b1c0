//! Every kind of window and join gives what a naive model gives, on seeded random input.

use std::collections::BTreeSet;

use fastrand::Rng;
use gale::testing::{Collected, Feed, TopologyTest};
use gale::window::LATE_STREAM;
use gale::{Topology, json};
use serde_json::Value as Json;

use super::model::{Arrival, Event, FIELDS, Join, Outcome, Shape, all_in_time, events};
use super::recorded::{Ledger, Recording};
use super::sorted;
use crate::millis;

fn seeds(count: u64) -> impl Iterator<Item = (u64, Rng)> {
    (0..count).map(|seed| (seed, Rng::with_seed(seed)))
}

fn add_window(topology: &mut Topology, options: Json) {
    topology.builtin_bolt("tested", "window", options).parallelism(3).fields_grouping("left", ["key"]);
}

fn add_join(topology: &mut Topology, options: Json) {
    let join = topology.builtin_bolt("tested", "join", options).parallelism(3);
    join.fields_grouping("left", ["key"]).fields_grouping("right", ["r_key"]);
}

/// A window or join whose inputs are fed one event at a time, so that each event's watermark is known.
struct Fed {
    test: TopologyTest,
    feeds: Vec<Feed>,
    results: Collected,
    late: Collected,
    started_at: i64,
}

impl Fed {
    fn new(inputs: usize, add: impl FnOnce(&mut Topology)) -> Self {
        let mut topology = Topology::new("fed");
        let inputs = [("left", FIELDS), ("right", Join::RIGHT_FIELDS)].into_iter().take(inputs);
        let feeds = inputs.map(|(id, fields)| topology.feed(id, fields)).collect();
        add(&mut topology);
        let (results, late) = (topology.collect("tested"), topology.collect(("tested", LATE_STREAM)));
        topology.spout_iter("once", [[0]]).emits(["n"]);
        let clock = topology.bolt_fn("clock", |_, out| {
            out.emit([out.wall_clock()]);
            Ok(())
        });
        clock.emits(["now"]).shuffle_grouping("once");
        let clock = topology.collect("clock");
        let test = TopologyTest::new(topology).unwrap();
        Self { test, feeds, results, late, started_at: clock.take_json()[0][0].as_i64().unwrap() }
    }

    fn send(&mut self, input: usize, event: Event) {
        self.feeds[input].send(event.row());
        self.test.settle();
    }

    /// Sends ordered events when the wall clock reaches them, and returns them with that clock's times.
    fn send_in_real_time(&mut self, events: &[Event], mut input_of: impl FnMut() -> usize) -> [Vec<Arrival>; 2] {
        let (mut sent, mut now) = ([Vec::new(), Vec::new()], events[0].time);
        for &event in events {
            self.test.advance(millis((event.time - std::mem::replace(&mut now, event.time)) as u64));
            let input = input_of();
            self.send(input, event);
            sent[input].push((Event { time: self.started_at + now - events[0].time, ..event }, i64::MIN));
        }
        sent
    }

    #[track_caller]
    fn ends_with(mut self, Outcome { rows, late }: Outcome, case: &str) {
        self.feeds.iter().for_each(Feed::end);
        self.test.wait_until(TopologyTest::has_ended).unwrap();
        assert_eq!(sorted(self.results.take_json()), sorted(rows), "{case}");
        let tuples = self.late.take::<(Json, String)>().unwrap();
        let ids = tuples.iter().map(|(tuple, from)| tuple[if from == "left" { "id" } else { "r_id" }].clone());
        assert_eq!(self.test.figures("tested").counts.late, late.len() as u64, "{case}");
        assert_eq!(sorted(ids.collect::<Json>()), sorted(late), "{case}");
    }
}

#[test]
fn windows_fire_on_time_and_set_aside_what_is_late() {
    for (seed, mut random) in seeds(60) {
        let (shape, lag, disorder) = (Shape::any(seed, &mut random), random.i64(0..10), random.i64(0..70));
        let case = format!("seed {seed}: {shape:?}, lag {lag}");
        let mut fed = Fed::new(1, |topology| add_window(topology, shape.options(Some(lag))));
        let (mut arrivals, mut horizon, mut fired) = (Vec::new(), i64::MIN, Vec::new());
        for event in events(&mut random, 150, disorder) {
            fed.send(0, event);
            arrivals.push((event, horizon));
            horizon = horizon.max(event.time - lag);
            fired.push((horizon, fed.results.count()));
        }
        let outcome = shape.outcome(&arrivals);
        for (horizon, fired) in fired.into_iter().filter(|_| !matches!(shape, Shape::Counted { .. })) {
            let due = outcome.rows.iter().filter(|row| row[2].as_i64().unwrap() <= horizon).count();
            assert_eq!(fired, due, "{case}: fired by {horizon}");
        }
        fed.ends_with(outcome, &case);
    }
}

#[test]
fn joins_pair_all_that_is_not_late() {
    for (seed, mut random) in seeds(32) {
        let (join, lag, disorder) = (Join::any(seed, &mut random), random.i64(0..10), random.i64(0..40));
        let mut fed = Fed::new(2, |topology| add_join(topology, join.options(Some(lag))));
        let (mut arrivals, mut horizons) = ([Vec::new(), Vec::new()], [i64::MIN; 2]);
        for event in events(&mut random, 150, disorder) {
            let side = random.usize(..2);
            fed.send(side, event);
            arrivals[side].push((event, horizons[0].min(horizons[1])));
            horizons[side] = horizons[side].max(event.time - lag);
        }
        fed.ends_with(join.outcome(&arrivals), &format!("seed {seed}: {join:?}, lag {lag}"));
    }
}

#[test]
fn windows_and_joins_follow_the_wall_clock() {
    for (seed, mut random) in seeds(20) {
        let (shape, join) = (Shape::any(seed, &mut random), Join::any(seed, &mut random));
        let events = events(&mut random, 80, 0);

        let mut fed = Fed::new(1, |topology| add_window(topology, shape.options(None)));
        let outcome = shape.outcome(&fed.send_in_real_time(&events, || 0)[0]);
        if seed < 10 && !matches!(shape, Shape::Counted { .. }) {
            fed.test.advance(millis(100));
            assert_eq!(fed.results.count(), outcome.rows.len(), "seed {seed}: all fire with no more input");
        }
        fed.ends_with(outcome, &format!("seed {seed}: {shape:?}"));

        let mut fed = Fed::new(2, |topology| add_join(topology, join.options(None)));
        let outcome = join.outcome(&fed.send_in_real_time(&events, || random.usize(..2)));
        fed.ends_with(outcome, &format!("seed {seed}: {join:?}"));
    }
}

/// Adds a spout of several splits and tasks, of which some may have no split. Returns all of its events.
fn add_splits(topology: &mut Topology, id: &str, fields: [&str; 4], lag: i64, random: &mut Rng) -> Vec<Arrival> {
    let mut splits: Vec<Vec<Event>> = (0..random.usize(1..5)).map(|_| events(random, 70, lag)).collect();
    // Which of two splits' equal times a count window takes first is left open.
    let mut taken = BTreeSet::new();
    splits.iter_mut().for_each(|split| split.retain(|event| taken.insert((event.key, event.time))));
    let arrivals = all_in_time(splits.concat());
    Recording::add(topology, id, fields, splits, random.u32(1..4));
    arrivals
}

/// Runs to the end through rollbacks at random moments, and returns what `component` has had committed.
fn run_with_rollbacks(mut topology: Topology, component: &str, random: &mut Rng) -> Vec<String> {
    topology.set("topology.state.checkpoint.interval.ms", 10).set("topology.guarantee", "exactly-once");
    let ledger = Ledger::of(&mut topology, component);
    let mut test = TopologyTest::new(topology).unwrap();
    for _ in 0..2000 {
        test.advance(millis(random.u64(1..25)));
        assert_eq!(test.failure(), None);
        if test.has_ended() {
            return ledger.sorted();
        } else if random.u8(..3) == 0 {
            test.roll_back();
        }
    }
    panic!("it has not ended");
}

#[test]
fn windows_are_exact_over_uneven_splits_and_through_rollbacks() {
    for (seed, mut random) in seeds(40) {
        let (shape, lag, mut topology) = (Shape::any(seed, &mut random), random.i64(0..20), Topology::new("exact"));
        let arrivals = add_splits(&mut topology, "left", FIELDS, lag, &mut random);
        add_window(&mut topology, shape.options(Some(lag)));
        let rows = run_with_rollbacks(topology, "tested", &mut random);
        assert_eq!(rows, sorted(shape.outcome(&arrivals).rows), "seed {seed}: {shape:?}, lag {lag}");
    }
}

#[test]
fn joins_are_exact_over_uneven_splits_and_through_rollbacks() {
    for (seed, mut random) in seeds(20) {
        let (join, lag, mut topology) = (Join::any(seed, &mut random), random.i64(0..20), Topology::new("exact"));
        let sides = [("left", FIELDS), ("right", Join::RIGHT_FIELDS)];
        let arrivals = sides.map(|(id, fields)| add_splits(&mut topology, id, fields, lag, &mut random));
        add_join(&mut topology, join.options(Some(lag)));
        let rows = run_with_rollbacks(topology, "tested", &mut random);
        assert_eq!(rows, sorted(join.outcome(&arrivals).rows), "seed {seed}: {join:?}, lag {lag}");
    }
}

/// Counts the rows of `tested` in windows of 7 ms over one of its fields, and checks that none is missed.
fn assert_all_reach_a_window(mut topology: Topology, field: &str, times: Vec<i64>, random: &mut Rng, case: &str) {
    topology.builtin_bolt("then", "window", json!({ "time": field, "length": "7ms" })).global_grouping("tested");
    let starts: Vec<i64> = times.iter().map(|time| time.div_euclid(7) * 7).collect();
    let row = |start: &i64| json!([start, start + 7, starts.iter().filter(|other| *other == start).count()]);
    let expected: Json = BTreeSet::from_iter(&starts).into_iter().map(row).collect();
    assert_eq!(run_with_rollbacks(topology, "then", random), sorted(expected), "{case}, by {field}");
}

#[test]
fn nothing_is_late_for_a_window_after_a_window() {
    for (seed, mut random) in seeds(30) {
        let (shape, lag, mut topology) = (Shape::any(seed, &mut random), random.i64(0..20), Topology::new("chain"));
        let (field, place) = match shape {
            Shape::Counted { .. } => continue,
            Shape::Timed { .. } if random.bool() => ("window_start", 1),
            _ => ("window_end", 2),
        };
        let rows = shape.outcome(&add_splits(&mut topology, "left", FIELDS, lag, &mut random)).rows;
        add_window(&mut topology, shape.options(Some(lag)));
        let times = rows.iter().map(|row| row[place].as_i64().unwrap()).collect();
        assert_all_reach_a_window(topology, field, times, &mut random, &format!("seed {seed}: {shape:?}"));
    }
}

#[test]
fn nothing_is_late_for_a_window_after_a_join() {
    for (seed, mut random) in seeds(12) {
        let (join, lag, mut topology) = (Join::any(seed, &mut random), random.i64(0..20), Topology::new("chain"));
        let sides = [("left", FIELDS), ("right", Join::RIGHT_FIELDS)];
        let mut arrivals = sides.map(|(id, fields)| add_splits(&mut topology, id, fields, lag, &mut random));
        let mut options = join.options(Some(lag));
        options["select"]["c"] = json!("left.time");
        add_join(&mut topology, options);
        arrivals[0].iter_mut().for_each(|(event, _)| event.value = Some(event.time));
        let last = |row: &Json| row.as_array().and_then(|row| row.last()?.as_i64()).unwrap();
        let times = join.outcome(&arrivals).rows.iter().map(last).collect();
        assert_all_reach_a_window(topology, "c", times, &mut random, &format!("seed {seed}: {join:?}"));
    }
}
