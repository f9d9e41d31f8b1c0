//! A worker hangs as a whole or in one bolt, or keeps crashing on one node.

use gale_tests::{Signal, items};

use super::*;
use crate::cluster;
use crate::rust::with_fixture;

#[track_caller]
fn wait_for_last_exit(cluster: &Cluster, name: &str, phrase: &str) {
    let says = |worker: &serde_json::Value| worker["lastExit"].as_str().is_some_and(|exit| exit.contains(phrase));
    cluster.wait_until(name, &format!("lost a worker to `{phrase}`"), |now| items(&now.0["workers"]).iter().any(says));
}

#[test]
fn a_worker_that_hangs_is_replaced_and_one_that_keeps_crashing_is_moved() {
    let cluster = cluster(3);
    with_fixture(&cluster, "submit", "deadlock").arg(cluster.path("has-hung")).succeeds();
    cluster.submit(tally(&cluster, "tally", 2));
    let hung = wait_for_progress(&cluster, "tally").worker_of("out");
    cluster.signal(hung.pid, Signal::STOP);

    // It takes no checkpoints while it is inactive, so every crash is one more in a row.
    cluster.gale("submit --inactive").arg(cluster.write("idle.json", Topology::endless("idle").to_string())).succeeds();
    let mut victim = cluster.wait_until("idle", "has a worker", Status::has_all_workers).worker_of("split");
    let (bad_node, mut crashes) = (victim.node.clone(), 0);
    while victim.node == bad_node {
        assert!(crashes < 6, "it is still started on {bad_node}");
        cluster.kill_worker(&victim);
        crashes += 1;
        let is_new = |now: &Status| now.has_all_workers() && !now.workers().contains(&victim);
        victim = cluster.wait_until("idle", "has a new worker", is_new).worker_of("split");
    }
    assert!(crashes >= 3, "it was moved after {crashes} crashes");
    assert!(wait_until_avoided(&cluster, "idle", &bad_node).contains("keeps failing there"));

    wait_for_last_exit(&cluster, "tally", "sent no report");
    wait_for_exit(&cluster, &hung);
    assert_exact(&cluster, "tally");

    // A finished topology lists no workers, so the cause is looked for in the leader's log.
    cluster.wait_for_state("deadlock", "FINISHED");
    assert!(node_logs(&cluster).contains("lost worker 0: `stuck` (task 2) has not returned from a call"));
}
