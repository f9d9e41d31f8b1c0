//! Nodes come, go, stop and suffer, and the cluster keeps what it was given.

mod backups;
mod disks;
mod joining;
mod roles;
mod stopping;

use std::fs;
use std::path::PathBuf;

use gale_tests::{Cluster, Topology, items, read_rows, wait_for};
use serde_json::Value;

/// `copy`: an exactly-once topology with three workers, which copies numbered lines for longer than any test runs.
struct Copy(PathBuf);

impl Copy {
    fn start(cluster: &Cluster) -> Self {
        let input = cluster.write("in.txt", (0..100_000).map(|number| format!("{number}\n")).collect::<String>());
        let topology = Topology::copy("copy", input, cluster.path("out")).option("lines", "rate", 100);
        let topology = topology.config("topology.state.checkpoint.interval.ms", 200);
        cluster.submit(topology.parallelism(&[("out", 2)]).workers(3));
        let copy = Self(cluster.path("out"));
        copy.check();
        copy
    }

    /// The committed lines, in order.
    fn numbers(&self) -> Vec<usize> {
        let rows = read_rows(&self.0);
        let mut numbers: Vec<_> = rows.iter().map(|row| row["line"].as_str().unwrap().parse().unwrap()).collect();
        numbers.sort_unstable();
        numbers
    }

    /// Waits until more than a checkpoint's worth of lines has been committed, and every line up to there just once.
    #[track_caller]
    fn check(&self) {
        let goal = self.numbers().last().map_or(1, |last| last + 50);
        let look = || {
            let numbers = self.numbers();
            assert!(numbers.windows(2).all(|pair| pair[0] != pair[1]), "lines were repeated: {numbers:?}");
            numbers.iter().filter(|number| **number < goal).count()
        };
        wait_for(&format!("the first {goal} lines are copied"), look, |copied| *copied == goal);
    }
}

fn members(cluster: &Cluster) -> Value {
    cluster.api().get("/api/v1/cluster/status").json()
}

/// A node's row in the cluster's status, or null.
fn row(status: &Value, name: &str) -> Value {
    items(&status["nodes"]).iter().find(|node| node["name"] == name).cloned().unwrap_or_default()
}

/// Waits until the cluster has exactly these voters and supervisors, all up.
#[track_caller]
fn wait_for_members(cluster: &Cluster, voters: &[&str], supervisors: &[&str]) -> Value {
    let condition = format!("{voters:?} vote and {supervisors:?} do not");
    wait_for(
        &condition,
        || members(cluster),
        |status| {
            let are = |names: &[&str], voter: bool| {
                names.iter().map(|name| row(status, name)).all(|node| node["voter"] == voter && node["state"] == "up")
            };
            are(voters, true)
                && are(supervisors, false)
                && items(&status["nodes"]).len() == voters.len() + supervisors.len()
        },
    )
}

fn data(cluster: &Cluster, name: &str) -> PathBuf {
    cluster.home(name).join("data")
}

/// Loses a machine with its disk.
fn wipe(cluster: &mut Cluster, name: &str) {
    cluster.kill_machine(name);
    fs::remove_dir_all(data(cluster, name)).unwrap();
}
