//! Topologies of files and expressions, with no code.

mod examples;
mod expressions;
mod following;
mod formats;

use gale_tests::{Sandbox, Topology};
use serde_json::{Value, json};

/// A `file` spout `in` and the bolt `out`, which prints.
fn printing(options: Value) -> Topology {
    Topology::new("job").spout("in", "file", options).bolt("out", "print", json!({}))
}

fn stream(name: &str) -> Value {
    json!({ "type": "SHUFFLE", "streamId": name })
}

fn local(sandbox: &Sandbox, topology: &Topology) -> gale_tests::Invocation {
    sandbox.gale("local").arg(sandbox.write("job.json", topology.to_string()))
}

/// Lines of JSON, in the order of their text.
fn sorted_rows(printed: &str) -> Vec<Value> {
    let mut rows: Vec<Value> = printed.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    rows.sort_by_key(Value::to_string);
    rows
}

#[track_caller]
fn assert_mentions(message: &str, clues: &[&str]) {
    assert!(clues.iter().all(|clue| message.contains(clue)), "{clues:?} are not all in: {message}");
}
