//! A topology's guarantee follows from its components' types.

use gale::{Bolt, BoltBuilder, Calls, Held, Keyed, ManualBolt, Next, Output, Result, States, Topology, Tuple};

/// Why exactly-once is refused for the bolt that `add` adds; nothing if it is not.
fn refusal(add: impl FnOnce(&mut Topology) -> BoltBuilder<'_>) -> String {
    let mut topology = Topology::new("test");
    topology.set("topology.guarantee", "exactly-once");
    topology.spout_iter("rows", [(1, 2)]).emits(["a", "b"]);
    add(&mut topology).fields_grouping("rows", ["a"]);
    topology.check().err().map(|problems| problems.to_string()).unwrap_or_default()
}

#[track_caller]
fn assert_refused(add: impl FnOnce(&mut Topology) -> BoltBuilder<'_>, part: &str) {
    crate::assert_mentions(&[refusal(add)], &[part]);
}

struct Keys(Vec<Keyed<u64>>);

fn keys(keys: &'static [&[&str]]) -> impl Fn() -> Keys {
    move || Keys(keys.iter().map(|key| Keyed::by(key.iter().copied())).collect())
}

impl Bolt for Keys {
    fn state(&mut self, states: &mut States<'_>) {
        self.0.iter_mut().enumerate().for_each(|(number, state)| states.add(&number.to_string(), state));
    }

    fn execute(&mut self, _: &Tuple<'_>, _: &mut Output) -> Result {
        Ok(())
    }
}

struct ByHand;

impl ManualBolt for ByHand {
    fn execute(&mut self, input: Held, out: &mut Output) -> Result {
        out.ack(input);
        Ok(())
    }
}

#[test]
fn a_bolt_that_can_keep_nothing_or_lists_its_state_needs_no_declaration() {
    assert_eq!(refusal(|t| t.bolt_fn("it", |_, _| Ok(())).emits(["n"])), "");
    assert_eq!(refusal(|t| t.bolt("it", keys(&[&["a"]])).emits(["n"])), "");
    assert_eq!(refusal(|t| t.keyed_bolt_fn("it", ["a"], |_: &mut u8, _, _| Ok(())).emits(["n"])), "");
}

#[test]
fn any_other_bolt_must_say_that_it_is_stateless() {
    fn waiting(topology: &mut Topology) -> BoltBuilder<'_> {
        topology.async_bolt_fn("it", Calls::ordered(1), async |_, _| Ok(())).emits(["n"])
    }
    assert_refused(|t| t.bolt("it", keys(&[])).emits(["n"]), "`it` may keep state");
    assert_eq!(refusal(|t| t.bolt("it", keys(&[])).emits(["n"]).stateless()), "");
    assert_refused(waiting, "`it` may keep state");
    assert_eq!(refusal(|t| waiting(t).stateless()), "");
    assert_refused(|t| t.manual_bolt("it", || ByHand).emits(["n"]), "`it` may keep state");
    assert_refused(|t| t.manual_bolt("it", || ByHand).emits(["n"]).stateless(), "acks by hand");
}

#[test]
fn a_sink_must_be_idempotent_and_a_spout_must_rewind() {
    fn after_a_closure_spout(topology: &mut Topology) -> BoltBuilder<'_> {
        topology.spout_fn("plain", |_| Ok(Next::End)).emits(["a"]);
        topology.bolt_fn("it", |_, _| Ok(())).idempotent().shuffle_grouping("plain")
    }
    assert_refused(|t| t.bolt_fn("it", |_, _| Ok(())), "neither transactional nor idempotent");
    assert_eq!(refusal(|t| t.bolt_fn("it", |_, _| Ok(())).idempotent()), "");
    assert_refused(after_a_closure_spout, "`plain` cannot rewind");
}

#[test]
fn the_grouping_must_suit_every_key() {
    let refusal_for = |fields| refusal(|t| t.bolt("it", keys(fields)).emits(["n"]).parallelism(2));
    assert_eq!(refusal_for(&[&["b", "a"], &["a"]]), "");
    assert!(refusal_for(&[&["a", "b"], &["b"]]).contains("FIELDS on `b`"));
    assert!(refusal_for(&[&["a", "c"]]).contains("has no field `c`"));
}

#[test]
fn a_bolt_that_cannot_be_made_is_refused() {
    assert_refused(|t| t.bolt("it", || -> Keys { panic!("no parts") }), "no parts");
}
