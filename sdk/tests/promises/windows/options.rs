//! Options that are refused, and state that does not fit its options.

use std::sync::Arc;

use gale::model::Component;
use gale::{Bolt, Result, Spout, Topology, json};
use gale_connectors::BUILT_INS;
use gale_dataplane::{Factory, Stepper};
use gale_topology::{CheckOptions, check_file};
use gale_wire::report::Phase;
use parking_lot::Mutex;
use serde_json::Value as Json;

use crate::{SECOND, assert_mentions};

fn changed(mut options: Json, changes: Json) -> Json {
    options.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    options
}

#[track_caller]
fn assert_refused(type_name: &str, sound: &Json, table: &[(Json, &str)]) {
    let check = |options| {
        let mut topology = Topology::new("options");
        topology.feed("a", ["key", "at"]);
        topology.feed("b", ["key", "at"]);
        topology.builtin_bolt("tested", type_name, options).global_grouping("a").global_grouping("b");
        topology.check().map_err(|problems| problems.to_string())
    };
    check(sound.clone()).unwrap();
    for (changes, cause) in table {
        assert_mentions(&[check(changed(sound.clone(), changes.clone())).unwrap_err()], &[cause]);
    }
}

#[test]
fn mistakes_in_a_window_are_named() {
    let table = [
        (json!({ "length": null }), "a window needs a `length`, or a `gap`"),
        (json!({ "length": 60000 }), "option `length`: `60000` is not a number with a unit"),
        (json!({ "length": "0s" }), "option `length`: it must be above 0"),
        (json!({ "length": "1500us" }), "whole milliseconds"),
        (json!({ "length": "101years" }), "the limit is 100 years"),
        (json!({ "slide": "11s" }), "some tuples would be in no window"),
        (json!({ "slide": "5 tuples" }), "must both be durations, or both be tuples"),
        (json!({ "length": "1h", "slide": "1ms" }), "more than 100000 windows"),
        (json!({ "gap": "1s" }), "sessions have no `length`"),
        (json!({ "time": null, "lag": "1s" }), "it needs `time`"),
        (json!({ "time": "when" }), "has no field `when`"),
        (json!({ "aggregates": { "m": "median(at)" } }), "`median(at)` is not one of count,"),
        (json!({ "aggregates": { "m": "top(0, at)" } }), "must start with a number from 1"),
        (json!({ "aggregates": { "m": "sum(kye)" } }), "did you mean `key`?"),
        (json!({ "aggregates": { "key": "count" } }), "has the field `key` twice"),
    ];
    assert_refused("window", &json!({ "by": "key", "time": "at", "length": "10s", "lag": 0 }), &table);
}

#[test]
fn mistakes_in_a_join_are_named() {
    let table = [
        (json!({ "right": "a", "select": {} }), "another component than `left`"),
        (json!({ "right": "c", "select": {} }), "has no input from `c`"),
        (json!({ "right_by": ["key", "at"] }), "one name for each field in `by`"),
        (json!({ "right_by": "id" }), "of `b` has no field `id`"),
        (json!({ "right_time": "at" }), "it needs `time`"),
        (json!({ "after": "1s" }), "either this, or `before` or `after`"),
        (json!({ "length": "5 tuples" }), "it must be a duration"),
        (json!({ "select": { "x": "at" } }), "`at` must be `a.FIELD` or `b.FIELD`"),
        (json!({ "select": { "x": "b.when" } }), "of `b` has no field `when`"),
    ];
    let sound = json!({ "left": "a", "right": "b", "by": "key", "length": "1s", "select": { "x": "b.at" } });
    assert_refused("join", &sound, &table);
}

/// Builds the bolt with whatever options it has at the time.
struct Resubmitted(Mutex<Json>);

impl Factory for Resubmitted {
    fn spout(&self, component: &Component) -> Result<Box<dyn Spout>> {
        BUILT_INS.spout(component)
    }

    fn bolt(&self, component: &Component) -> Result<Box<dyn Bolt>> {
        BUILT_INS.bolt(&Component { options: serde_json::from_value(self.0.lock().clone())?, ..component.clone() })
    }
}

#[test]
fn state_saved_under_other_options_is_refused_by_name() {
    let options = json!({ "length": "1m", "slide": "10s", "aggregates": { "n": "count" } });
    let restored_with = |changes| {
        let file = json!({
            "name": "changed",
            "spouts": [{ "id": "in", "type": "generator", "options": { "rate": 10 } }],
            "bolts": [{ "id": "tested", "type": "window", "options": options }],
            "streams": [{ "from": "in", "to": "tested", "grouping": { "type": "GLOBAL" } }],
        });
        let topology = check_file(&file.to_string(), &CheckOptions::default(), &BUILT_INS).unwrap().topology;
        let factory = Arc::new(Resubmitted(Mutex::new(options.clone())));
        let mut stepper = Stepper::new(topology, factory.clone(), ".".into()).unwrap();
        stepper.advance(2 * SECOND);
        *factory.0.lock() = changed(options.clone(), changes);
        stepper.roll_back();
        stepper.settle();
        stepper.phase()
    };
    assert!(matches!(restored_with(json!({ "length": "60s" })), Phase::Running));
    for changes in
        [json!({ "length": "2m" }), json!({ "slide": "5s" }), json!({ "aggregates": { "n": "count(line)" } })]
    {
        let Phase::Failed { cause } = restored_with(changes) else { panic!("it was restored") };
        assert_mentions(&[cause], &["`tested`", "`windows of 60000ms every 10000ms in processing time: count()`"]);
    }
}
