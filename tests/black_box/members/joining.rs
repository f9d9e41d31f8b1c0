//! Nodes start, join and rejoin.

use gale_tests::{Http, Port, Topology, items, wait_for};

use super::{members, row, wait_for_members, wipe};
use crate::cluster;

#[test]
fn a_cluster_of_one_grows_to_three_and_takes_its_wiped_founder_back() {
    let mut cluster = cluster(1);
    cluster.submit(Topology::endless("job"));
    let workers = cluster.wait_for_flow("job", "split").workers();

    let second = cluster.join("n1", "");
    cluster.join(&second, "");
    let look = || cluster.api().get("/api/v1/nimbus/summary").json();
    wait_for("all three vote", look, |summary| items(&summary["nimbuses"]).len() == 3);
    assert_eq!(cluster.wait_for_flow("job", "split").workers(), workers);

    let old_id = row(&members(&cluster), "n1")["id"].clone();
    wipe(&mut cluster, "n1");
    cluster.wait_until("job", "has moved", |now| now.has_all_workers() && now.worker_of("split").node != "n1");
    cluster.wait_for_flow("job", "split");

    // Its command line names no other node.
    cluster.restart("n1");
    assert_ne!(row(&wait_for_members(&cluster, &["n1", "n2", "n3"], &[]), "n1")["id"], old_id);
    cluster.wait_for_flow("job", "split");
}

#[test]
fn a_node_of_another_cluster_is_refused() {
    let cluster = cluster(1);
    let (http, peer) = (Port::reserve(), Port::reserve());
    let stranger = |flags: &str| cluster.gale(&format!("node --http {http} --peer {peer} --data-dir other {flags}"));
    let alone = stranger("").spawn();
    let health = || Http::new(format!("http://{http}")).get("/healthz").json();
    wait_for("it is a cluster of its own", health, |health| health["ready"] == true);
    alone.interrupt();
    alone.succeeds();

    let message = stranger(&format!("--join {}", cluster.node("n1").peer)).fails();

    assert!(message.contains("another cluster") && message.contains("empty --data-dir"), "{message}");
    wait_for_members(&cluster, &["n1"], &[]);
}

#[test]
fn a_supervisor_runs_workers_and_answers_but_never_votes() {
    let mut cluster = cluster(1);
    let supervisor = cluster.join("n1", "--role supervisor");
    let api = cluster.node(&supervisor).api();

    api.submit(Topology::endless("job").workers(2)).has_status(201);
    assert!(cluster.wait_for_flow("job", "split").workers().iter().any(|worker| worker.node == supervisor));
    assert_eq!(items(&api.get("/api/v1/nimbus/summary").json()["nimbuses"]).len(), 1);

    // Had it a vote, the founder would now be without a majority.
    cluster.kill_machine(&supervisor);
    cluster.submit(Topology::endless("after"));
}

#[test]
fn ctrl_c_stops_a_node_and_its_workers_and_the_same_line_brings_them_back() {
    let mut cluster = cluster(1);
    cluster.submit(Topology::endless("job").workers(2));
    cluster.wait_for_flow("job", "split");

    cluster.node("n1").process().interrupt();
    wait_for("no process is left", || cluster.processes(), Vec::is_empty);

    cluster.restart("n1");
    cluster.wait_for_flow("job", "split");
}

#[test]
fn a_node_refuses_a_folder_or_a_port_that_is_in_use() {
    let cluster = cluster(1);
    let (http, peer, taken) = (Port::reserve(), Port::reserve(), &cluster.node("n1").http);

    let twin = cluster.gale(&format!("node --name n1 --http {http} --peer {peer} --data-dir"));
    let message = twin.arg(cluster.home("n1").join("data")).fails();
    assert!(message.contains("n1/data"), "{message}");
    let message = cluster.gale(&format!("node --http {taken} --peer {peer} --data-dir other")).fails();
    assert!(message.contains(&taken.to_string()), "{message}");

    cluster.submit(Topology::endless("job"));
}
