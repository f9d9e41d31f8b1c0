//! Anchoring, acking by hand, and time-outs.

use gale::testing::{BoltTest, Feed, TopologyTest};
use gale::{Error, Held, ManualBolt, Output, Result, Topology, json};

use crate::{SECOND, assert_mentions};

/// Keeps its inputs until one says what to do with them.
#[derive(Default)]
struct Obedient(Vec<Held>);

impl ManualBolt for Obedient {
    fn execute(&mut self, input: Held, out: &mut Output) -> Result {
        let (order, cargo): (String, String) = input.tuple().parse()?;
        self.0.push(input);
        match order.as_str() {
            "keep" => return Ok(()),
            "break" => return Err(Error::new("told to")),
            "forget" => self.0.clear(),
            "fail" => self.0.drain(..).for_each(|held| out.fail(held, "told to")),
            "anchor" => _ = out.anchored(&self.0).emit([cargo]),
            "loose" => _ = out.unanchored().emit([cargo]),
            _ => (),
        }
        self.drain(out)
    }

    fn tick(&mut self, out: &mut Output) -> Result {
        for held in &self.0 {
            match held.tuple().text("cargo")? {
                "precious" => out.reset_timeout(held),
                "misshapen" => {
                    out.anchored([held]).emit((1, 2));
                    return self.drain(out);
                }
                _ => (),
            }
        }
        Ok(())
    }

    fn drain(&mut self, out: &mut Output) -> Result {
        self.0.drain(..).for_each(|held| out.ack(held));
        Ok(())
    }
}

/// Sends these orders to an [`Obedient`] bolt, whose reader fails the cargo `bad`.
fn after(orders: &[(&str, &str)]) -> (Feed, TopologyTest) {
    let mut topology = Topology::new("orders");
    topology.message_timeout(10 * SECOND);
    let feed = topology.feed("orders", ["order", "cargo"]);
    topology.manual_bolt("obedient", Obedient::default).emits(["cargo"]).tick_every(SECOND).shuffle_grouping("orders");
    topology
        .bolt_fn("sink", |input, _| if input.text("cargo")? == "bad" { Err(Error::reject("bad")) } else { Ok(()) })
        .shuffle_grouping("obedient");
    let mut test = TopologyTest::new(topology).unwrap();
    for order in orders {
        feed.send(order);
    }
    test.settle();
    (feed, test)
}

/// The acked tuples and the failed ones, each in order of number.
fn verdicts(feed: &Feed) -> [Vec<u64>; 2] {
    [feed.acked(), feed.failed()].map(|mut numbers| {
        numbers.sort_unstable();
        numbers
    })
}

#[test]
fn kept_tuples_are_settled_only_by_hand() {
    assert_eq!(verdicts(&after(&[("keep", ""), ("keep", "")]).0), [[0u64; 0]; 2]);
    assert_eq!(verdicts(&after(&[("keep", ""), ("ack", ""), ("keep", ""), ("fail", "")]).0), [vec![0, 1], vec![2, 3]]);
}

#[test]
fn a_tuple_with_several_anchors_decides_all_of_their_trees() {
    let (feed, _test) = after(&[("keep", ""), ("keep", ""), ("anchor", "bad"), ("keep", ""), ("anchor", "good")]);
    assert_eq!(verdicts(&feed), [vec![3, 4], vec![0, 1, 2]]);
}

#[test]
fn the_failure_of_an_unanchored_tuple_replays_nothing() {
    let (feed, test) = after(&[("keep", ""), ("loose", "bad")]);
    assert_eq!((verdicts(&feed), test.figures("sink").counts.failed), ([vec![0, 1], vec![]], 1));
}

#[test]
fn anchoring_to_two_tuples_of_one_tree_keeps_it_open() {
    let mut topology = Topology::new("diamond");
    let feed = topology.feed("input", ["n"]);
    let fork = topology.bolt_fn("fork", |_, out| {
        out.emit(["keep", ""]);
        out.emit(["anchor", "joined"]);
        Ok(())
    });
    fork.emits(["order", "cargo"]).shuffle_grouping("input");
    topology.manual_bolt("join", Obedient::default).emits(["cargo"]).shuffle_grouping("fork");
    topology.bolt_fn("sink", |_, _| Err(Error::reject("no"))).shuffle_grouping("join");
    let mut test = TopologyTest::new(topology).unwrap();
    feed.send([0]);
    test.settle();
    assert_eq!(verdicts(&feed), [vec![], vec![0]]);
}

#[test]
fn a_tuple_times_out_unless_its_time_out_is_reset() {
    let (feed, mut test) = after(&[("forget", ""), ("keep", "precious"), ("keep", "")]);
    test.advance(9 * SECOND);
    assert_eq!(verdicts(&feed), [[0u64; 0]; 2]);
    test.advance(3 * SECOND);
    assert_eq!(verdicts(&feed), [vec![], vec![0, 2]]);

    test.advance(100 * SECOND);
    feed.send(["ack", ""]);
    test.settle();
    assert_eq!((verdicts(&feed), test.figures("orders").counts.timed_out), ([vec![1, 3], vec![0, 2]], 2));
}

#[test]
fn what_a_rebuilt_bolt_kept_fails_at_once() {
    let (feed, test) = after(&[("ack", ""), ("keep", ""), ("break", ""), ("ack", "")]);
    assert_eq!(verdicts(&feed), [vec![0, 3], vec![1, 2]]);
    assert_eq!(test.figures("obedient").counts.acked, 2);
}

#[test]
fn a_tuple_that_cannot_be_emitted_fails_its_anchors_even_if_they_are_acked() {
    let (feed, mut test) = after(&[("keep", ""), ("keep", "misshapen")]);
    test.advance(SECOND);
    assert_eq!(verdicts(&feed), [vec![0], vec![1]]);
    assert_mentions(&test.figures("obedient").errors, &["failed in tick"]);
}

#[test]
fn the_end_of_input_has_a_bolt_release_what_it_keeps() {
    let mut test = BoltTest::new(["order", "cargo"], |t| t.manual_bolt("obedient", Obedient::default)).unwrap();
    test.feed(["keep", ""]);
    test.finish().unwrap();
    assert_eq!((test.acked(), test.emitted()), (vec![0], json!(null)));
}
