//! Nodes start, join and rejoin.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::thread;

use gale_tests::{Http, Port, Topology, items, wait_for};
use gale_wire::frame::PROTOCOL_VERSION;
use gale_wire::secret::Secret;
use gale_wire::tls::Authority;
use tokio_rustls::rustls::pki_types::PrivateKeyDer;
use tokio_rustls::rustls::{ServerConfig, ServerConnection, StreamOwned, crypto};

use super::{members, row, wait_for_members, wipe};
use crate::{cluster, sandbox};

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

/// Plays a node of a later release, which has the secret and greets in another protocol version.
fn later_release(secret: &str) -> SocketAddr {
    let credentials = Authority::new(&Secret::new(secret).unwrap()).unwrap().node_credentials().unwrap();
    let fields = serde_json::json!(credentials);
    let bytes = |value: &serde_json::Value| serde_json::from_value::<Vec<u8>>(value.clone()).unwrap();
    let chain = items(&fields["chain"]).iter().map(|certificate| bytes(certificate).into()).collect();
    #[allow(deprecated, reason = "it is the only provider that is built")]
    let builder = ServerConfig::builder_with_provider(crypto::ring::default_provider().into());
    let builder = builder.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let config = Arc::new(builder.with_single_cert(chain, PrivateKeyDer::Pkcs8(bytes(&fields["key"]).into())).unwrap());
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            let mut stream = StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), socket);
            let greeting = [&3u32.to_be_bytes()[..], &9999u16.to_be_bytes(), &[0]].concat();
            let _ = stream
                .write_all(&greeting)
                .and_then(|()| stream.flush())
                .and_then(|()| stream.read_to_end(&mut vec![]));
        }
    });
    address
}

#[test]
fn a_peer_of_another_protocol_version_is_refused_with_both_versions() {
    let (sandbox, http, peer) = (sandbox(), Port::reserve(), Port::reserve());
    let member = later_release(sandbox.secret());

    let message = sandbox.gale(&format!("node --http {http} --peer {peer} --join {member}")).fails();

    assert!(message.contains(&format!("version 9999 where this build uses {PROTOCOL_VERSION}")), "{message}");
}
