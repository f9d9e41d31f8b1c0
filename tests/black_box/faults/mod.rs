//! Nodes, workers and the network fail in each way that the operations manual lists, with default settings.

mod nodes;
mod partitions;
mod strain;
mod workers;

use std::collections::BTreeMap;
use std::thread::sleep;
use std::time::Duration;

use gale_tests::{Cluster, Status, Topology, Worker, read_rows, wait_for};
use serde_json::json;

use crate::sandbox;

/// Longer than the silence after which the leader gives a node up.
const PAST_JUDGEMENT: Duration = Duration::from_secs(5);

fn networked_cluster() -> Cluster {
    Cluster::start_on_network(sandbox(), 3, "")
}

/// Counts words without end, with a task of each component in each worker.
fn counting(name: &str, workers: u32) -> Topology {
    Topology::new(name)
        .spout("words", "generator", json!({ "length": 1, "rate": 200 }))
        .bolt("count", "count", json!({ "by": ["line"], "emit": "each" }))
        .fields("words", "count", &["line"])
        .parallelism(&[("words", workers), ("count", workers)])
        .workers(workers)
}

/// [`counting`], which writes each new count into the folder of its name.
fn tally(cluster: &Cluster, name: &str, workers: u32) -> Topology {
    let topology = counting(name, workers).bolt("out", "file", json!({ "path": cluster.path(name) }));
    topology.shuffle("count", "out").parallelism(&[("out", workers)])
}

/// Waits until a checkpoint that began after this call is complete, which takes every worker and link.
#[track_caller]
fn wait_for_progress(cluster: &Cluster, name: &str) -> Status {
    let number = |status: &Status| status.0["checkpoint"]["number"].as_u64().unwrap_or(0);
    let before = number(&cluster.wait_until(name, "has all its workers", Status::has_all_workers));
    cluster.wait_until(name, "takes checkpoints", |now| now.has_all_workers() && number(now) >= before + 2)
}

/// Waits until a topology's `schedulerInfo` contains a phrase, and returns all of it.
#[track_caller]
fn wait_for_word(cluster: &Cluster, name: &str, phrase: &str) -> String {
    let info = |status: &Status| status.0["schedulerInfo"].as_str().unwrap_or_default().to_owned();
    info(&cluster.wait_until(name, &format!("says `{phrase}`"), |now| info(now).contains(phrase)))
}

/// Waits until a topology says that it avoids a node, and returns the reason.
#[track_caller]
fn wait_until_avoided(cluster: &Cluster, name: &str, node: &str) -> String {
    let status = cluster.wait_until(name, &format!("avoids {node}"), |now| now.0["avoidedNodes"][node].is_string());
    status.0["avoidedNodes"][node].to_string()
}

/// Gives the leader time to act, and asserts that no worker has restarted or rolled back since `before`.
#[track_caller]
fn assert_undisturbed(cluster: &Cluster, name: &str, before: &Status) {
    sleep(PAST_JUDGEMENT);
    let after = wait_for_progress(cluster, name);
    assert_eq!((after.workers(), &after.0["attempt"]), (before.workers(), &before.0["attempt"]), "{after:?}");
}

/// Drains a [`tally`], and asserts that each word's counts run from 1 with no gap and no repeat.
#[track_caller]
fn assert_exact(cluster: &Cluster, name: &str) {
    let workers = wait_for_progress(cluster, name).workers();
    cluster.gale(&format!("kill {name} -w 100")).succeeds();
    workers.iter().for_each(|worker| wait_for_exit(cluster, worker));
    let mut counts = BTreeMap::<String, Vec<u64>>::new();
    for row in read_rows(&cluster.path(name)) {
        counts.entry(row["line"].to_string()).or_default().push(row["count"].as_u64().unwrap());
    }
    assert!(!counts.is_empty(), "nothing was committed");
    for (word, mut counts) in counts {
        counts.sort_unstable();
        assert!(counts.iter().copied().eq(1..=counts.len() as u64), "{word} was counted as {counts:?}");
    }
}

fn node_logs(cluster: &Cluster) -> String {
    cluster.names().iter().map(|name| cluster.node(name).process().stderr()).collect()
}

#[track_caller]
fn wait_for_exit(cluster: &Cluster, worker: &Worker) {
    wait_for(&format!("{worker:?} exits"), || cluster.processes(), |pids| !pids.contains(&worker.pid));
}

#[track_caller]
fn worker_on(status: &Status, node: &str) -> Worker {
    let found = status.workers().into_iter().find(|worker| worker.node == node);
    found.unwrap_or_else(|| panic!("no worker is on {node}: {status:?}"))
}

#[track_caller]
fn wait_until_off(cluster: &Cluster, name: &str, node: &str) {
    cluster.wait_until(name, &format!("has left {node}"), |now| {
        now.has_all_workers() && now.workers().iter().all(|worker| worker.node != node)
    });
}
