//! The two jobs, which copy numbered records and count them by key, and the check of what they wrote.

use std::collections::BTreeMap;
use std::time::Duration;

use gale_tests::{Cluster, Status, Topology, items, read_rows, wait_for};
use serde_json::{Value, json};

/// Each is named after its guarantee.
pub const NAMES: [&str; 2] = ["exactly-once", "at-least-once"];
const RECORDS_A_SECOND: u64 = 200;
const KEYS: u64 = 100;
/// The input must outlast the faults, and the waits after the last.
const SPARE_SECONDS: u64 = 400;

fn topology(cluster: &Cluster, name: &str) -> Topology {
    let input = json!({ "path": cluster.path("records.jsonl"), "format": "jsonl", "fields": ["n", "key"] });
    Topology::new(name)
        .config("topology.guarantee", name)
        .spout("records", "file", input)
        .bolt("count", "count", json!({ "by": "key", "emit": "each" }))
        .bolt("counts", "file", json!({ "path": cluster.path(name).join("counts") }))
        .bolt("copies", "file", json!({ "path": cluster.path(name).join("copies") }))
        .fields("records", "count", &["key"])
        .shuffle("count", "counts")
        .shuffle("records", "copies")
        .parallelism(&[("records", 2), ("count", 3), ("copies", 2)])
        .workers(3)
}

/// Returns how many records the input has.
pub fn start(cluster: &Cluster, length: Duration) -> u64 {
    let records = (length.as_secs() + SPARE_SECONDS) * RECORDS_A_SECOND;
    let line = |n| format!("{}\n", json!({ "n": n, "key": n % KEYS }));
    cluster.write("records.jsonl", (0..records).map(line).collect::<String>());
    for name in NAMES {
        cluster.submit(topology(cluster, name).option("records", "rate", RECORDS_A_SECOND));
    }
    wait_until_well(cluster);
    records
}

/// Waits until every node votes, and both jobs have completed a checkpoint from start to end.
pub fn wait_until_well(cluster: &Cluster) {
    cluster.wait_until_settled();
    let all_vote = |view: &Value| items(&view["nodes"]).iter().map(|node| &node["voter"]).eq([&json!(true); 3]);
    wait_for("all three nodes vote", || cluster.api().get("/api/v1/cluster/status").json(), all_vote);
    let checkpoint = |status: &Status| status.0["checkpoint"]["number"].as_u64().unwrap_or(0);
    let is_running = |status: &Status| status.state() == "ACTIVE" && status.has_all_workers();
    let before = NAMES.map(|name| checkpoint(&cluster.wait_until(name, "runs", is_running)));
    for (name, before) in NAMES.into_iter().zip(before) {
        cluster.wait_until(name, "takes checkpoints", |status| is_running(status) && checkpoint(status) > before + 1);
    }
}

/// Has the jobs read the rest of their input at full speed, and compares their output with it.
pub fn finish_and_check(cluster: &Cluster, records: u64) {
    for name in NAMES {
        eprintln!("{name}: {} records read during the faults", cluster.status(name).count("records", "emitted"));
        let file = cluster.write(&format!("{name}.json"), topology(cluster, name).to_string());
        cluster.gale(&format!("update {name}")).arg(file).succeeds();
    }
    for name in NAMES {
        cluster.wait_for_state(name, "FINISHED");
        let tally = |folder, read: &dyn Fn(&Value) -> Option<u64>| {
            let mut times = BTreeMap::<u64, u64>::new();
            let rows = read_rows(&cluster.path(name).join(folder));
            rows.iter().for_each(|row| *times.entry(read(row).unwrap()).or_default() += 1);
            times
        };
        let copies = tally("copies", &|row| row["n"].as_u64());
        // The record that a key's count stands for, if none was counted twice.
        let counts = tally("counts", &|row| Some((row["count"].as_u64()? - 1) * KEYS + row["key"].as_u64()?));
        for (what, times) in [("copied", copies), ("counted", counts)] {
            let lost: Vec<_> = (0..records).filter(|n| !times.contains_key(n)).collect();
            let extra = times.values().sum::<u64>() + lost.len() as u64 - records;
            eprintln!("{name}: of {records} records, {} were not {what}, and {extra} were {what} again", lost.len());
            assert!(lost.is_empty(), "{name} lost records, from number {}", lost[0]);
            assert!(extra == 0 || name == "at-least-once", "{name} repeated records");
        }
    }
}
