//! What the tests of Kafka and PostgreSQL share.

use std::fs;
use std::path::Path;

use gale_tests::{Invocation, Port, Process, Sandbox, Topology, wait_for};
use serde_json::{Value, json};

/// `gale local` for a topology, whose file gets a name of its own.
pub fn local(sandbox: &Sandbox, topology: &Topology) -> Invocation {
    sandbox.gale("local").arg(sandbox.write(&format!("{:016x}.json", fastrand::u64(..)), topology.to_string()))
}

/// A topology whose spout `in` reads these objects, with the first one's keys as its fields.
pub fn from_rows(sandbox: &Sandbox, name: &str, rows: &[Value]) -> Topology {
    let path = sandbox.write(&format!("{name}.jsonl"), rows.iter().map(|row| format!("{row}\n")).collect::<String>());
    let fields: Vec<_> = rows[0].as_object().unwrap().keys().collect();
    Topology::new(name).spout("in", "file", json!({ "path": path, "format": "jsonl", "fields": fields }))
}

/// Adds a bolt that writes a component's `errors` stream into a folder.
pub fn with_errors(topology: Topology, of: &str, folder: &Path) -> Topology {
    let grouping = json!({ "type": "SHUFFLE", "streamId": "errors" });
    topology.bolt("bad", "file", json!({ "path": folder })).stream(of, "bad", grouping)
}

/// Waits until a local topology, which must keep running, says that it waits for this cause.
#[track_caller]
pub fn waits_for(process: &Process, cause: &str) {
    let is_said = |log: &String| log.lines().any(|line| line.contains("waiting") && line.contains(cause));
    let log = wait_for(&format!("it shows {cause}"), || process.stderr(), |log| is_said(log) || !process.is_running());
    assert!(process.is_running(), "{log}");
}

/// Runs a finite topology through a crash between its checkpoint and its commit, and then through one just after
/// the commit. `at` gives the topology that writes to an address.
pub fn crash_around_a_commit(sandbox: &Sandbox, server: &str, at: impl Fn(&str) -> Topology) {
    let run = |address: &str, state: &str| {
        let topology = at(address).config("topology.state.checkpoint.interval.ms", 600_000);
        local(sandbox, &topology).args(["--state-dir", state])
    };
    let nowhere = Port::reserve();
    let stuck = run(&nowhere.to_string(), "state").spawn();
    waits_for(&stuck, &nowhere.to_string());
    let manifest = || serde_json::from_slice::<Value>(&fs::read(sandbox.path("state/state.json")).ok()?).ok();
    wait_for("a checkpoint is complete", manifest, |manifest| {
        manifest.as_ref().is_some_and(|it| it["checkpoint"] != 0)
    });
    drop(stuck);
    // The copy never hears of the commit.
    sandbox.program("cp").args(["-r", "state", "copy"]).succeeds();
    run(server, "state").succeeds();
    run(server, "copy").succeeds();
}
