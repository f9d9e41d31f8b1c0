//! Children that behave: every part of the protocol.

use gale_tests::{Cluster, Topology, items, wait_for};
use serde_json::{Value, json};

use super::{local, printing, python, run, sandbox, through, worker_logs};

#[test]
fn finite_input_is_fully_processed_whether_tracked_or_not() {
    let sandbox = sandbox();
    for guarantee in ["at-least-once", "at-most-once"] {
        for (child, lines) in [("echo", 20_000), ("answer_later", 20), ("batch_on_ticks", 500)] {
            let mut topology = through(&sandbox, python(&format!("bolts.py {child}")), lines);
            if child == "batch_on_ticks" {
                topology = topology.set("child", "config", json!({ "topology.tick.tuple.freq.secs": 0.1 }));
            }
            let ended = run(local(&sandbox, &topology.config("topology.guarantee", guarantee)));
            assert!(ended.numbers().into_iter().eq(0..lines), "{child}, {guarantee}: {} rows", ended.rows.len());
        }
    }
}

#[test]
fn a_child_is_told_its_context_and_sees_none_of_gales_variables() {
    let sandbox = sandbox();
    let topology = through(&sandbox, python("bolts.py describe"), 1)
        .config("topology.environment", json!({ "COLOUR": "grün" }))
        .set("child", "config", json!({ "own.key": [1, 2] }));
    let told = &run(local(&sandbox, &topology)).rows[0]["line"];

    let context = json!({
        "taskid": 1,
        "componentid": "child",
        "task->component": { "1": "child", "2": "lines", "3": "out" },
        "streams": ["default"],
        "stream->outputfields": { "default": ["line"] },
        "stream->target->grouping": { "default": { "out": { "type": "SHUFFLE" } } },
        "source->stream->grouping": { "lines": { "default": { "type": "SHUFFLE" } } },
        "source->stream->fields": {
            "lines": { "default": ["line"], "errors": ["tuple", "stream", "error", "attempts", "position"] },
        },
    });
    assert_eq!(told["context"], context);
    assert_eq!((&told["conf"]["topology.name"], &told["conf"]["own.key"]), (&json!("shell"), &json!([1, 2])));
    assert_eq!(told["frame"], json!({ "id": "1", "comp": "lines", "stream": "default", "task": 2, "tuple": ["0"] }));
    assert_eq!(told["folder"], json!(sandbox.path("resources").canonicalize().unwrap()));
    assert_eq!(told["environment"]["COLOUR"], "grün");
    assert!(!told["environment"].as_object().unwrap().keys().any(|name| name.starts_with("GALE_")));
}

#[test]
fn values_and_message_ids_keep_their_types() {
    let sandbox = sandbox();
    let values = json!([u64::MAX, i64::MIN, 1.0, 0.1, true, "", "é\nend\n😀", [1, [null]], { "a": { "b": 2.5 } }]);
    let spout = json!({ "command": ["python3", "spouts.py", "values", values.to_string()], "fields": ["line"] });
    let topology = printing(Topology::new("types").spout("lines", "shell", spout), python("bolts.py echo"));
    let ended = run(local(&sandbox, &topology));
    assert_eq!(ended.rows.iter().map(|row| row["line"].clone()).collect::<Value>(), values);
    ended.assert_logged(&["activate \"\"", "ack 18446744073709551615", "ack 1.0", "ack [1, [null]]", "ack true"]);
}

#[test]
fn a_spout_replays_what_fails_even_after_its_end() {
    let sandbox = sandbox();
    let topology = Topology::new("replay").spout("lines", "shell", python(r#"spouts.py values ["6","7"]"#));
    let ended = run(local(&sandbox, &printing(topology, python("bolts.py break_down raise once"))));
    assert_eq!(ended.numbers(), [6, 7]);
    ended.assert_logged(&["fail \"7\"", "ack \"7\""]);
}

#[test]
fn a_spout_whose_commands_are_written_ahead_gets_every_ack() {
    let sandbox = sandbox();
    let topology = Topology::new("quick")
        .spout("lines", "shell", python("spouts.py numbers 10000"))
        .bolt("out", "print", json!({}))
        .shuffle("lines", "out");
    let ended = run(local(&sandbox, &topology));
    assert!(ended.numbers().into_iter().eq(0..10_000), "{} rows", ended.rows.len());
    ended.assert_logged(&["all are acked"]);
}

#[test]
fn task_ids_name_the_receiver_and_direct_emits_reach_it() {
    let sandbox = sandbox();
    let topology = Topology::new("routes")
        .spout("lines", "file", json!({ "path": sandbox.write("input.txt", "a\nb\nc\nd\ne\n".repeat(200)) }))
        .bolt("route", "shell", python("bolts.py route"))
        .option("route", "fields", json!(["line", "told"]))
        .option("route", "streams", json!({ "named": ["line", "told"] }))
        .bolt("sign", "shell", python("bolts.py sign"))
        .option("sign", "fields", json!(["line", "told", "task"]))
        .parallelism(&[("sign", 3)])
        .bolt("out", "print", json!({}))
        .shuffle("lines", "route")
        .fields("route", "sign", &["line"])
        .stream("route", "sign", json!({ "type": "DIRECT", "streamId": "named" }))
        .shuffle("sign", "out");
    let rows = run(local(&sandbox, &topology)).rows;
    let (grouped, direct): (Vec<_>, Vec<_>) = rows.iter().partition(|row| row["told"].is_null());
    assert_eq!((grouped.len(), direct.len()), (1000, 1000));
    for row in direct {
        assert_eq!(row["told"], row["task"]);
        assert_eq!(grouped.iter().find(|other| other["line"] == row["line"]).unwrap()["task"], row["task"]);
    }
}

#[test]
fn stray_prints_go_to_the_log() {
    let sandbox = sandbox();
    let ended = run(local(&sandbox, &through(&sandbox, python("bolts.py chatter"), 3)));
    assert_eq!(ended.numbers(), [0, 1, 2]);
    ended.assert_logged(&["a plain print", "like JSON", "no newline", "on standard error", "a reported error"]);
    assert!(ended.log.lines().any(|line| line.contains("WARN") && line.contains("a warning")), "{}", ended.log);
    assert!(!ended.log.contains("a detail") && !ended.log.contains("failed in"), "{}", ended.log);
}

#[test]
fn errors_and_metrics_show_in_the_status() {
    let cluster = Cluster::start(sandbox(), 1);
    cluster.write("topology.json", through(&cluster, python("bolts.py chatter"), 3).to_string());
    cluster.gale("submit topology.json").succeeds();
    let status = cluster.wait_for_state("shell", "FINISHED");
    let child = items(&status.0["bolts"]).iter().find(|bolt| bolt["boltId"] == "child").unwrap();
    assert!(child["lastError"].as_str().unwrap().contains("a reported error"), "{child}");
    let metric =
        |name: &str| items(&child["metrics"]).iter().find(|metric| metric["name"] == name).map(|m| &m["value"]);
    assert_eq!((metric("seen"), metric("queue.load")), (Some(&json!(6)), Some(&json!(0.5))), "{child}");
}

#[test]
fn a_spout_is_deactivated_and_activated() {
    let cluster = Cluster::start(sandbox(), 1);
    let topology = Topology::new("modes").spout("lines", "shell", python("spouts.py endless"));
    cluster.write(
        "topology.json",
        printing(topology, python("bolts.py echo")).config("topology.spout.rate", 50).to_string(),
    );
    for (command, told, times) in [
        ("submit topology.json", "told to activate", 1),
        ("deactivate modes", "told to deactivate", 1),
        ("activate modes", "told to activate", 2),
    ] {
        cluster.gale(command).succeeds();
        wait_for(told, || worker_logs(&cluster).matches(told).count(), |count| *count == times);
    }
    cluster.wait_for_flow("modes", "lines");
}
