//! The examples that are made of files and expressions.

use serde_json::{Value, json};

use super::sorted_rows;
use crate::{example, sandbox};

fn printed_by(topology: &str) -> Vec<Value> {
    sorted_rows(&sandbox().gale("local").arg(example(topology)).succeeds())
}

#[test]
fn the_top_urls_span_a_rotation_and_an_unreadable_line_is_shown() {
    let ranking = |minute, top: [(&str, u32); 3]| json!({ "minute": minute, "top": top.map(|(url, hits)| json!({ "url": url, "hits": hits })) });
    let unreadable = r#"192.0.2.99 - - [01/Jan/2030:13:01:12 +0100] "-" 400 0 "-" "-""#;
    let expected = [
        ranking("2030-01-01T12:00:00Z", [("/", 4), ("/pricing", 3), ("/docs", 2)]),
        ranking("2030-01-01T12:01:00Z", [("/docs", 3), ("/blog", 2), ("/", 1)]),
        json!({ "unreadable": unreadable, "why": "it does not match the pattern" }),
    ];
    assert_eq!(printed_by("top-urls/topology.yaml"), expected);
}

#[test]
fn devices_that_fall_silent_or_overheat_raise_alerts() {
    let expected = [
        ("fell silent", "2030-01-01T12:01:01Z", "freezer"),
        ("fell silent", "2030-01-01T12:02:02Z", "pump"),
        ("reads 96.5 °C", "2030-01-01T12:02:30Z", "boiler"),
    ];
    let expected = expected.map(|(alert, at, device)| json!({ "alert": alert, "at": at, "device": device }));
    assert_eq!(printed_by("heartbeats/topology.yaml"), expected);
}
