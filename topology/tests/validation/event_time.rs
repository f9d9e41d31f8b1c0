//! Where watermarks start, and what a bolt asks of each input.

use gale_topology::{Description, FieldUse, Grouping, InputUse, Traits};

use crate::catalogue::emitting;
use crate::drafts::{Node, checked, draft};

fn time(field: &str) -> Option<FieldUse> {
    Some(FieldUse { option: "time".into(), field: field.into() })
}

/// A bolt that acts on this time, and emits `start` and `end`.
fn timed(field: &str) -> Description {
    Description { time: time(field), ..emitting(&["start", "end"]) }
}

/// Each time field's origin, and then each field that is read from a bolt with its own watermark.
fn traced<const N: usize>(nodes: [Node<'_>; N]) -> String {
    let topology = match checked(draft(nodes)) {
        Ok(topology) => topology,
        Err(refusal) => return refusal,
    };
    let components = || topology.components.iter();
    let origins = components().flat_map(|c| c.time_fields.values().map(|field| format!("{}.{field}", c.id)));
    let read = components().flat_map(|c| c.times_read.iter().map(|field| format!("read {}.{field}", c.id)));
    origins.chain(read).collect::<Vec<_>>().join(", ")
}

#[test]
fn a_time_starts_where_its_field_first_exists() {
    let (with, without) = (|| emitting(&["at"]), || emitting(&["line"]));
    assert_eq!(traced([("a", &[], with()), ("pass", &["a"], with()), ("w", &["pass"], timed("at"))]), "a.at");
    assert_eq!(traced([("a", &[], without()), ("parse", &["a"], with()), ("w", &["parse"], timed("at"))]), "parse.at");
    let merging =
        |b| traced([("a", &[], with()), ("b", &[], b), ("m", &["a", "b"], with()), ("w", &["m"], timed("at"))]);
    assert_eq!((merging(with()), merging(without())), ("a.at, b.at".into(), "m.at".into()));
    assert_eq!(traced([("a", &[], with()), ("pass", &["a"], with())]), "");
}

#[test]
fn a_bolt_that_acts_on_event_time_is_no_origin() {
    let after =
        |first, field| traced([("a", &[], emitting(&["at"])), ("v", &["a"], first), ("w", &["v"], timed(field))]);
    let only_end = |description| Description { emits_times: Some(vec!["end".into()]), ..description };
    assert_eq!(after(timed("at"), "start"), "a.at, read v.start");
    assert_eq!(after(only_end(emitting(&["end"])), "end"), "v.end");
    assert_eq!(
        after(only_end(timed("at")), "start"),
        "bolt `w`: bolt `v` holds tuples back, so its `start` would come late as an event time; use one of `end`"
    );
}

#[test]
fn impossible_times_are_refused() {
    let source = || ("a", &[][..], emitting(&["at", "sent"]));
    assert_eq!(
        traced([source(), ("v", &["a"], timed("at")), ("w", &["a"], timed("sent"))]),
        "bolt `w`: the stream `default` of `a` has one watermark, so it cannot have the two time fields `at`, `sent`"
    );
    assert_eq!(
        traced([source(), ("w", &["a"], timed("sen"))]),
        "the stream `default` of `a` has no field `sen`; did you mean `sent`?"
    );
    let timers = Description { traits: Traits { event_time: true, ..Traits::default() }, ..Description::default() };
    assert_eq!(
        traced([source(), ("w", &["a"], timers)]),
        "bolt `w` uses event time, so name the time field of its input from `a`"
    );
    let in_loop = traced([source(), ("w", &["a", "w"], Description { time: time("at"), ..emitting(&["at"]) })]);
    assert!(in_loop.starts_with("bolt `w` uses event time in or after the loop through `w`"), "{in_loop}");
    let after_loop = traced([source(), ("l", &["a", "l"], emitting(&["at"])), ("w", &["l"], timed("at"))]);
    assert!(after_loop.starts_with("bolt `w` uses event time in or after the loop through `l`"), "{after_loop}");
    assert_eq!(traced([source(), ("w", &["a"], timed("at")), ("l", &["w", "l"], emitting(&["n"]))]), "a.at");
}

fn join() -> Description {
    let input = |id, key: [&str; 2], field| InputUse {
        key: Some(key.map(String::from).into()),
        time: time(field),
        ..InputUse::of(id)
    };
    let inputs = vec![input("a", ["shop", "id"], "at"), input("b", ["store", "order"], "paid")];
    Description { inputs, named_inputs_only: true, ..Description::default() }
}

#[test]
fn inputs_may_name_their_keys_and_times_differently() {
    let (a, b) = (|| emitting(&["shop", "id", "at"]), || emitting(&["store", "order", "paid"]));
    assert_eq!(traced([("a", &[], a()), ("b", &[], b()), ("j", &["a", "b"], join())]), "a.at, b.paid");
    assert_eq!(traced([("a", &[], a()), ("j", &["a"], join())]), "bolt `j` has no input from `b`; did you mean `a`?");
    let third = traced([("a", &[], a()), ("b", &[], b()), ("c", &[], a()), ("j", &["a", "b", "c"], join())]);
    assert_eq!(third, "bolt `j` reads only `a`, `b`");

    let grouped = |fields: [&str; 2]| {
        let mut draft = draft([("a", &[][..], a()), ("b", &[], b()), ("j", &["a", "b"], join())]);
        draft.components[2].parallelism = 2;
        for (given, field) in draft.edges.iter_mut().zip(fields) {
            given.edge.grouping = Grouping::Fields(vec![field.into()]);
        }
        checked(draft).err().unwrap_or_default()
    };
    assert_eq!(grouped(["id", "order"]), "");
    assert!(grouped(["id", "store"]).contains("need the same grouping"));
    assert!(grouped(["id", "paid"]).ends_with("group its input from `b` with FIELDS on `store`, `order`"));
}

#[test]
fn a_bolt_may_emit_its_inputs_fields() {
    let (heir, source) = (|| Description { emits_input: true, ..Description::default() }, || emitting(&["at"]));
    let chain = [("w", &["y"][..], timed("at")), ("y", &["x"], heir()), ("x", &["a"], heir()), ("a", &[], source())];
    assert_eq!(traced(chain), "a.at");
    assert_eq!(
        traced([("a", &[], source()), ("b", &[], emitting(&["n"])), ("x", &["a", "b"], heir())]),
        "bolt `x` emits its input, so the stream `default` of `b` needs the fields `at`, not `n`"
    );
}
