//! The guarantee is the strongest that every component allows.

use gale_topology::Guarantee::{self, AtLeastOnce, AtMostOnce, ExactlyOnce};
use gale_topology::Recovery::{self, Replay, Rollback};
use gale_topology::{Description, Draft, Traits};
use serde_json::json;

use crate::catalogue::emitting;
use crate::drafts::{checked, draft};

const GUARANTEE: &str = "topology.guarantee";
const EXACT: Traits = Traits {
    rewinds: true,
    parses: false,
    restorable: true,
    stateful: false,
    repeats_output: false,
    event_time: false,
    indivisible: false,
};

fn chain(spout: Traits, bolt: Traits, bolt_reads: &[&str]) -> Draft {
    let with = |traits| Description { traits, ..emitting(&["n"]) };
    draft([("in", &[][..], with(spout)), ("out", bolt_reads, with(bolt))])
}

fn exact() -> Draft {
    chain(EXACT, EXACT, &["in"])
}

fn set(mut draft: Draft, key: &str, value: serde_json::Value) -> Draft {
    draft.config.insert(key.to_owned(), value);
    draft
}

fn decision(draft: Draft) -> (Guarantee, Recovery, Option<String>) {
    let topology = checked(draft).unwrap();
    (topology.guarantee, topology.recovery, topology.limited_by)
}

#[test]
fn the_weakest_component_is_named_and_asking_for_more_is_refused() {
    let repeats = Traits { repeats_output: true, ..EXACT };
    let table = [
        (chain(Traits::default(), EXACT, &["in"]), Replay, "spout `in` cannot rewind"),
        (chain(Traits::default(), repeats, &["in"]), Replay, "spout `in` cannot rewind"),
        (set(exact(), "topology.max.retries", json!(3)), Replay, "spout `in` has a retry limit"),
        (chain(EXACT, Traits::default(), &["in"]), Replay, "bolt `out` may keep state that Gale does not manage"),
        (chain(EXACT, EXACT, &["in", "out"]), Replay, "bolt `out` is in a loop"),
        (
            chain(EXACT, repeats, &["in"]),
            Rollback,
            "bolt `out` is neither transactional nor idempotent; state before it is exact",
        ),
    ];
    for (draft, recovery, limit) in table {
        assert_eq!(decision(draft.clone()), (AtLeastOnce, recovery, Some(limit.to_owned())));
        let refusal = checked(set(draft, GUARANTEE, json!("exactly-once"))).unwrap_err();
        assert_eq!(refusal, format!("`{GUARANTEE}: exactly-once` is more than the components offer: {limit}"));
    }
}

#[test]
fn exact_components_give_exactly_once_unless_less_is_asked() {
    let asking = |guarantee| decision(set(exact(), GUARANTEE, json!(guarantee)));
    let with_ackers = |ackers| decision(set(exact(), "topology.acker.executors", json!(ackers)));
    assert_eq!(decision(exact()), (ExactlyOnce, Rollback, None));
    assert_eq!(asking("exactly-once"), (ExactlyOnce, Rollback, None));
    assert_eq!(asking("at-least-once"), (AtLeastOnce, Replay, None));
    assert_eq!(asking("at-most-once"), (AtMostOnce, Recovery::None, None));
    assert_eq!(with_ackers(0), (AtMostOnce, Recovery::None, None));
    assert_eq!(with_ackers(2), (ExactlyOnce, Rollback, None));
}
