//! What the bolt writes, and what it does when it cannot.

use gale_tests::read_rows;
use gale_tests::servers::{KafkaClient, Record};
use serde_json::{Value, json};

use super::{at, from_rows};
use crate::sandbox;
use crate::sinks::{crash_around_a_commit, local, with_errors};

pub fn records_have_keys_headers_topics_and_javas_partitions(kafka: &KafkaClient) {
    let sandbox = sandbox();
    // Where the Java client's `BuiltInPartitioner` puts these keys among seven partitions.
    let keys = [(json!("ann"), 0), (json!("di"), 2), (json!(42), 3), (json!("é"), 4), (json!("bob"), 5)];
    for guarantee in ["exactly-once", "at-least-once", "at-most-once"] {
        let other = format!("{guarantee}.other");
        [guarantee, &other].into_iter().for_each(|topic| kafka.create_topic(topic, 7, &[]));
        let mut rows: Vec<_> = keys.iter().map(|(key, _)| json!({ "to": null, "user": key, "text": "hi" })).collect();
        rows.push(json!({ "to": other, "user": "ann", "text": null }));
        let options = json!({
            "topic": guarantee, "topic_field": "to", "key": "user", "headers": { "said": "text" },
            "format": "text", "fields": "text", "properties": { "compression.type": "zstd", "linger.ms": 1 },
        });
        let topology = from_rows(&sandbox, "writes", &rows, at(kafka, options)).parallelism(&[("out", 2)]);
        local(&sandbox, &topology.config("topology.guarantee", guarantee)).succeeds();

        let record = |(key, partition): &(Value, i32), text: Option<&str>| Record {
            partition: *partition,
            key: Some(key.to_string().replace('"', "")),
            value: text.map(Into::into),
            headers: [("said".into(), text.map(Into::into))].into(),
            timestamp: 0,
        };
        assert_eq!((kafka.values(guarantee).len(), kafka.values(&other).len()), (keys.len(), 0));
        let mut written = kafka.read(guarantee);
        written.sort();
        assert_eq!(written, keys.iter().map(|key| record(key, Some("hi"))).collect::<Vec<_>>());
        assert_eq!(kafka.read(&other), [record(&keys[0], None)]);
    }
}

pub fn refused_records_are_named_skipped_or_sent_on_errors(kafka: &KafkaClient) {
    let sandbox = sandbox();
    let rows = [(None, "1"), (Some("nowhere"), "x"), (None, &"long".repeat(300_000)), (Some("a/b"), "x"), (None, "2")]
        .map(|(to, text)| json!({ "to": to, "text": text }));
    let topology = |topic: &str, policy: &str, rows: &[Value]| {
        kafka.create_topic(topic, 1, &[("cleanup.policy", policy)]);
        let options = json!({ "topic": topic, "topic_field": "to", "format": "text", "fields": "text" });
        let topology = from_rows(&sandbox, topic, rows, at(kafka, options));
        topology.option("out", "properties", json!({ "topic.metadata.propagation.max.ms": 1000 }))
    };
    let said = local(&sandbox, &topology("stops", "delete", &rows[..2])).fails();
    assert!(said.contains("Kafka refused a record for the topic `nowhere`"), "{said}");
    let said = local(&sandbox, &topology("keyed", "compact", &rows[..1]).option("out", "on_error", "skip")).fails();
    assert!(said.contains("each record needs a key"), "{said}");

    local(&sandbox, &topology("skips", "delete", &rows).option("out", "on_error", "skip")).succeeds();
    let diverts = with_errors(topology("diverts", "delete", &rows), "out", &sandbox.path("bad"));
    local(&sandbox, &diverts.config("topology.guarantee", "at-least-once")).succeeds();
    assert_eq!([kafka.values("skips"), kafka.values("diverts")], [["1", "2"]; 2]);
    let causes: Vec<_> = read_rows(&sandbox.path("bad")).iter().map(|row| row["error"].to_string()).collect();
    for cause in ["topic `nowhere`", "message.max.bytes", "cannot name a topic"] {
        assert!(causes.len() == 3 && causes.iter().any(|said| said.contains(cause)), "{causes:?}");
    }
}

pub fn a_restored_checkpoint_is_written_once(kafka: &KafkaClient) {
    let sandbox = sandbox();
    kafka.create_topic("once", 3, &[]);
    let rows: Vec<_> = (10..99).map(|number| json!({ "n": number })).collect();
    crash_around_a_commit(&sandbox, kafka.brokers(), |brokers| {
        from_rows(&sandbox, "once", &rows, json!({ "brokers": brokers, "topic": "once", "key": "n" }))
    });
    assert_eq!(kafka.values("once"), rows.iter().map(Value::to_string).collect::<Vec<_>>());
}
