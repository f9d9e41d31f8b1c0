//! The `kafka` spout and bolt, on a real broker. A broker is slow to start, so each test has many checks.

mod access;
mod exact;
mod reading;
mod writing;

use std::thread;

use gale_tests::servers::{Kafka, KafkaClient};
use gale_tests::{Process, Sandbox, Status, Topology, items};
use serde_json::{Value, json};

#[test]
fn the_spout_and_the_bolt_do_what_their_options_say() {
    let kafka = Kafka::start();
    let checks: [fn(&KafkaClient); 7] = [
        reading::only_committed_records_are_read_with_their_metadata,
        reading::it_starts_where_it_is_told_and_notices_new_partitions,
        reading::lost_and_bad_records_stop_it_unless_it_may_skip,
        reading::the_group_gets_only_the_acked_prefix,
        writing::records_have_keys_headers_topics_and_javas_partitions,
        writing::refused_records_are_named_skipped_or_sent_on_errors,
        writing::a_restored_checkpoint_is_written_once,
    ];
    // They mostly wait.
    thread::scope(|scope| {
        let client: &KafkaClient = &kafka;
        checks.into_iter().for_each(|check| drop(scope.spawn(move || check(client))));
        access::tls_and_each_sasl_mechanism_work_and_a_refusal_is_shown(&kafka);
    });
}

/// These options, and the broker's address.
fn at(kafka: &KafkaClient, mut options: Value) -> Value {
    options["brokers"] = kafka.brokers().into();
    options
}

/// `in` reads Kafka, and `out` writes the folder of the topology's name.
fn to_files(sandbox: &Sandbox, name: &str, options: Value) -> Topology {
    let topology = Topology::new(name).config("topology.state.checkpoint.interval.ms", 200);
    topology
        .spout("in", "kafka", options)
        .bolt("out", "file", json!({ "path": sandbox.path(name) }))
        .shuffle("in", "out")
}

/// `in` reads these objects from a file, and `out` writes Kafka.
fn from_rows(sandbox: &Sandbox, name: &str, rows: &[Value], options: Value) -> Topology {
    crate::sinks::from_rows(sandbox, name, rows).bolt("out", "kafka", options).shuffle("in", "out")
}

/// Drains a local topology.
#[track_caller]
fn stop(process: Process) {
    process.interrupt();
    process.succeeds();
}

/// The gauges of the spout `in` whose names start with `lag`, sorted by name.
fn lags(status: &Status) -> Vec<(String, i64)> {
    let metrics = items(&status.0["spouts"][0]["metrics"]).iter();
    let gauges = metrics.filter_map(|it| Some((it["name"].as_str()?.to_owned(), it["value"].as_f64()? as i64)));
    gauges.filter(|(name, _)| name.starts_with("lag")).collect()
}
