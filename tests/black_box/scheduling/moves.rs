//! Running work gives way or moves only when that has been asked for, and stays exact when it does.

use gale_tests::{Cluster, Topology, count_words, items, prose, wait_for};
use serde_json::json;

use super::{nodes, wait_for_reason};
use crate::sandbox;

/// A word count that never ends, since a second spout keeps repeating one word that the text lacks.
fn words(cluster: &Cluster, text: &str) -> Topology {
    Topology::word_count("words", cluster.write("book.txt", text), cluster.path("counts"))
        .spout("drip", "generator", json!({ "words": ["<drip>"], "length": 1, "rate": 1 }))
        .shuffle("drip", "split")
        .option("lines", "rate", 500)
        .config("topology.state.checkpoint.interval.ms", 100)
}

/// Waits until the twenty highest counts are all just right.
#[track_caller]
fn assert_exact(cluster: &Cluster, text: &str) {
    let mut expected: Vec<u64> = count_words(text, 1).into_values().collect();
    expected.sort_unstable_by(|a, b| b.cmp(a));
    let look = || -> Vec<u64> {
        let top = cluster.api().get("/api/v1/topology/words/state/count?top=21").json();
        let entries = items(&top["entries"]).iter().filter(|entry| entry["key"][0] != "<drip>");
        entries.filter_map(|entry| entry["value"].as_u64()).take(20).collect()
    };
    wait_for("the counts are exact", look, |counts| *counts == expected[..20]);
}

#[test]
fn an_important_topology_evicts_only_if_asked_and_its_victim_comes_back_exact() {
    let cluster = Cluster::start_with(sandbox(), 1, "-c supervisor.cpu.capacity=100");
    let text = prose(2000);
    cluster.submit(words(&cluster, &text).set("count", "cpuLoad", 70));
    let running =
        cluster.wait_until("words", "has a checkpoint", |now| now.0["checkpoint"]["number"].as_u64() > Some(1));

    let important = |name| Topology::endless(name).set("split", "cpuLoad", 70).config("topology.priority", 1);
    cluster.submit(important("patient"));
    wait_for_reason(&cluster, "patient", "CPU excludes 1 of 1 node (70 CPU needed, at best 40 CPU short)");
    cluster.gale("kill patient").succeeds();
    assert_eq!(cluster.status("words").workers(), running.workers());

    let urgent = important("urgent").config("topology.scheduler.evict", true);
    let plan = cluster.api().post("/api/v1/plan", urgent.to_string()).json();
    assert_eq!((&plan["fits"], &plan["evicts"]), (&json!(true), &json!(["words"])));
    cluster.submit(urgent);
    cluster.wait_for_flow("urgent", "split");
    wait_for_reason(&cluster, "words", "it was evicted to make room for urgent");

    cluster.gale("kill urgent").succeeds();
    assert_exact(&cluster, &text);
}

#[test]
fn a_node_that_returns_gets_workers_only_from_a_topology_that_asks() {
    let mut cluster = Cluster::start(sandbox(), 1);
    let other = cluster.join("n1", "--role supervisor");
    let text = prose(4000);
    cluster.submit(words(&cluster, &text).workers(2).config("topology.scheduler.even.out", true));
    cluster.submit(Topology::endless("still").workers(2));
    let wait_on = |cluster: &Cluster, name, wanted: [&str; 2]| {
        cluster.wait_until(name, &format!("runs on {wanted:?}"), |now| nodes(now) == wanted)
    };
    let before = wait_on(&cluster, "still", ["n1", "n2"]);
    wait_on(&cluster, "words", ["n1", "n2"]);
    assert!(before.0["rebalanceAdvice"].is_null(), "{before:?}");

    cluster.kill_machine(&other);
    let crowded = wait_on(&cluster, "still", ["n1", "n1"]);
    wait_on(&cluster, "words", ["n1", "n1"]);
    assert!(crowded.workers().contains(&before.workers()[0]), "the worker on n1 was moved: {crowded:?}");

    cluster.restart(&other);
    wait_on(&cluster, "words", ["n1", "n2"]);
    assert_exact(&cluster, &text);
    assert_eq!(cluster.status("still").workers(), crowded.workers());
    let advice = "A rebalance would help: `gale rebalance still` would move 1 worker to n2";
    wait_for("status gives advice", || cluster.gale("status still").succeeds(), |text| text.contains(advice));
}
