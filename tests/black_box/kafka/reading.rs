//! What the spout reads, where it starts, and what it commits.

use gale_tests::servers::{KafkaClient, Record};
use gale_tests::{Process, Sandbox, Topology, read_rows, wait_for};
use serde_json::{Value, json};

use super::{at, stop, to_files};
use crate::sandbox;
use crate::sinks::{local, with_errors};

/// Waits until a group has committed all of some topics.
#[track_caller]
pub fn caught_up(kafka: &KafkaClient, process: &Process, group: &str, topics: &[&str]) {
    for topic in topics {
        let look = || {
            assert!(process.is_running(), "{}", process.stderr());
            (kafka.committed(group, topic), kafka.ends(topic))
        };
        wait_for(&format!("{group} has no lag in {topic}"), look, |(committed, ends)| committed == ends);
    }
}

fn values(sandbox: &Sandbox, name: &str) -> String {
    let rows = read_rows(&sandbox.path(name));
    let mut values: Vec<_> = rows.iter().map(|row| row["value"].as_str().unwrap_or("null")).collect();
    values.sort_unstable();
    values.join(" ")
}

fn keyed(key: &str, value: Option<&str>) -> Record {
    Record { key: Some(key.into()), value: value.map(Into::into), ..Record::default() }
}

pub fn only_committed_records_are_read_with_their_metadata(kafka: &KafkaClient) {
    let sandbox = sandbox();
    kafka.create_topic("orders", 2, &[]);
    let headers = [("trace".to_owned(), Some("7".to_owned())), ("empty".to_owned(), None)].into();
    kafka.begin("orders", [Record::new(0, "aborted"), Record::new(1, "aborted")]).abort();
    kafka.begin("orders", [Record { headers, timestamp: 4_000_000, ..keyed("k", Some("é")) }]).commit();
    let open = kafka.begin("orders", [Record::new(1, "open")]);

    let metadata = ["topic", "partition", "offset", "key", "timestamp", "headers"];
    let topology = to_files(&sandbox, "all", at(kafka, json!({ "topic": "orders", "metadata": metadata })));
    let running = local(&sandbox, &topology.parallelism(&[("in", 3)])).spawn();
    wait_for("the markers are stepped over", || kafka.committed("all.in", "orders"), |offsets| *offsets == [4, 2]);
    open.abort();
    caught_up(kafka, &running, "all.in", &["orders"]);
    stop(running);
    let row = json!({
        "topic": "orders", "partition": 0, "offset": 2, "key": "k", "timestamp": 4_000_000,
        "headers": { "trace": "7", "empty": null }, "value": "é",
    });
    assert_eq!(read_rows(&sandbox.path("all")), [row]);
}

pub fn it_starts_where_it_is_told_and_notices_new_partitions(kafka: &KafkaClient) {
    let sandbox = sandbox();
    ["log-a", "catalog-a"].into_iter().for_each(|topic| kafka.create_topic(topic, 1, &[]));
    kafka.write("catalog-a", [Record::new(0, "unwanted")]);
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64;
    kafka.write("log-a", [Record { timestamp: now - 60_000, ..Record::new(0, "a") }, Record::new(0, "b")]);
    let start = |name: &str, group: &str, start: Value| {
        let options = at(kafka, json!({ "pattern": "log-.", "group": group, "start": start }));
        let running = local(&sandbox, &to_files(&sandbox, name, options).parallelism(&[("in", 2)])).spawn();
        caught_up(kafka, &running, group, &["log-a"]);
        running
    };
    stop(start("first", "g", Value::Null));
    stop(start("time", "t", (now - 30_000).to_string().into()));
    assert_eq!([values(&sandbox, "first"), values(&sandbox, "time")], ["a b", "b"]);

    kafka.write("log-a", [Record::new(0, "c")]);
    stop(start("committed", "g", "committed".into()));
    stop(start("earliest", "t", "earliest".into()));
    assert_eq!([values(&sandbox, "committed"), values(&sandbox, "earliest")], ["c", "a b c"]);

    // One task, so that its commit shows that every task has found the partitions that were there at the start.
    let options = at(kafka, json!({ "pattern": "log-.", "start": "latest" }));
    let running = local(&sandbox, &to_files(&sandbox, "latest", options)).spawn();
    caught_up(kafka, &running, "latest.in", &["log-a"]);
    kafka.grow_topic("log-a", 2);
    kafka.write("log-a", [Record::new(0, "d"), Record::new(1, "e")]);
    kafka.create_topic("log-b", 1, &[]);
    kafka.write("log-b", [Record::new(0, "f")]);
    caught_up(kafka, &running, "latest.in", &["log-a", "log-b"]);
    stop(running);
    assert_eq!(values(&sandbox, "latest"), "d e f");
}

pub fn lost_and_bad_records_stop_it_unless_it_may_skip(kafka: &KafkaClient) {
    let sandbox = sandbox();
    kafka.create_topic("events", 1, &[]);
    let event = |value: &str| Record::new(0, json!({ "value": value }));
    let options = at(kafka, json!({ "topic": "events", "group": "e", "format": "json", "fields": ["value"] }));
    let topology = |name| to_files(&sandbox, name, options.clone());
    let drain = |topology: Topology| {
        let running = local(&sandbox, &topology).spawn();
        caught_up(kafka, &running, "e", &["events"]);
        stop(running);
    };
    kafka.write("events", [event("a"), keyed("deleted", None), Record::new(0, "{oops"), event("b")]);
    let said = local(&sandbox, &topology("stops")).fails();
    assert!(said.contains("topic `events`, partition 0, offset 2: it is not"), "{said}");

    drain(with_errors(topology("diverts"), "in", &sandbox.path("bad")));
    assert_eq!(read_rows(&sandbox.path("bad"))[0]["tuple"], json!({ "record": "{oops" }));
    assert!(values(&sandbox, "diverts").ends_with('b'));

    kafka.write("events", [event("lost"), event("lost"), event("c"), Record::new(0, "oops")]);
    kafka.delete_records("events", 0, 6);
    let said = local(&sandbox, &topology("loses")).fails();
    assert!(said.contains("it needs offset 4 of partition 0 of `events`, which runs from 6 to 8"), "{said}");
    drain(topology("skips").option("in", "on_lost", "skip").option("in", "on_error", "skip"));
    assert_eq!([values(&sandbox, "loses"), values(&sandbox, "skips")], ["", "c"]);
}

pub fn the_group_gets_only_the_acked_prefix(kafka: &KafkaClient) {
    let sandbox = sandbox();
    let compacts = [("cleanup.policy", "compact"), ("segment.ms", "1"), ("min.cleanable.dirty.ratio", "0")];
    kafka.create_topic("table", 1, &compacts);
    for (key, value) in [("1", "a"), ("2", "old"), ("2", "old"), ("2", "b"), ("no time", "c"), ("3", "d")] {
        kafka.write("table", [keyed(key, Some(value))]);
    }
    wait_for("the topic is compacted", || kafka.read("table").len(), |records| *records == 4);

    // The window fails the one record whose key is no time, again and again.
    let topology = Topology::new("prefix")
        .config("topology.guarantee", "at-least-once")
        .spout("in", "kafka", at(kafka, json!({ "topic": "table" })))
        .bolt("window", "window", json!({ "time": "key", "length": "1s" }))
        .shuffle("in", "window");
    let running = local(&sandbox, &topology).spawn();
    let committed = wait_for("the gap is stepped over", || kafka.committed("prefix.in", "table"), |it| it[0] >= 4);
    assert_eq!(committed, [4]);
    drop(running);

    let rest = to_files(&sandbox, "rest", at(kafka, json!({ "topic": "table", "group": "prefix.in" })));
    let running = local(&sandbox, &rest.config("topology.guarantee", "at-least-once")).spawn();
    caught_up(kafka, &running, "prefix.in", &["table"]);
    stop(running);
    assert_eq!(values(&sandbox, "rest"), "c d");
}
