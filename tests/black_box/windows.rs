//! The examples of windows and joins.

use serde_json::{Value, json};

use crate::{example, sandbox};

fn printed_by(topology: &str) -> Vec<Value> {
    let printed = sandbox().gale("local").arg(example(topology)).succeeds();
    printed.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn the_rolling_top_follows_the_visits() {
    const NOON: i64 = 1_893_499_200_000;
    let ranking = |(minute, top): (i64, [(&str, u32); 2])| {
        let top = top.map(|(page, visits)| json!({ "page": page, "visits": visits }));
        json!({ "window_start": NOON + minute * 60_000, "window_end": NOON + (minute + 1) * 60_000, "top": top })
    };
    let expected = [
        (1, [("/blog", 4), ("/pricing", 4)]),
        (2, [("/", 7), ("/blog", 7)]),
        (3, [("/docs", 7), ("/", 6)]),
        (4, [("/docs", 4), ("/blog", 3)]),
    ];
    assert_eq!(printed_by("top-pages/topology.yaml"), expected.map(ranking));
}

#[test]
fn each_order_is_joined_to_its_payment_or_to_nothing() {
    let mut rows = printed_by("join/topology.yaml");
    rows.sort_by_key(|row| row["order"].as_i64());
    let expected = [(1, "kite", Some(25)), (2, "vane", None), (3, "sail", Some(400)), (4, "flag", None)];
    assert_eq!(rows, expected.map(|(order, item, paid)| json!({ "order": order, "item": item, "paid": paid })));
}

#[test]
fn input_added_after_a_finished_run_renews_every_total_and_reopens_no_window() {
    let sandbox = crate::sandbox();
    let events = serde_json::json!({ "path": "events.jsonl", "format": "jsonl", "fields": ["key", "at"] });
    let topology = gale_tests::Topology::new("again")
        .spout("events", "file", events)
        .bolt("count", "count", serde_json::json!({ "by": "key", "emit": "final" }))
        .bolt("window", "window", serde_json::json!({ "by": "key", "time": "at", "length": "1s" }))
        .bolt("totals", "file", serde_json::json!({ "path": "totals" }))
        .bolt("windows", "file", serde_json::json!({ "path": "windows" }))
        .fields("events", "count", &["key"])
        .fields("events", "window", &["key"])
        .shuffle("count", "totals")
        .shuffle("window", "windows")
        .parallelism(&[("count", 4)]);
    sandbox.write("again.json", topology.to_string());
    let line = |key, at| format!("{{\"key\": {key}, \"at\": {at}}}\n");
    let first: String = (0..20).map(|key| line(key, 100)).collect();
    let second = format!("{first}{}{}", line(0, 200), line(0, 1200));
    let rows = |folder| gale_tests::read_rows(&sandbox.path(folder));

    for (input, totals, windows) in [(&first, 20, 20), (&first, 20, 20), (&second, 40, 21), (&second, 40, 21)] {
        sandbox.write("events.jsonl", input);
        sandbox.gale("local again.json --state-dir state").succeeds();
        assert_eq!((rows("totals").len(), rows("windows").len()), (totals, windows));
    }
    assert!(rows("totals").contains(&serde_json::json!({ "key": 0, "count": 3 })));
}
