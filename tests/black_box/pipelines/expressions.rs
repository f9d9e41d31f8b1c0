//! `parse`, `filter`, `map` and `route` in a topology.

use serde_json::json;

use super::{assert_mentions, local, printing, sorted_rows, stream};
use crate::sandbox;

#[test]
fn a_tuple_takes_every_route_that_fits_and_a_bad_one_takes_none() {
    let sandbox = sandbox();
    sandbox.write("in.txt", "{\"n\": 1}\n{\"n\": 2.5}\n\n{\"n\": 6}\n{\"n\": \"many\"}\n");
    let mut topology = printing(json!({ "path": "in.txt" }))
        .bolt("parse", "parse", json!({ "fields": "n" }))
        .bolt("route", "route", json!({ "streams": { "big": "n > 2", "even": "n % 2 == 0" } }))
        .shuffle("in", "parse")
        .shuffle("parse", "route");
    for name in ["big", "even", "default"] {
        // A filter takes its fields from the stream that it reads.
        let (filter, fields) = (format!("{name}-filter"), json!({ "fields": { name: "n * 2" } }));
        topology = topology.bolt(&filter, "filter", json!({ "where": true })).stream("route", &filter, stream(name));
        topology = topology.bolt(name, "map", fields).shuffle(&filter, name).shuffle(name, "out");
    }
    let message = local(&sandbox, &topology).fails();
    assert_mentions(&message, &[r#"{"n":"many"} from `parse`"#, "`n > 2` fails", "`errors`", "on_error: skip"]);

    let rows = sorted_rows(&local(&sandbox, &topology.stream("route", "out", stream("errors"))).succeeds());
    let error = "`n > 2` fails: in `>`, it cannot take \"many\" and 2";
    let bad = json!({ "tuple": { "n": "many" }, "stream": "default", "error": error, "attempts": 1, "position": "from parse" });
    assert_eq!(
        rows,
        [bad, json!({ "big": 12 }), json!({ "big": 5.0 }), json!({ "default": 2 }), json!({ "even": 12 })]
    );
}

#[test]
fn mistakes_in_expressions_are_found_before_anything_runs() {
    let sandbox = sandbox();
    for (type_name, options, clue) in [
        ("filter", json!({ "where": "lien != ''" }), "no field `lien`; did you mean `line`"),
        ("map", json!({ "fields": { "n": "size(line" } }), "is not CEL"),
        ("route", json!({ "streams": { "a": "line.lower() == 'a'" } }), "`lower`, which is no function"),
        ("parse", json!({ "pattern": "(a)" }), "a named group"),
    ] {
        let topology = printing(json!({ "path": "in.txt" })).bolt("step", type_name, options);
        sandbox.write("job.json", topology.shuffle("in", "step").shuffle("step", "out").to_string());
        assert_mentions(&sandbox.gale("validate job.json").fails(), &[clue]);
    }
}

#[test]
fn the_watermark_of_a_computed_time_starts_where_it_is_computed() {
    let sandbox = sandbox();
    sandbox.write(
        "in.csv",
        (0..3000).fold("at\n".to_owned(), |text, tick| format!("{text}{}\n", 1_000_000 + tick * 1000)),
    );
    let topology = printing(json!({ "path": "in.csv", "format": "csv", "fields": "at", "rate": 5000 }))
        .bolt("millis", "map", json!({ "fields": { "at": "at / 1000" } }))
        .bolt("window", "window", json!({ "time": "at", "length": "1s" }))
        .shuffle("in", "millis")
        .shuffle("millis", "window")
        .shuffle("window", "out");
    let rows = sorted_rows(&local(&sandbox, &topology).succeeds());
    assert_eq!(rows.iter().map(|row| &row["count"]).collect::<Vec<_>>(), [1000, 1000, 1000]);
}
