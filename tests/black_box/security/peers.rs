//! What the peer port and a worker's port give to whom, and HTTPS.

use gale_tests::{Cluster, Port, Topology, items, wait_for};
use gale_wire::checkpoint::{Load, Restore};
use gale_wire::frame;
use gale_wire::peer::Service;
use gale_wire::request::{Refusal, Request};
use gale_wire::secret::Secret;
use gale_wire::tls::{Authority, Endpoint, Identity};
use gale_wire::worker::{Directive, Hello, Opening, WorkerId};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{OTHER_SECRET, set_secret};
use crate::{cluster, sandbox};

fn authority(secret: &str) -> Authority {
    Authority::new(&Secret::new(secret).unwrap()).unwrap()
}

/// Sends one frame, after any that names a service, and returns the first that comes back, if any does.
fn exchange<T: DeserializeOwned>(
    endpoint: &Endpoint,
    (address, who): &(String, Identity),
    service: Option<Service>,
    question: &impl Serialize,
) -> Option<T> {
    let exchange = async {
        let mut stream = endpoint.connect(address, who).await.ok()?;
        if let Some(service) = service {
            frame::write(&mut stream, &service).await.ok()?;
        }
        frame::write(&mut stream, question).await.ok()?;
        frame::read(&mut stream).await.ok()
    };
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(exchange)
}

fn ask<T: DeserializeOwned>(endpoint: &Endpoint, whom: &(String, Identity), question: &impl Serialize) -> Option<T> {
    exchange(endpoint, whom, None, question)
}

/// Starts a topology that has one secret, and returns how its worker introduces itself.
fn start(cluster: &Cluster, name: &str) -> Hello {
    set_secret(cluster, name, "key", &format!("the key of {name}"));
    cluster.submit(Topology::endless(name));
    let status = cluster.wait_for_flow(name, "split");
    let id =
        WorkerId { topology: status.0["id"].as_str().unwrap().to_owned(), index: 0, incarnation: 1, generation: 0 };
    Hello { id, pid: status.workers()[0].pid, port: items(&status.0["workers"])[0]["port"].as_u64().unwrap() as u16 }
}

#[test]
fn a_workers_keys_open_its_own_topology_and_another_clusters_open_nothing() {
    let cluster = cluster(1);
    let [own, other] = ["own", "other"].map(|name| start(&cluster, name));
    let (ours, theirs) = (authority(cluster.secret()), authority(OTHER_SECRET));
    let endpoint = |credentials: Result<_, _>| Endpoint::new(&credentials.unwrap()).unwrap();
    let worker = endpoint(ours.worker_credentials(&own.id.topology));
    let strangers = [theirs.node_credentials(), theirs.worker_credentials(&own.id.topology)].map(endpoint);
    let node = (cluster.node("n1").peer.to_string(), Identity::Node);
    let session = |endpoint, hello: &Hello| ask::<Directive>(endpoint, &node, &Opening::Session(hello.clone()));
    let load = |endpoint, hello: &Hello| {
        ask::<Result<Restore, String>>(endpoint, &node, &Opening::Load(Load { worker: hello.id.clone(), attempt: 1 }))
    };

    let Some(Directive::Keys(keys)) = session(&worker, &own) else { panic!("a worker should get its keys") };
    assert_eq!(keys.secrets, [("key".to_owned(), Ok("the key of own".to_owned()))].into());
    assert!(load(&worker, &own).unwrap().is_ok());
    assert_eq!((session(&worker, &other), load(&worker, &other)), (None, None));
    let replaced = Hello { id: WorkerId { incarnation: 0, ..own.id.clone() }, ..own.clone() };
    assert_eq!(session(&worker, &replaced), Some(Directive::Fenced));

    let port = (format!("127.0.0.1:{}", other.port), Identity::Worker { topology: other.id.topology.clone() });
    let call = Request::Call { function: "any".into(), args: String::new() };
    let answers = |endpoint| ask::<Result<String, Refusal>>(endpoint, &port, &call).is_some();
    let member = endpoint(ours.node_credentials());
    // A node asks for a blob with the second of its purposes, and the hash.
    let serves_blobs =
        |endpoint| exchange::<Option<u64>>(endpoint, &node, Some(Service::Node), &(1u32, [0u8; 32])).is_some();
    assert!(answers(&member) && serves_blobs(&member));
    for outsider in strangers.iter().chain([&worker]) {
        assert!(!answers(outsider) && !serves_blobs(outsider) && session(outsider, &other).is_none());
    }
    assert!(strangers.iter().all(|stranger| session(stranger, &own).is_none()));
}

/// 127.0.0.2 stands for an address of the machine that no option names.
#[cfg(target_os = "linux")]
#[test]
fn off_loopback_it_is_https_with_a_certificate_for_the_address_that_was_dialled() {
    let (sandbox, http, peer) = (sandbox(), Port::reserve(), Port::reserve());
    let _node = sandbox.gale(&format!("node --data-dir data --http 0.0.0.0:{} --peer {peer}", http.number())).spawn();
    let plain = gale_tests::Http::new(format!("http://{http}"));
    let refusal = wait_for("the node listens", || plain.get("/healthz"), |reply| reply.status != 0);
    assert!(refusal.is_refused(400).contains("https://"));

    let list = || sandbox.gale(&format!("list --url https://127.0.0.2:{}", http.number()));
    list().succeeds();
    let with_token = || list().without_env("GALE_SECRET").env("GALE_TOKEN", sandbox.gale("token").succeeds());
    assert!(with_token().fails().contains("GALE_CA"));
    with_token().env("GALE_CA", sandbox.write("ca.pem", sandbox.gale("ca").succeeds())).succeeds();
}
