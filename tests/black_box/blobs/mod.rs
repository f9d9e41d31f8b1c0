//! Submitted files and checkpoints on the nodes' disks: copies, damage, size, and clearing up.

mod copies;
mod logs;
mod uploads;

use std::fs;
use std::path::PathBuf;

use gale_tests::{Cluster, Sandbox, Topology, files_under, wait_for};
use serde_json::json;

/// `lines`, `split` and `count`, which never ends. `gale submit job.json` sends `book.txt` with it.
fn write_job(sandbox: &Sandbox, text: &str) {
    sandbox.write("book.txt", text);
    let job = Topology::new("job")
        .spout("lines", "file", json!({ "path": "book.txt" }))
        .bolt("split", "split", json!({}))
        .bolt("count", "count", json!({ "by": "word" }))
        .spout("calls", "drpc", json!({ "function": "stay" }))
        .bolt("answer", "drpc", json!({}));
    let job = job.shuffle("lines", "split").fields("split", "count", &["word"]).shuffle("calls", "answer");
    sandbox.write("job.json", job.to_string());
}

/// The files in one of a node's folders.
fn files(cluster: &Cluster, node: &str, folder: &str) -> Vec<PathBuf> {
    files_under(&cluster.home(node).join("data").join(folder))
}

/// The content of each of a node's blobs, and none for a marker.
fn blobs(cluster: &Cluster, node: &str) -> Vec<Vec<u8>> {
    files(cluster, node, "blobs").iter().map(|path| fs::read(path).unwrap_or_default()).collect()
}

/// Waits until a node holds nothing of any topology.
#[track_caller]
fn wait_until_clear(cluster: &Cluster, node: &str) {
    let look = || ["blobs", "topologies", "scratch"].map(|folder| files(cluster, node, folder)).concat();
    wait_for(&format!("{node} holds nothing"), look, Vec::is_empty);
}
