//! Replacing the cluster secret under a running topology.

use std::fs;

use gale_tests::{Cluster, Http, Topology, items, wait_for};
use serde_json::json;

use super::{OTHER_SECRET, set_secret};
use crate::{cluster, sandbox};

#[test]
fn the_secret_is_rotated_node_by_node_and_no_worker_restarts() {
    let sandbox = sandbox();
    let old = sandbox.secret().to_owned();
    let hand_out = |home: std::path::PathBuf, text: &str| fs::write(home.join("secret"), text).unwrap();
    ["n1", "n2", "n3"].iter().for_each(|node| hand_out(sandbox.home(node), &old));
    let file = sandbox.write("secret", &old);
    let mut cluster = Cluster::start_with(sandbox, 3, "--secret-file secret");
    let gale = |cluster: &Cluster, line: &str| cluster.gale(line).args(["--secret-file", "secret"]);
    let copy_to = |cluster: &Cluster, node: &str| {
        let text = fs::read_to_string(&file).unwrap();
        hand_out(cluster.home(node), &text);
        let holds = |keys: &serde_json::Value| {
            let row = items(&keys["nodes"]).iter().find(|row| row["name"] == node);
            row.is_some_and(|row| items(&row["fingerprints"]).len() == text.lines().count())
        };
        wait_for(&format!("{node} takes the file"), || cluster.api().get("/api/v1/cluster/keys").json(), holds);
    };

    set_secret(&cluster, "job", "field", "line");
    let job = Topology::endless("job").bolt("count", "count", json!({ "by": "word" }));
    cluster.submit(job.fields("split", "count", &["word"]).workers(3));
    let before = cluster.wait_for_flow("job", "count");
    let old_client = Http::new(cluster.node("n2").url()).with_token(&cluster.gale("token").succeeds());

    hand_out(cluster.home("n1"), OTHER_SECRET);
    wait_for(
        "n1 refuses a stray file",
        || cluster.node("n1").process().stderr(),
        |log| log.contains("shares no secret"),
    );

    assert!(gale(&cluster, "rotate-secret finish").fails().contains("no previous secret"));
    gale(&cluster, "rotate-secret begin").succeeds();
    cluster.use_token(&gale(&cluster, "token").succeeds());
    copy_to(&cluster, "n1");
    assert!(gale(&cluster, "rotate-secret finish").fails().contains("n2, n3"));
    ["n2", "n3"].iter().for_each(|node| copy_to(&cluster, node));
    old_client.get("/api/v1/topology/job").has_status(200);
    let sealed = || gale(&cluster, "rotate-secret status").json();
    wait_for("the topology's secret is sealed with both", sealed, |keys| items(&keys["sealedWith"]).len() == 2);
    gale(&cluster, "rotate-secret finish").succeeds();
    cluster.names().iter().for_each(|node| copy_to(&cluster, node));
    assert!(!fs::read_to_string(&file).unwrap().contains(&old));
    old_client.get("/api/v1/topology/job").is_refused(401);

    // Each checkpoint takes new connections, which only the new keys open.
    let number = |status: &gale_tests::Status| status.0["checkpoint"]["number"].as_u64().unwrap_or(0);
    let rotated = number(&cluster.wait_for_flow("job", "count"));
    let after = cluster.wait_until("job", "takes checkpoints", |now| number(now) > rotated + 1);
    assert_eq!((after.workers(), &after.0["attempt"]), (before.workers(), &before.0["attempt"]));

    // A new worker links to the old ones, and a new topology reads the secret that was set before.
    cluster.kill_worker(&after.worker_of("count"));
    cluster
        .wait_until("job", "goes on", |now| now.0["attempt"] != after.0["attempt"] && number(now) > number(&after) + 2);
    gale(&cluster, "kill job -w 0").succeeds();
    let again = Topology::endless("job").bolt("child", "shell", json!({ "command": ["sh", "-c", "echo ${#KEY} >&2"] }));
    let again = again.option("child", "env", json!({ "KEY": "${secret:field}" })).shuffle("lines", "child");
    cluster.api().post("/api/v1/topology?fresh=true", again.to_string()).has_status(201);
    cluster.wait_until("job", "has read its secret", |now| now.0["errors"].to_string().contains("words:\\n4"));
}

#[test]
fn a_restore_names_the_secrets_that_another_cluster_secret_sealed() {
    let (old, new) = (cluster(1), cluster(1));
    set_secret(&old, "job", "lost", "first value");
    set_secret(&old, "job", "renewed", "first value");
    old.gale("cluster backup old.backup").succeeds();
    set_secret(&new, "job", "renewed", "second value");

    let reply = new.gale("cluster restore").arg(old.path("old.backup")).json();

    assert_eq!(reply["unreadable"], json!(["job lost"]));
}
