//! Parallelism follows a load that rises fivefold and falls again.

use std::time::{Duration, Instant};

use gale_tests::{Cluster, items};

use super::{last_version, size};
use crate::cluster;
use crate::rust::with_fixture;

/// More than autoscaling needs for its next step: the span of its first reading, and its window.
const QUIET: Duration = Duration::from_secs(7);

/// Sets the rate, waits until the bolt has kept a size that `fits`, and returns the steps that it took.
fn follow(cluster: &Cluster, rate: f64, fits: impl Fn(u64) -> bool) -> usize {
    let asked = cluster.gale(&format!("update plodding -c topology.spout.rate={rate}")).json()["version"].as_u64();
    let mut last = (serde_json::Value::Null, Instant::now());
    let settled = cluster.wait_until("plodding", &format!("has settled at {rate} tuples a second"), |now| {
        if last_version(now) != last.0 {
            last = (last_version(now), Instant::now());
        }
        now.state() == "ACTIVE" && fits(size(now, "plodder").0) && last.1.elapsed() >= QUIET
    });
    let steps: Vec<_> = items(&settled.0["versions"]).iter().filter(|it| it["version"].as_u64() > asked).collect();
    assert!(steps.iter().all(|step| step["kind"] == "autoscale" && step["status"] != "FAILED"), "{steps:?}");
    steps.len()
}

#[test]
fn parallelism_follows_the_load_and_settles_within_three_steps_each_way() {
    let cluster = cluster(1);
    // Long sleeps are stretched least by a busy machine.
    let submit = "submit -c topology.autoscale.window.secs=3 -c millis=100 -c topology.spout.rate=4.6";
    with_fixture(&cluster, submit, "plodding").arg("16").succeeds();
    cluster.wait_for_flow("plodding", "plodder");

    assert!((1..=3).contains(&follow(&cluster, 23.0, |executors| (3..=9).contains(&executors))));
    assert!((1..=3).contains(&follow(&cluster, 4.6, |executors| executors == 1)));
}
