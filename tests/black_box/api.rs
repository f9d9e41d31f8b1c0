//! The HTTP API, as a script with a token uses it.

use std::fs;

use gale_tests::{Topology, items, wait_for};
use serde_json::json;

use crate::{cluster, example};

const VALID: &str = "\
name: job
spouts:
  - { id: lines, type: generator }
bolts:
  - { id: split, type: split, options: { field: line, as: word } }
  - { id: count, type: count, parallelism: 2, options: { by: [word] } }
streams:
  - { from: lines, to: split, grouping: { type: SHUFFLE } }
  - { from: split, to: count, grouping: { type: FIELDS, args: [word] } }
";

#[test]
fn a_bad_submission_gets_its_cause_and_disturbs_nothing() {
    let cluster = cluster(3);
    cluster.submit(Topology::endless("steady"));
    let workers = cluster.wait_for_flow("steady", "split").workers();
    let api = cluster.node(&cluster.follower()).api();

    let mistakes: [(&str, &str, &[&str]); 10] = [
        ("type: generator", "type: generater", &["line 3", "generater", "generator"]),
        ("parallelism: 2", "paralelism: 2", &["line 6", "parallelism"]),
        ("parallelism: 2", "parallelism: 0", &["line 6", "parallelism"]),
        ("parallelism: 2", "parallelism: 1000000", &["line 6", "parallelism"]),
        ("field: line", "feild: line", &["line 5", "feild", "field"]),
        ("from: lines", "from: line", &["line 8", "lines"]),
        ("args: [word]", "args: [wrod]", &["line 9", "wrod", "word"]),
        ("type: FIELDS, args: [word]", "type: SHUFFLE", &["count", "word"]),
        ("id: count", "id: split", &["line 6", "split"]),
        ("name: job", "name: ../job", &["line 1", "name"]),
    ];
    for (right, wrong, clues) in mistakes {
        let message = api.submit(VALID.replace(right, wrong)).is_refused(400);
        assert!(clues.iter().all(|clue| message.contains(clue)), "`{wrong}` should mention {clues:?}: {message}");
    }
    for body in [&b""[..], b"name: [", b"just words", b"\xff\xfe\x00\x01"] {
        api.post("/api/v1/topology", body).is_refused(400);
    }
    assert!(api.submit(Topology::endless("steady")).is_refused(409).contains("steady"));

    assert_eq!(items(&api.get("/api/v1/topology/summary").json()["topologies"]).len(), 1);
    assert_eq!(cluster.wait_for_flow("steady", "split").workers(), workers);
    api.submit(format!("\u{feff}{}", VALID.replace('\n', "\r\n"))).has_status(201);
}

#[test]
fn what_does_not_exist_gets_404() {
    let cluster = cluster(1);
    cluster.submit(Topology::endless("job"));
    assert!(cluster.api().get("/api/v1/topology/nothing").is_refused(404).contains("nothing"));
    cluster.api().get("/api/v1/topology/job/component/nothing").is_refused(404);
    cluster.api().post("/api/v1/topology/nothing/kill/0", "").is_refused(404);
    cluster.api().get("/api/v1/nothing").is_refused(404);
}

#[test]
fn any_node_answers_storms_routes() {
    let cluster = cluster(3);
    let reply = cluster.api().submit(Topology::endless("job").workers(2)).has_status(201).json();
    assert_eq!(reply["name"], "job");
    let id = reply["id"].as_str().unwrap();
    cluster.wait_for_flow(id, "split");

    for name in cluster.names() {
        let get = |route: &str| cluster.node(&name).api().get(&format!("/api/v1/{route}")).has_status(200).json();
        let summary = get("cluster/summary");
        let figures = ["supervisors", "topologies", "slotsUsed", "executorsTotal"].map(|field| &summary[field]);
        assert_eq!(figures, [3, 1, 2, 2], "{summary}");
        let nimbuses = get("nimbus/summary");
        let mut roles: Vec<_> = items(&nimbuses["nimbuses"]).iter().filter_map(|row| row["status"].as_str()).collect();
        roles.sort_unstable();
        assert_eq!(roles, ["Leader", "Not a Leader", "Not a Leader"]);
        assert_eq!(get("topology/summary")["topologies"][0]["id"], id);
        let topology = get(&format!("topology/{id}"));
        assert_eq!((&topology["status"], &topology["msgTimeout"]), (&json!("ACTIVE"), &json!(30)));
        assert!(topology["bolts"][0]["capacity"].is_string(), "Storm sends it as text: {topology}");
        assert_eq!(get(&format!("topology/{id}/component/lines"))["componentType"], "spout");
    }

    for (node, operation) in cluster.names().iter().zip(["deactivate", "activate", "kill/0"]) {
        let reply = cluster.node(node).api().post(&format!("/api/v1/topology/{id}/{operation}"), "");
        assert_eq!(reply.has_status(200).json()["status"], "success");
    }
    wait_for("the topology is gone", || cluster.api().get("/api/v1/topology/job"), |reply| reply.status == 404);
}

#[test]
fn the_example_needs_no_other_file() {
    let cluster = cluster(3);
    // As `curl --data-binary` labels it.
    let api = cluster.api().clone().with_header("Content-Type", "application/x-www-form-urlencoded");
    api.post("/api/v1/topology", fs::read(example("wordcount.yaml")).unwrap()).has_status(201);
    cluster.wait_for_flow("wordcount", "count");
}

#[cfg(feature = "full")]
#[test]
fn curl_submits_the_example() {
    let cluster = cluster(3);
    cluster.write("wordcount.yaml", fs::read(example("wordcount.yaml")).unwrap());
    crate::curl(&cluster).args(["--data-binary", "@wordcount.yaml"]).succeeds();
    cluster.wait_for_flow("wordcount", "count");
}
