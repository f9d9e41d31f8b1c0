//! Workers, nodes and whole clusters die, and no result is lost.

use std::collections::BTreeSet;
use std::path::Path;

use gale_tests::{Cluster, Counts, Topology, assert_counts, count_words, items, prose, read_rows, wait_for};

use crate::cluster;

/// With [`LINES`], eight seconds of input: enough to see it flowing and to strike before it ends.
const LINES_A_SECOND: usize = 2500;
const LINES: usize = 20_000;

fn numbered_lines() -> impl Iterator<Item = String> {
    (0..LINES).map(|number| format!("line {number}"))
}

/// Submits `copy`, which writes into the folder `copied`.
fn start_copy(cluster: &Cluster) {
    let input = cluster.write("lines.txt", numbered_lines().collect::<Vec<_>>().join("\n"));
    let topology = Topology::copy("copy", input, cluster.path("copied")).option("lines", "rate", LINES_A_SECOND);
    cluster.submit(topology.parallelism(&[("out", 2)]).workers(3));
}

/// Submits `words`, which writes into the folder `counts`, and returns the right answer.
fn start_word_count(cluster: &Cluster) -> Counts {
    let text = prose(LINES);
    let topology = Topology::word_count("words", cluster.write("book.txt", &text), cluster.path("counts"));
    let topology = topology.parallelism(&[("lines", 2), ("split", 3), ("count", 3)]);
    cluster.submit(topology.option("lines", "rate", LINES_A_SECOND).workers(3));
    count_words(&text, 1)
}

#[track_caller]
fn assert_every_line_arrived(folder: &Path) {
    let copied: BTreeSet<_> =
        read_rows(folder).iter().filter_map(|row| row["line"].as_str()).map(str::to_owned).collect();
    let expected: BTreeSet<_> = numbered_lines().collect();
    let wrong: Vec<_> = copied.symmetric_difference(&expected).collect();
    assert!(wrong.is_empty(), "{} lines are lost or made up, such as {:?}", wrong.len(), wrong[0]);
}

fn copy_survives_killing_the_worker_of(component: &str) {
    let cluster = cluster(3);
    start_copy(&cluster);
    let victim = cluster.wait_for_flow("copy", "out").worker_of(component);

    cluster.kill_worker(&victim);

    cluster.wait_until("copy", "has a new worker", |now| now.has_all_workers() && !now.workers().contains(&victim));
    cluster.wait_for_state("copy", "FINISHED");
    assert_every_line_arrived(&cluster.path("copied"));
}

#[test]
fn every_line_arrives_when_a_sink_worker_is_killed() {
    copy_survives_killing_the_worker_of("out");
}

#[test]
fn every_line_arrives_when_the_spout_worker_is_killed() {
    copy_survives_killing_the_worker_of("lines");
}

#[test]
fn every_line_arrives_when_a_machine_dies() {
    let mut cluster = cluster(3);
    start_copy(&cluster);
    let lost = cluster.wait_for_flow("copy", "out").worker_of("out").node;

    cluster.kill_machine(&lost);

    cluster.wait_for_state("copy", "FINISHED");
    assert_every_line_arrived(&cluster.path("copied"));
}

#[test]
fn final_counts_are_exact_when_a_worker_is_killed() {
    let cluster = cluster(3);
    let expected = start_word_count(&cluster);

    cluster.kill_worker(&cluster.wait_for_flow("words", "count").worker_of("count"));

    let finished = cluster.wait_for_state("words", "FINISHED");
    assert!(finished.0["attempt"].as_u64() > Some(1), "it should have started again: {finished:?}");
    assert_counts(&cluster.path("counts"), &expected);
}

#[test]
fn final_counts_are_exact_when_the_leaders_machine_dies() {
    let mut cluster = cluster(3);
    let expected = start_word_count(&cluster);
    cluster.wait_for_flow("words", "count");

    cluster.kill_machine(&cluster.leader());

    cluster.wait_for_state("words", "FINISHED");
    assert_counts(&cluster.path("counts"), &expected);
}

#[test]
fn a_new_leader_accepts_a_submit_and_no_worker_restarts() {
    let mut cluster = cluster(3);
    cluster.submit(Topology::endless("before").parallelism(&[("split", 2)]).workers(3));
    let workers = cluster.wait_for_flow("before", "split").workers();
    let old_leader = cluster.leader();

    cluster.kill_node(&old_leader);
    assert_ne!(cluster.leader(), old_leader);
    cluster.submit(Topology::endless("after"));
    cluster.wait_for_flow("after", "split");
    assert_eq!(cluster.wait_for_flow("before", "split").workers(), workers);

    cluster.restart(&old_leader);
    cluster.wait_until_settled();
    cluster.node(&old_leader).api().get("/api/v1/topology/after").has_status(200);
    assert_eq!(cluster.wait_for_flow("before", "split").workers(), workers);
}

#[test]
fn every_topology_is_still_there_after_all_three_machines_restart() {
    let mut cluster = cluster(3);
    cluster.submit(Topology::word_count("done", cluster.write("short.txt", "a b a"), cluster.path("done")));
    cluster.wait_for_state("done", "FINISHED");
    cluster.submit(Topology::endless("running").workers(2));
    cluster.submit(Topology::endless("paused"));
    cluster.gale("deactivate paused").succeeds();
    let expected = start_word_count(&cluster);
    cluster.wait_for_flow("words", "count");
    let ids = |cluster: &Cluster| {
        let list = cluster.api().get("/api/v1/topology/summary").has_status(200).json();
        items(&list["topologies"]).iter().map(|row| row["id"].to_string()).collect::<BTreeSet<_>>()
    };
    let before = ids(&cluster);

    cluster.names().iter().for_each(|name| cluster.kill_machine(name));
    cluster.names().iter().rev().for_each(|name| cluster.restart(name));
    cluster.wait_until_settled();

    assert_eq!((before.len(), ids(&cluster)), (4, before));
    assert_eq!(cluster.wait_for_state("done", "FINISHED").count("count", "executed"), 3);
    cluster.wait_for_state("paused", "INACTIVE");
    cluster.wait_for_flow("running", "split");
    cluster.wait_for_state("words", "FINISHED");
    assert_counts(&cluster.path("counts"), &expected);
}

#[test]
fn a_minority_refuses_a_submit_and_heals_when_a_node_returns() {
    let mut cluster = cluster(3);
    cluster.kill_machine("n2");
    cluster.kill_machine("n3");
    let look = || cluster.api().get("/healthz");
    wait_for("n1 knows that it has no leader", look, |reply| reply.json()["ready"] == false);
    cluster.api().submit(Topology::endless("job")).is_refused(503);

    cluster.restart("n3");
    cluster.wait_until_settled();
    cluster.submit(Topology::endless("job"));
    cluster.wait_for_flow("job", "split");
}
