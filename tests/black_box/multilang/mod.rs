//! Multilang spouts and bolts, with the programs in `children/`.

mod checkpoints;
mod faults;
#[cfg(feature = "full")]
mod languages;
mod protocol;
mod requirements;

use std::fs;
use std::path::Path;

use gale_tests::{Invocation, Process, Sandbox, Topology, files_under, wait_for};
use serde_json::{Value, json};

/// A sandbox with the children in its `resources/`.
fn sandbox() -> Sandbox {
    let sandbox = crate::sandbox();
    for path in files_under(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/black_box/multilang/children")) {
        sandbox.write(&format!("resources/{}", path.file_name().unwrap().display()), fs::read(&path).unwrap());
    }
    sandbox
}

/// The options of a component that emits `line`. `words` are its script and that script's arguments.
fn python(words: &str) -> Value {
    json!({ "command": format!("python3 {words}").split(' ').collect::<Vec<_>>(), "fields": ["line"] })
}

/// `lines`, `child` and `out`: prints what a bolt makes of the numbers from 0 up to `lines`, as text.
fn through(sandbox: &Sandbox, child: Value, lines: usize) -> Topology {
    let input = sandbox.write("input.txt", (0..lines).map(|number| format!("{number}\n")).collect::<String>());
    printing(Topology::new("shell").spout("lines", "file", json!({ "path": input })), child)
}

/// Adds `child` and `out` behind `lines`.
fn printing(topology: Topology, child: Value) -> Topology {
    topology
        .bolt("child", "shell", child)
        .bolt("out", "print", json!({}))
        .shuffle("lines", "child")
        .shuffle("child", "out")
}

fn local(sandbox: &Sandbox, topology: &Topology) -> Invocation {
    sandbox.write("topology.json", topology.to_string());
    sandbox.gale("local topology.json")
}

/// What a topology printed, and what it logged.
struct Ended {
    rows: Vec<Value>,
    log: String,
}

#[track_caller]
fn run(invocation: Invocation) -> Ended {
    let process = invocation.spawn();
    wait_for("the topology ends", || process.is_running(), |running| !running);
    let log = process.stderr();
    Ended { rows: process.succeeds().lines().map(|row| serde_json::from_str(row).unwrap()).collect(), log }
}

impl Ended {
    /// The numbers that were printed as a `line`, sorted.
    fn numbers(&self) -> Vec<usize> {
        let mut numbers: Vec<_> = self.rows.iter().filter_map(|row| row["line"].as_str()?.parse().ok()).collect();
        numbers.sort_unstable();
        numbers
    }

    #[track_caller]
    fn assert_logged(&self, texts: &[&str]) {
        texts.iter().for_each(|text| assert!(self.log.contains(text), "`{text}` is not in the log:\n{}", self.log));
    }
}

#[track_caller]
fn wait_for_log(process: &Process, text: &str) -> String {
    wait_for(&format!("`{text}` is logged"), || process.stderr(), |log| log.contains(text))
}

/// The logs of all workers in a cluster's sandbox.
fn worker_logs(sandbox: &Sandbox) -> String {
    let is_log = |path: &&std::path::PathBuf| path.extension().is_some_and(|end| end == "log");
    files_under(&sandbox.path("..")).iter().filter(is_log).filter_map(|path| fs::read_to_string(path).ok()).collect()
}
