//! Children in topologies that take checkpoints, and return to them.

use std::fs;

use gale_tests::{Cluster, Topology, read_rows, wait_for};
use serde_json::json;

use super::{local, python, run, sandbox, through};

const LINES: usize = 3000;

/// Adds `count` behind a component, and writes its results into `counts`.
fn counting(cluster: &Cluster, topology: Topology, from: &str) -> Topology {
    topology
        .bolt("count", "count", json!({ "by": "line" }))
        .bolt("counts", "file", json!({ "path": cluster.path("counts") }))
        .parallelism(&[("count", 2)])
        .fields(from, "count", &["line"])
        .shuffle("count", "counts")
        .config("topology.spout.rate", 500)
        .workers(2)
}

/// Kills the worker that `survivor` is not in, once a checkpoint is complete, and checks that no line is lost.
fn lose_the_other_worker(cluster: &Cluster, topology: &Topology, survivor: &str) {
    cluster.write("topology.json", topology.to_string());
    cluster.gale("submit topology.json").succeeds();
    let output = cluster.path("counts");
    wait_for("some counts are committed", || output.exists() && !read_rows(&output).is_empty(), |some| *some);
    let status = cluster.wait_until("shell", "has all its workers", |status| status.has_all_workers());
    let spared = status.worker_of(survivor).pid;
    cluster.kill_worker(status.workers().iter().find(|worker| worker.pid != spared).unwrap());

    cluster.wait_for_state("shell", "FINISHED");
    let mut counted: Vec<usize> =
        read_rows(&output).iter().map(|row| row["line"].as_str().unwrap().parse().unwrap()).collect();
    counted.sort_unstable();
    counted.dedup();
    assert!(counted.iter().copied().eq(0..LINES), "{} of {LINES} lines were counted", counted.len());
    assert_eq!(super::worker_logs(cluster).matches("failed in").count(), 0, "the child should live on");
}

#[test]
fn a_bolts_child_lives_through_the_loss_of_another_worker() {
    let cluster = Cluster::start(sandbox(), 1);
    let topology = counting(&cluster, through(&cluster, python("bolts.py echo"), LINES), "child");
    lose_the_other_worker(&cluster, &topology, "child");
}

#[test]
fn a_spout_is_told_to_replay_what_no_checkpoint_holds() {
    let cluster = Cluster::start(sandbox(), 1);
    let topology = Topology::new("shell").spout("lines", "shell", python(&format!("spouts.py numbers {LINES}")));
    lose_the_other_worker(&cluster, &counting(&cluster, topology, "lines"), "lines");
}

#[test]
fn counts_that_a_crashed_child_held_are_made_again() {
    let sandbox = sandbox();
    let input = sandbox.write("input.txt", (0..50).map(|number| format!("{number}\n")).collect::<String>());
    let topology = Topology::new("sink")
        .spout("lines", "file", json!({ "path": input }))
        .bolt("count", "count", json!({ "by": "line" }))
        .bolt("child", "shell", json!({ "command": ["python3", "bolts.py", "store_unless_first"] }))
        .shuffle("lines", "count")
        .shuffle("count", "child");
    run(local(&sandbox, &topology)).assert_logged(&["returning to the last checkpoint"]);
    let stored = fs::read_to_string(sandbox.path("resources/stored")).unwrap();
    assert!((0..50).all(|number| stored.contains(&format!("['{number}', 1]"))), "{stored}");
}
