//! The quorum is lost, and comes back by itself or from a backup.

use std::fs;

use gale_tests::{Cluster, Status, Topology, assert_counts, count_words, prose, wait_for};
use serde_json::json;

use super::{Copy, members, wait_for_members, wipe};
use crate::cluster;

/// Waits until the one node that is up knows that the others are not.
fn wait_for_outage(cluster: &Cluster, reason: &str) {
    let is_known = |status: &serde_json::Value| status["staleReason"].as_str().is_some_and(|it| it.contains(reason));
    wait_for("the survivor misses the others", || members(cluster), is_known);
}

#[test]
fn without_a_quorum_changes_are_refused_and_reads_say_that_they_are_stale() {
    let mut cluster = cluster(3);
    let copy = Copy::start(&cluster);
    assert_eq!(cluster.status("copy").0["stale"], false);
    cluster.kill_node("n1");
    cluster.kill_node("n2");
    let reason = "n3 gets no answer from n1, n2";
    wait_for_outage(&cluster, reason);

    let api = cluster.api();
    for path in ["topology/copy/deactivate", "topology", "cluster/node/n1/remove", "cluster/backup"] {
        let reply = api.post(&format!("/api/v1/{path}"), "");
        assert!(reply.headers.contains_key("retry-after"), "{reply:?}");
        let message = reply.is_refused(503);
        assert!(message.contains("no quorum") && message.contains(reason), "{message}");
    }
    assert!(cluster.gale("deactivate copy").fails().contains("no quorum"));
    let summaries = ["cluster", "nimbus", "supervisor", "topology"].map(|of| format!("{of}/summary"));
    for path in summaries.iter().map(String::as_str).chain(["topology/copy", "topology/copy/component/out"]) {
        assert_eq!(api.get(&format!("/api/v1/{path}")).has_status(200).json()["stale"], true, "{path}");
    }
    for page in ["/", "/topology/copy"] {
        assert!(api.get(page).has_status(200).text.contains(&format!("id=\"stale\">{reason}")), "{page}");
    }
    for command in ["list", "status copy", "cluster status"] {
        let process = cluster.gale(command).spawn();
        wait_for("it ends", || process.is_running(), |runs| !runs);
        assert!(process.stderr().contains(&format!("this is stale: {reason}")), "{command}: {}", process.stderr());
        process.succeeds();
    }

    cluster.restart("n2");
    copy.check();
    cluster.wait_until("copy", "is fresh and active", |now| now.0["stale"] == false && now.state() == "ACTIVE");
}

#[test]
fn a_survivors_backup_is_the_way_back_from_a_lost_majority() {
    let mut cluster = cluster(3);
    let copy = Copy::start(&cluster);
    let old = cluster.status("copy");
    // Output after the survivor's last checkpoint would be repeated, so there is to be none.
    cluster.gale("deactivate copy").succeeds();
    let is_all_out = |now: &Status| now.count("lines", "emitted") == copy.numbers().len() as u64;
    cluster.wait_until("copy", "has paused", |now| now.0["rates"]["emitted"] == 0.0 && is_all_out(now));
    cluster.node("n3").api().post("/api/v1/topology/copy/savepoint", "").has_status(200);
    wipe(&mut cluster, "n1");
    wipe(&mut cluster, "n2");
    wait_for_outage(&cluster, "no answer from n1, n2");

    assert!(cluster.gale("cluster backup last.backup").fails().contains("--stale"));
    let taken = cluster.gale("cluster backup last.backup --stale").json();
    assert_eq!(
        [&taken["stale"], &taken["topologies"], &taken["leftOut"]],
        [&json!(true), &json!(["copy"]), &json!([])]
    );
    cluster.kill_node("n3");
    cluster.freeze_machine("n3");
    cluster.restart("n1");
    cluster.restart("n2");
    wait_for_members(&cluster, &["n1", "n2"], &[]);
    cluster.gale("cluster restore last.backup").succeeds();
    cluster.gale("activate copy").succeeds();
    copy.check();
    assert_ne!(cluster.status("copy").0["id"], old.0["id"]);

    // The old worker finds the new nodes at the old addresses, and the old member finds strangers.
    assert!(!cluster.processes_on("n3").is_empty());
    cluster.thaw_machine("n3");
    wait_for("the old worker exits", || cluster.processes_on("n3"), Vec::is_empty);
    cluster.restart("n3");
    assert!(cluster.ending("n3").fails().contains("another cluster"));
    wipe(&mut cluster, "n3");
    cluster.restart("n3");
    wait_for_members(&cluster, &["n1", "n2", "n3"], &[]);
    copy.check();
}

#[test]
fn a_backup_carries_files_state_and_statuses_and_a_damaged_one_changes_nothing() {
    let (mut cluster, text) = (cluster(1), prose(3000));
    cluster.write("book.txt", &text);
    for name in ["words", "killed"] {
        let topology = Topology::word_count(name, "book.txt", cluster.path(name)).option("lines", "rate", 500);
        cluster.write("job.json", topology.config("topology.state.checkpoint.interval.ms", 100).to_string());
        cluster.gale("submit job.json").succeeds();
        cluster
            .wait_until(name, "has state", |now| now.0["checkpoint"].is_object() && now.count("count", "executed") > 0);
        cluster.gale(&format!("{} {name}", if name == "killed" { "kill" } else { "deactivate" })).succeeds();
    }
    let taken = cluster.gale("cluster backup all.backup").json();
    assert_eq!(
        [&taken["stale"], &taken["topologies"], &taken["kept"]],
        [&json!(false), &json!(["words"]), &json!(["killed"])]
    );
    assert!(cluster.gale("cluster backup book.txt").fails().contains("is not a backup"));
    assert!(cluster.gale("cluster restore all.backup").fails().contains("this cluster has topologies"));

    fs::remove_file(cluster.path("book.txt")).unwrap();
    wipe(&mut cluster, "n1");
    cluster.restart("n1");
    cluster.wait_until_settled();
    let good = fs::read(cluster.path("all.backup")).unwrap();
    assert!(cluster.gale("cluster backup all.backup").fails().contains("would be empty"));
    assert_eq!(fs::read(cluster.path("all.backup")).unwrap(), good);
    let mut flipped = good.clone();
    *flipped.last_mut().unwrap() ^= 1;
    for bad in [flipped, good[..good.len() / 2].to_vec()] {
        cluster.write("bad.backup", &bad);
        assert!(cluster.gale("cluster restore bad.backup").fails().contains("damaged"));
        assert!(cluster.api().post("/api/v1/cluster/restore", bad).is_refused(400).contains("damaged"));
    }

    assert_eq!(
        cluster.gale("cluster restore all.backup").json(),
        json!({ "topologies": ["words"], "kept": ["killed"] })
    );
    let restored = cluster.wait_for_state("words", "INACTIVE");
    assert!(restored.0["checkpoint"]["bytes"].as_u64() > Some(0), "{restored:?}");
    cluster.gale("activate words").succeeds();
    cluster.wait_for_state("words", "FINISHED");
    assert_counts(&cluster.path("words"), &count_words(&text, 1));
}
