//! What each command changes, what it refuses, and what it leaves alone.

use gale_tests::{Cluster, Status, Topology, assert_counts, count_words, items, prose};
use serde_json::{Value, json};

use super::{last_version, size};
use crate::cluster;
use crate::rust::with_fixture;

const WORDS: &str = "/api/v1/topology/words";

fn history(cluster: &Cluster, name: &str) -> Vec<String> {
    let history = cluster.gale(&format!("history {name}")).json();
    let line = |version: &Value| format!("{} {}", version["kind"], version["status"]).replace('"', "");
    items(&history["versions"]).iter().map(line).collect()
}

#[test]
fn changes_are_planned_refused_by_name_recorded_and_taken_back() {
    let cluster = cluster(1);
    let (text, counts) = (prose(20_000), cluster.path("counts"));
    cluster.write("book.txt", &text);
    let calm =
        |topology: Topology| topology.config("topology.spout.rate", 60).config("topology.update.trial.secs", 0.5);
    let words = calm(Topology::word_count("words", "book.txt", &counts))
        .bolt("lengths", "count", json!({ "by": ["line"] }))
        .shuffle("lines", "lengths");
    cluster.write("words.json", words.to_string());
    cluster.write("plain.json", calm(Topology::word_count("words", "book.txt", &counts)).to_string());
    cluster.write("other.json", Topology::endless("other").to_string());
    cluster.write("huge.json", words.clone().set("count", "cpuLoad", 1e6).to_string());
    cluster.gale("submit words.json").succeeds();
    cluster.wait_for_flow("words", "count");
    let before = cluster.wait_until("words", "has a checkpoint", |now| now.0["checkpoint"].is_object());

    for (line, cause) in [
        ("rebalance words -e cuont=2", "did you mean `count`"),
        ("rebalance words -e count=0", "at least one"),
        ("rebalance words -e count=3 --tasks count=2", "3 executors"),
        ("rebalance words -e lengths=2", "not grouped by its key"),
        ("rebalance words -n 0", "topology.workers"),
        (r#"rebalance words -r {"count":{"cpu.pcore.percent":1000000}}"#, "no room"),
        ("update words huge.json", "no room"),
        ("update words other.json", "keeps the name"),
        ("update words plain.json", "--drop-state lengths"),
        ("update words plain.json --drop-state lenghts", "did you mean `lengths`"),
        ("update words -c topology.workers=2", "gale rebalance words"),
        ("update words -c topology.guarantee=at-most-once", "gale update NAME FILE"),
        ("rollback words", "no earlier version"),
    ] {
        let complaint = cluster.gale(line).fails();
        assert!(complaint.contains(cause), "`{line}` said: {complaint}");
    }
    cluster.api().post(&format!("{WORDS}/rebalance/0"), r#"{"rebalanceOptions": {"workers": 2}}"#).is_refused(400);
    cluster.api().post("/api/v1/topology/absent/rebalance/0", "").is_refused(404);
    assert_eq!(items(&cluster.gale("rebalance words -n 3 -e count=4 --plan").json()["workers"]).len(), 3);
    assert_eq!((cluster.status("words").workers(), history(&cluster, "words").len()), (before.workers(), 1));

    let storms = r#"{"rebalanceOptions": {"numWorkers": 2, "executors": {"count": 3}}, "callback": "ignored"}"#;
    for _ in 0..2 {
        let reply = cluster.api().post(&format!("{WORDS}/rebalance/30?request=once"), storms).has_status(200).json();
        let (operation, id) = (&reply["topologyOperation"], &reply["topologyId"]);
        assert_eq!(
            json!([operation, id, reply["status"], reply["version"]]),
            json!(["rebalance", before.0["id"], "success", 2])
        );
    }
    cluster.gale("rebalance words -e count=2").succeeds();
    assert_eq!(size(&cluster.status("words"), "count"), (2, 3));
    cluster.gale("deactivate words").succeeds();
    cluster.gale("update words plain.json --drop-state lengths").succeeds();
    assert_eq!((cluster.status("words").state(), size(&cluster.status("words"), "lengths")), ("INACTIVE", (0, 0)));
    cluster.gale("activate words").succeeds();
    cluster.gale("restart words").succeeds();
    cluster.gale("rollback words").succeeds();
    let returned = cluster.wait_for_flow("words", "lengths");
    assert_eq!((size(&returned, "count"), returned.workers().len()), ((2, 3), 2));
    let kinds = ["submit", "rebalance", "rebalance", "update", "restart"].map(|kind| format!("{kind} REPLACED"));
    assert_eq!(history(&cluster, "words"), [&kinds[..], &["rollback CURRENT".to_owned()]].concat());

    cluster.api().post(&format!("{WORDS}/configuration"), "topology.spout.rate: null").has_status(200);
    let end = cluster.wait_for_state("words", "FINISHED");
    assert_counts(&counts, &count_words(&text, 1));
    assert_eq!(
        (end.count("lines", "emitted"), end.count("count", "executed"), &end.0["attempt"]),
        (20_000, 200_000, &json!(1))
    );
    assert!(cluster.gale("restart words").fails().contains("has ended"));
}

#[test]
fn a_failed_topology_is_mended_by_an_update() {
    let cluster = cluster(1);
    let text = "{\"line\": \"a b\"}\nnot JSON\n";
    let words = Topology::word_count("words", cluster.write("book", text), cluster.path("counts"));
    cluster.submit(words.clone().option("lines", "format", "jsonl").option("lines", "fields", ["line"]));
    cluster.wait_for_state("words", "FAILED");
    cluster.write("mended.json", words.to_string());
    cluster.gale("update words mended.json --drop-state lines,count").succeeds();
    cluster.wait_for_state("words", "FINISHED");
    assert_counts(&cluster.path("counts"), &count_words(text, 1));
}

#[test]
fn settings_change_with_no_restart_and_a_pause_lets_tuples_finish() {
    let cluster = cluster(1);
    with_fixture(&cluster, "submit -c topology.update.trial.secs=60", "plodding").arg("1").succeeds();
    let before = cluster.wait_for_flow("plodding", "plodder");
    let shows = |millis: f64| {
        let is_shown = |now: &Status| now.0["bolts"][0]["metrics"][0]["value"] == millis;
        cluster.wait_until("plodding", &format!("takes {millis} ms"), is_shown)
    };

    cluster.write("conf.yaml", "millis: 3\ntopology.spout.rate: 100000\ntopology.max.spout.pending: 7");
    cluster.gale("update plodding --conf conf.yaml").succeeds();
    assert_eq!(shows(3.0).0["configuration"]["millis"], 3);
    cluster.wait_until("plodding", "has as many open trees as it may", |now| now.count("numbers", "pending") == 7);

    let complaint = cluster.gale("update plodding -c millis=soon").fails();
    assert!(complaint.contains("`plodder` failed in update") && complaint.contains("`millis`"), "{complaint}");
    assert_eq!(cluster.status("plodding").0["configuration"]["millis"], 3);
    cluster.gale("update plodding -c millis=4").succeeds();
    shows(4.0);
    cluster.gale("rollback plodding").succeeds();
    let after = shows(3.0);
    assert_eq!(
        (after.workers(), &after.0["attempt"], &last_version(&after)["version"]),
        (before.workers(), &json!(1), &json!(5))
    );

    cluster.gale("deactivate plodding").succeeds();
    let paused = cluster.wait_until("plodding", "has nothing pending", |now| {
        now.count("numbers", "pending") == 0 && now.count("numbers", "acked") == now.count("numbers", "emitted")
    });
    assert_eq!((paused.state(), paused.count("numbers", "failed")), ("INACTIVE", 0));
    cluster.gale("activate plodding").succeeds();
    cluster.wait_for_flow("plodding", "plodder");
    // It would outlast the test's patience if it waited for longer than its tuples take.
    cluster.gale("kill plodding -w 3600").succeeds();
}
