//! The Python and JavaScript examples, Ruby, and streamparse. They need PyPI, Node.js and Ruby.

use std::fs;

use gale_tests::{Counts, assert_same_counts, count_words};
use serde_json::{Value, json};

use super::{local, run, sandbox, through, wait_for_log, worker_logs};
use crate::example;

/// The last of each word's running counts.
fn highest(rows: impl IntoIterator<Item = Value>) -> Counts {
    let mut counts = Counts::new();
    for row in rows {
        let count = counts.entry(row["word"].as_str().unwrap().to_owned()).or_default();
        *count = row["count"].as_u64().unwrap().max(*count);
    }
    counts
}

fn python_counts() -> Counts {
    count_words(&fs::read_to_string(example("python/resources/text.txt")).unwrap(), 1)
}

#[test]
fn the_python_example_runs_locally() {
    let sandbox = crate::sandbox();
    let ended = run(sandbox.gale("local").arg(example("python/wordcount.yaml")));
    assert_same_counts(&highest(ended.rows), &python_counts());
}

#[test]
fn the_python_example_runs_on_nodes_that_lack_pystorm() {
    let cluster = crate::cluster(2);
    cluster.gale("submit -c topology.workers=2").arg(example("python/wordcount.yaml")).succeeds();
    cluster.wait_for_state("python-wordcount", "FINISHED");
    let logs = worker_logs(&cluster);
    assert_eq!(logs.matches("installing requirements.txt").count(), 2, "once on each node: {logs}");
    assert_same_counts(&highest(logs.lines().filter_map(|line| serde_json::from_str(line).ok())), &python_counts());
}

#[test]
fn the_javascript_example_runs() {
    let sandbox = crate::sandbox();
    let ended = run(sandbox.gale("local").arg(example("javascript/wordcount.yaml")));
    let words = "the café shut at noon wind rain more wind the café stayed shut";
    assert_same_counts(&highest(ended.rows), &count_words(words, 1));
}

#[test]
fn a_ruby_bolt_runs() {
    let sandbox = sandbox();
    let topology = through(&sandbox, json!({ "command": ["ruby", "upcase.rb"], "fields": ["line"] }), 0);
    sandbox.write("input.txt", "gale\nböe {\n");
    assert_eq!(run(local(&sandbox, &topology)).rows, [json!({ "line": "GALE" }), json!({ "line": "BÖE {" })]);
}

#[test]
fn a_streamparse_topology_runs_from_the_flux_file_that_streamparse_writes() {
    let sandbox = sandbox();
    // streamparse imports `pkg_resources`, which later releases of setuptools lack.
    sandbox.write("resources/requirements.txt", "streamparse==5.0.1\nsetuptools<81\n");
    // This has Gale install streamparse, and writes the Flux file with that installation.
    let script = "python parts.py > ../flux.yaml && exec python bolts.py echo";
    run(local(&sandbox, &through(&sandbox, json!({ "command": ["sh", "-c", script], "fields": ["line"] }), 1)));

    let process = sandbox.gale("local flux.yaml").spawn();
    for total in ["counted dog=3", "counted cat=2", "counted emu=1"] {
        wait_for_log(&process, total);
    }
    process.interrupt();
    process.succeeds();
}
