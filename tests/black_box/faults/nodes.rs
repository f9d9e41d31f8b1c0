//! A node's process dies or stalls, or most of them do, and the workers carry on.

use std::fs;

use gale_tests::{Status, items, wait_for};

use super::*;
use crate::cluster;

#[test]
fn no_worker_restarts_when_the_leaders_process_dies_or_stalls() {
    // This worker has to learn of the other nodes, since they join after it has started.
    let mut cluster = cluster(1);
    cluster.submit(tally(&cluster, "early", 1));
    let early = cluster.wait_for_flow("early", "count").workers();
    cluster.join("n1", "");
    cluster.join("n1", "");
    cluster.submit(tally(&cluster, "tally", 3));
    let before = wait_for_progress(&cluster, "tally");

    let first = cluster.leader();
    cluster.kill_node(&first);
    cluster.leader();
    assert_undisturbed(&cluster, "tally", &before);
    assert_eq!(cluster.status("early").workers(), early);
    cluster.restart(&first);
    cluster.wait_until_settled();

    cluster.freeze_node(&cluster.leader());
    cluster.leader();
    assert_undisturbed(&cluster, "tally", &before);
    assert!(!read_rows(&cluster.path("tally")).is_empty());
}

fn resident_kibibytes(worker: &Worker) -> u64 {
    let status = fs::read_to_string(format!("/proc/{}/status", worker.pid)).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap();
    line.split_whitespace().next().unwrap().parse().unwrap()
}

#[test]
fn without_a_quorum_workers_go_on_in_level_memory_and_commit_nothing_until_it_is_back() {
    const WORD_BYTES: usize = 16 << 10;
    const WORDS_MEANWHILE: u64 = 4000;
    let mut cluster = cluster(3);
    cluster.submit(tally(&cluster, "exact", 3));
    let heavy = Topology::new("heavy")
        .spout("words", "generator", json!({ "words": ["x".repeat(WORD_BYTES)], "length": 1, "rate": 600 }))
        .bolt("count", "count", json!({ "by": ["line"], "emit": "final" }))
        .fields("words", "count", &["line"]);
    cluster.submit(heavy.workers(2).config("topology.guarantee", "at-least-once"));
    let [exact, heavy] = ["exact", "heavy"].map(|name| wait_for_progress(&cluster, name));

    cluster.kill_node("n2");
    cluster.kill_node("n3");
    wait_for("n1 has no leader", || cluster.api().get("/healthz").json(), |health| health["ready"] == false);
    let count = || cluster.api().get("/api/v1/topology/heavy/state/count").json()["entries"][0]["value"].as_u64();
    let count_past = |least| wait_for("tuples flow", count, |now| *now > Some(least)).unwrap();
    let memory = || heavy.workers().iter().map(resident_kibibytes).sum::<u64>();
    let early = count_past(count_past(0) + WORDS_MEANWHILE / 4);
    let (memory_before, committed) = (memory(), read_rows(&cluster.path("exact")).len());

    count_past(early + WORDS_MEANWHILE);
    let (grown, passed) = (memory().saturating_sub(memory_before) << 10, WORDS_MEANWHILE * WORD_BYTES as u64);
    assert!(grown < passed / 2, "the workers grew by {grown} bytes while {passed} passed through");
    assert_eq!(read_rows(&cluster.path("exact")).len(), committed);

    cluster.restart("n2");
    cluster.leader();
    assert_undisturbed(&cluster, "exact", &exact);
    let after: Status = wait_for_progress(&cluster, "heavy");
    assert_eq!((after.count("words", "failed"), after.count("words", "timedOut")), (0, 0));
    assert!(items(&after.0["workers"]).iter().all(|worker| worker["restarts"] == 0), "{after:?}");
    assert_exact(&cluster, "exact");
}
