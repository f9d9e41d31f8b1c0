//! Where topologies are placed, why they wait, and what their workers may use.

mod limits;
mod moves;
mod pending;
mod rules;

use gale_tests::{Cluster, Status};

/// Waits until a topology is PENDING for a reason that has these words.
#[track_caller]
fn wait_for_reason(cluster: &Cluster, name: &str, words: &str) {
    let pending = cluster.wait_until(name, &format!("is PENDING because of {words}"), |now| {
        now.state() == "PENDING" && now.0["schedulerInfo"].as_str().is_some_and(|reason| reason.contains(words))
    });
    assert_eq!(pending.workers(), []);
}

/// The node of each worker that runs, sorted.
fn nodes(status: &Status) -> Vec<String> {
    status.workers().into_iter().map(|worker| worker.node).collect()
}
