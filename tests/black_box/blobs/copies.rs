//! What was acknowledged outlives any disk that the cluster can lose.

use std::fs;
use std::path::Path;

use gale_tests::{Cluster, Topology, count_words, items, prose, wait_for};
use serde_json::json;

use super::{blobs, files, wait_until_clear, write_job};
use crate::cluster;

const LINES: usize = 300;

#[track_caller]
fn wait_for_counts(cluster: &Cluster) {
    let (word, count) = count_words(&prose(LINES), 1).into_iter().max_by_key(|(_, count)| *count).unwrap();
    let look = || cluster.api().get(&format!("/api/v1/topology/job/state/count?key={word}")).json();
    wait_for("the whole text is counted", look, |reply| reply["entries"][0]["value"] == count);
}

/// Waits until the nodes have the same blobs, and nothing else in that folder.
#[track_caller]
fn wait_until_alike(cluster: &Cluster, nodes: &[String]) {
    let look = || {
        let first = blobs(cluster, &nodes[0]);
        first.iter().all(|blob| !blob.is_empty()) && nodes.iter().all(|node| blobs(cluster, node) == first)
    };
    wait_for("the nodes have the same blobs", look, |alike| *alike);
}

fn is_archive(path: &impl AsRef<Path>) -> bool {
    fs::read(path).is_ok_and(|bytes| bytes.starts_with(b"\x1f\x8b"))
}

fn lose_disk(cluster: &mut Cluster, node: &str) {
    cluster.kill_machine(node);
    fs::remove_dir_all(cluster.home(node).join("data")).unwrap();
}

#[test]
fn each_disk_in_turn_is_lost_right_after_a_submit_or_a_checkpoint() {
    let mut cluster = cluster(3);
    write_job(&cluster, &prose(LINES));
    cluster.gale("submit job.json").env("GALE_URL", cluster.node("n1").url()).succeeds();

    for node in cluster.names() {
        let saved = cluster.status("job").0["checkpoint"]["number"].as_u64();
        lose_disk(&mut cluster, &node);
        wait_for_counts(&cluster);
        cluster
            .wait_until("job", "has a checkpoint", |now| now.0["checkpoint"]["number"].as_u64() >= saved.or(Some(1)));
        cluster.restart(&node);
        cluster.wait_until_settled();
        wait_until_alike(&cluster, &cluster.names());
    }

    // No disk is left of those that took the submit.
    cluster.kill_worker(&cluster.wait_until("job", "runs", |now| now.has_all_workers()).worker_of("count"));
    wait_for_counts(&cluster);
}

#[test]
fn a_node_has_every_blob_before_it_votes_and_before_another_leaves() {
    let mut cluster = cluster(1);
    write_job(&cluster, &prose(LINES));
    cluster.gale("submit job.json").succeeds();
    wait_for_counts(&cluster);
    let archive = |cluster: &Cluster, node: &str| files(cluster, node, "blobs").into_iter().find(is_archive);

    for voters in 2..=5 {
        let newcomer = cluster.join("n1", "");
        let look = || cluster.api().get("/api/v1/cluster/status").json();
        wait_for("it votes", look, |now| {
            items(&now["nodes"]).iter().filter(|it| it["voter"] == true).count() == voters
        });
        assert!(archive(&cluster, &newcomer).is_some(), "{newcomer} votes without a copy");
    }
    ["n1", "n2"].iter().for_each(|node| lose_disk(&mut cluster, node));
    wait_for_counts(&cluster);

    for node in ["n4", "n5"] {
        fs::remove_file(archive(&cluster, node).unwrap()).unwrap();
    }
    cluster.gale("cluster drain n3").succeeds();
    assert!(archive(&cluster, "n4").is_some() && archive(&cluster, "n5").is_some());
}

#[test]
fn damaged_blobs_and_unpacked_files_are_mended_or_named_and_a_kill_clears_every_node() {
    let mut cluster = cluster(3);
    write_job(&cluster, &prose(LINES));
    (1..=3).for_each(|number| drop(cluster.write(&format!("resources/extra-{number}"), "as it was sent")));
    cluster.gale("submit job.json").succeeds();
    wait_for_counts(&cluster);
    let worker = cluster.wait_until("job", "has a checkpoint", |now| !now.0["checkpoint"].is_null()).worker_of("count");
    let node = worker.node.clone();
    wait_until_alike(&cluster, &cluster.names());
    let archives: Vec<_> =
        cluster.names().iter().flat_map(|node| files(&cluster, node, "blobs")).filter(is_archive).collect();
    let own = archives.iter().find(|path| path.starts_with(cluster.home(&node))).unwrap();
    let unpacked =
        files(&cluster, &node, "topologies").into_iter().filter(|path| path.to_string_lossy().contains("/extra-"));
    let (unpacked, sound) = (unpacked.collect::<Vec<_>>(), fs::read(own).unwrap());
    assert_eq!(unpacked.len(), 3);

    let truncate: fn(&mut Vec<u8>) = |bytes| bytes.truncate(5);
    for (harm, extra) in [truncate, |bytes| bytes.fill(0), |bytes| bytes[12] ^= 1].into_iter().zip(&unpacked) {
        for path in [own, extra] {
            let mut bytes = fs::read(path).unwrap();
            harm(&mut bytes);
            fs::write(path, bytes).unwrap();
        }
        wait_for("the blob is mended unasked", || fs::read(own).unwrap() == sound, |mended| *mended);
    }
    cluster.kill_worker(&worker);
    let look = || unpacked.iter().flat_map(fs::read).collect::<Vec<_>>();
    wait_for("the next worker's files are mended", look, |contents| *contents == [b"as it was sent"; 3]);
    wait_for_counts(&cluster);

    // All are off while it happens, or one would mend another.
    cluster.names().iter().for_each(|node| cluster.kill_machine(node));
    archives.iter().chain(&unpacked).for_each(|path| fs::write(path, "rot").unwrap());
    cluster.names().iter().for_each(|node| cluster.restart(node));
    let name = own.file_name().unwrap().to_str().unwrap();
    cluster.wait_until("job", "names the file and the remedy", |now| {
        [name, "put a good one there"].iter().all(|text| now.0.to_string().contains(text))
    });
    fs::write(&archives[0], &sound).unwrap();
    wait_for_counts(&cluster);

    let away = cluster.wait_until("job", "runs", |now| now.has_all_workers()).worker_of("count").node;
    cluster.kill_machine(&away);
    cluster.leader();
    cluster.gale("kill job -w 0").succeeds();
    // The state that a kill keeps goes when the name starts afresh, here with nothing to keep.
    let fresh = Topology::new("job").spout("calls", "drpc", json!({ "function": "stay" })).to_string();
    cluster.api().post("/api/v1/topology?fresh=true&inactive=true", fresh).has_status(201);
    cluster.gale("kill job -w 0").succeeds();
    assert!(!files(&cluster, &away, "blobs").is_empty() && !files(&cluster, &away, "topologies").is_empty());
    cluster.restart(&away);
    cluster.names().iter().for_each(|node| wait_until_clear(&cluster, node));
}
