//! TLS, SASL and other properties.

use gale_tests::Topology;
use gale_tests::servers::{Kafka, PASSWORD, Record};
use serde_json::{Value, json};

use super::reading::caught_up;
use super::stop;
use crate::sandbox;
use crate::sinks::{local, waits_for};

fn copy(from: Value, to: Value) -> Topology {
    Topology::new("copy").spout("in", "kafka", from).bolt("out", "kafka", to).shuffle("in", "out")
}

pub fn tls_and_each_sasl_mechanism_work_and_a_refusal_is_shown(kafka: &Kafka) {
    let sandbox = sandbox();
    ["secret", "copies"].into_iter().for_each(|topic| kafka.create_topic(topic, 1, &[]));
    kafka.write("secret", [Record::new(0, "x")]);
    let topology = |mechanism: &str, password: &str| {
        let properties = json!({ "sasl.mechanism": mechanism, "sasl.username": "gale", "sasl.password": password });
        let options = json!({ "brokers": kafka.secure.to_string(), "ca": kafka.ca, "properties": properties });
        let topology = copy(options.clone(), options).option("in", "topic", "secret").option("in", "group", mechanism);
        topology.option("out", "topic", "copies").option("out", "fields", "value")
    };
    for mechanism in ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] {
        let running = local(&sandbox, &topology(mechanism, PASSWORD)).spawn();
        caught_up(kafka, &running, mechanism, &["secret"]);
        stop(running);
    }
    assert_eq!(kafka.values("copies"), [r#"{"value":"x"}"#; 3]);

    let refused = local(&sandbox, &topology("PLAIN", "wrong")).spawn();
    waits_for(&refused, "Invalid username or password");
    drop(refused);
    let untrusted = topology("PLAIN", PASSWORD).option("in", "ca", Value::Null).option("out", "ca", Value::Null);
    waits_for(&local(&sandbox, &untrusted).spawn(), "certificate verify failed");
}

#[test]
fn mistakes_in_the_options_are_refused_at_submit() {
    let sandbox = sandbox();
    let options = json!({ "brokers": "localhost:9092", "topic": "t" });
    for (id, option, value, cause) in [
        ("in", "pattern", json!("t.*"), "either `topic` or `pattern`"),
        ("in", "start", json!("newest"), "`committed`, `earliest`, `latest` or a time"),
        ("in", "topic", json!("a,b"), "cannot name a topic"),
        ("in", "properties", json!({ "enable.auto.commit": true }), "Gale commits offsets itself"),
        ("out", "properties", json!({ "lingr.ms": 5 }), "lingr.ms"),
        ("out", "key", json!("user"), "user"),
    ] {
        let topology = copy(options.clone(), options.clone()).option(id, option, value);
        let said = sandbox.gale("validate").arg(sandbox.write("wrong.json", topology.to_string())).fails();
        assert!(said.contains(cause), "{said}");
    }
}
