//! Kafka to a window to Kafka, and Kafka to PostgreSQL, while everything around them fails.

use std::collections::BTreeMap;

use gale_tests::servers::{Kafka, Postgres, Record};
use gale_tests::{Cluster, Status, Topology, wait_for};
use serde_json::{Value, json};

use super::{at, lags};
use crate::cluster;

const PARTITIONS: i32 = 4;
/// Records in each round of input. They are 10 ms apart in event time.
const ROUND: i64 = 2000;

struct Input {
    written: i64,
}

impl Input {
    /// One transaction, after one that is aborted. Each partition gets its part in one piece, as a backlog comes.
    fn add_round(&mut self, kafka: &Kafka) {
        let record = |id: i64| {
            Record::new(id as i32 % PARTITIONS, json!({ "id": id, "user": format!("u{}", id % 7), "at": id * 10 }))
        };
        kafka.begin("clicks", (0..8).map(record)).abort();
        kafka.begin("clicks", (self.written..self.written + ROUND).map(record)).commit();
        self.written += ROUND;
    }
}

fn waiting(status: &Status) -> &str {
    status.0["schedulerInfo"].as_str().unwrap_or_default()
}

/// Waits until the spout has begun the latest round.
fn wait_for_flight(cluster: &Cluster, input: &Input) -> Status {
    let has_begun = |status: &Status| status.count("in", "emitted") as i64 > input.written - ROUND;
    cluster.wait_until("job", "reads the round", |status| status.has_all_workers() && has_begun(status))
}

fn kill_in_flight(cluster: &Cluster, component: &str, input: &Input) {
    let worker = wait_for_flight(cluster, input).worker_of(component);
    cluster.kill_if_running(worker.pid);
    cluster.wait_until("job", "has a new worker", |status| {
        status.has_all_workers() && !status.workers().contains(&worker)
    });
}

#[test]
fn windows_and_rows_are_exact_through_crashes_outages_and_a_rebalance() {
    let (mut postgres, mut kafka, cluster) = (Postgres::start(), Kafka::start(), cluster(1));
    kafka.create_topic("clicks", PARTITIONS, &[]);
    kafka.create_topic("counts", 2, &[]);
    postgres.execute("CREATE TABLE clicks (id bigint, \"user\" text, at timestamptz)");
    let reads = json!({ "topic": "clicks", "format": "json", "fields": ["id", "user", "at"] });
    let window = json!({ "by": "user", "time": "at", "length": "1s", "aggregates": { "n": "count" } });
    let topology = Topology::new("job")
        .workers(2)
        .config("topology.state.checkpoint.interval.ms", 200)
        .config("topology.spout.rate", 1000)
        // The input pauses between rounds, and a round's partitions do not commit at the same instant.
        .config("topology.watermark.idle.secs", 600)
        .spout("in", "kafka", at(&kafka, reads))
        .bolt("window", "window", window)
        .bolt("out", "kafka", at(&kafka, json!({ "topic": "counts", "key": "user" })))
        .bolt("table", "postgres", json!({ "url": postgres.url(), "table": "clicks" }))
        // A transaction that no successor inherits holds readers back for this long.
        .option("out", "properties", json!({ "transaction.timeout.ms": 15_000 }))
        .fields("in", "window", &["user"])
        .shuffle("window", "out")
        .shuffle("in", "table")
        .parallelism(&[("in", 2), ("window", 2), ("out", 2), ("table", 2)]);
    cluster.submit(&topology);
    let mut input = Input { written: 0 };
    for component in ["in", "out"] {
        input.add_round(&kafka);
        kill_in_flight(&cluster, component, &input);
    }

    input.add_round(&kafka);
    wait_for_flight(&cluster, &input);
    kafka.kill();
    cluster.wait_until("job", "waits for Kafka", |status| waiting(status).contains(kafka.brokers()));
    cluster.kill_if_running(cluster.wait_until("job", "has workers", Status::has_all_workers).worker_of("out").pid);
    postgres.kill();
    kafka.restart();
    input.add_round(&kafka);
    cluster.wait_until("job", "waits for PostgreSQL", |status| waiting(status).contains("PostgreSQL at"));
    postgres.restart();

    cluster.gale("deactivate job").succeeds();
    input.add_round(&kafka);
    let has_lag = |lags: Vec<(String, i64)>| lags.len() == 5 && lags.iter().all(|(_, lag)| *lag > 0);
    cluster.wait_until("job", "shows its lag while it is inactive", |status| has_lag(lags(status)));
    cluster.gale("activate job").succeeds();
    input.add_round(&kafka);
    kill_in_flight(&cluster, "table", &input);

    // With no time to drain, other tasks inherit the partitions and any output that is still to be committed.
    input.add_round(&kafka);
    wait_for_flight(&cluster, &input);
    cluster.gale("kill job -w 0").succeeds();
    let resized = topology.parallelism(&[("in", 3), ("window", 3), ("out", 3), ("table", 1)]);
    cluster.gale("submit --resume").arg(cluster.write("resized.json", resized.to_string())).succeeds();
    input.add_round(&kafka);
    cluster.wait_until("job", "reads on", |status| status.has_all_workers() && status.count("in", "emitted") > 0);
    input.add_round(&kafka);
    cluster.gale("rebalance job --tasks in=2 --tasks window=2 --tasks out=1 --tasks table=2").succeeds();
    input.add_round(&kafka);

    wait_for(
        "the group has every offset",
        || kafka.committed("job.in", "clicks"),
        |offsets| *offsets == kafka.ends("clicks"),
    );
    let zeros: Vec<_> =
        ["", ".clicks.0", ".clicks.1", ".clicks.2", ".clicks.3"].map(|it| (format!("lag{it}"), 0)).into();
    let status = cluster.wait_until("job", "has no lag", |status| lags(status) == zeros && waiting(status).is_empty());
    assert_eq!((&status.0["guarantee"], status.count("window", "late")), (&json!("exactly-once"), 0));
    assert!(cluster.gale("status job").succeeds().contains("lag.clicks.3"));

    // Every window is due but the last.
    let mut expected = BTreeMap::<_, i64>::new();
    (0..input.written - 100)
        .for_each(|id| *expected.entry((format!("u{}", id % 7), id / 100 * 1000)).or_default() += 1);
    wait_for("the windows are written", || kafka.read("counts").len(), |written| *written >= expected.len());
    cluster.gale("kill job").succeeds();
    let parse = |value: &String| {
        let row: Value = serde_json::from_str(value).unwrap();
        ((row["user"].as_str().unwrap().to_owned(), row["window_start"].as_i64().unwrap()), row["n"].as_i64().unwrap())
    };
    let mut windows: Vec<_> = kafka.values("counts").iter().map(parse).collect();
    windows.sort();
    assert_eq!(windows, Vec::from_iter(expected));
    let rows = postgres.rows("SELECT count(*) AS rows, count(DISTINCT id) AS ids FROM clicks");
    assert_eq!(rows, json!([{ "rows": input.written, "ids": input.written }]));
}
