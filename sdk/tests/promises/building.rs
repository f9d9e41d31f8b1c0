//! What the builder declares reaches the tasks, and its mistakes are named.

use gale::testing::{BoltTest, TopologyTest};
use gale::{Bolt, Builder, Calls, Context, Output, Packed, Result, Topology, Tuple, json};

use crate::{Journal, assert_mentions, from};

fn with_numbers() -> Topology {
    let mut topology = Topology::new("test");
    topology.spout_iter("numbers", [[1]]).emits(["n"]);
    topology
}

#[track_caller]
fn assert_refused<R>(mistake: impl FnOnce(&mut Topology) -> Builder<'_, R>, cause: &str) {
    let mut topology = with_numbers();
    mistake(&mut topology);
    assert_mentions(&[topology.start().err().unwrap().to_string()], &[cause]);
}

#[test]
fn mistakes_are_refused_with_their_causes() {
    fn sink(topology: &mut Topology) -> gale::BoltBuilder<'_> {
        topology.bolt_fn("sink", |_, _| Ok(()))
    }
    assert_refused(|t| sink(t).keyed_by(["n"]).parallelism(2).shuffle_grouping("numbers"), "FIELDS on `n`");
    assert_refused(|t| sink(t).fields_grouping("numbers", ["m"]), "has no field `m`");
    assert_refused(|t| sink(t).all_grouping(("numbers", "odd")), "has no stream `odd`");
    assert_refused(|t| sink(t).parallelism(0).none_grouping("numbers"), "`parallelism` of bolt `sink`");
    assert_refused(|t| t.spout_iter("numbers", [[2]]), "used twice");
    assert_refused(|t| t.spout_iter("fast", [[2]]).rate(f64::NAN), "topology.spout.rate");
    assert_refused(|t| t.builtin_bolt("out", "prnt", json!({})), "did you mean `print`");
    assert_refused(|t| t.builtin_bolt("out", "print", json!([])), "must be a JSON object");
    assert_refused(|t| t.builtin_bolt("out", "print", json!({})).emits(["n"]), "remove `emits`");
    assert_refused(|t| t.async_bolt_fn("idle", Calls::ordered(0), async |_, _| Ok(())), "from 1 to");
}

struct Curious(Journal<serde_json::Value>);

impl Bolt for Curious {
    fn prepare(&mut self, context: &mut Context) -> Result {
        let component = context.component();
        let size = (context.task_index(), context.task_count(), component.executors, component.cpu, component.memory);
        self.0.note(json!([size, context.setting::<String>("colour")?, context.setting::<u32>("depth")?]));
        context.counter("prepared").add(1);
        Ok(())
    }

    fn execute(&mut self, _: &Tuple<'_>, _: &mut Output) -> Result {
        Ok(())
    }
}

#[test]
fn each_task_gets_its_own_instance_with_its_components_settings() {
    let (mut topology, seen) = (with_numbers(), Journal::new());
    topology.set("colour", "red").set("depth", 7);
    let curious = topology.bolt("curious", from(&seen, Curious)).parallelism(2).tasks(3).cpu(50.0).memory(64.0);
    curious.set("colour", "blue").all_grouping("numbers");
    let figures = TopologyTest::new(topology).unwrap().figures("curious");

    assert_eq!(seen.read(), [0, 1, 2].map(|task| json!([[task, 3, 2, 50.0, 64.0], "blue", 7])));
    assert_eq!((figures.counter("prepared"), figures.counts.acked), (3, 3));
}

#[test]
fn values_of_every_kind_pass_through_an_async_bolt_unchanged() {
    let mut test = BoltTest::new(["a", "b", "c", "d", "e", "f", "g"], |topology| {
        let echo = topology.async_bolt_fn("echo", Calls::ordered(1), async |input, out| {
            assert_eq!(input.raw("f")?, [0, 255]);
            out.emit(input);
            Ok(())
        });
        echo.emits(["a", "b", "c", "d", "e", "f", "g"])
    })
    .unwrap();
    let nested = json!({ "list": [1, "two"] });
    test.feed(((), true, u64::MAX, -1.5, "語", vec![0u8, 255], Packed::new(&nested).unwrap()));
    assert_eq!(test.emitted(), json!([[null, true, u64::MAX, -1.5, "語", [0, 255], nested]]));
}

#[test]
fn a_built_in_can_be_tested_like_any_bolt() {
    let mut test = BoltTest::new(["line"], |topology| topology.builtin_bolt("split", "split", json!({}))).unwrap();
    test.feed(["a b"]);
    assert_eq!(test.emitted(), json!([["a"], ["b"]]));
}
