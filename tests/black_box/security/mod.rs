//! Tokens, the cluster secret, and topologies' secrets.

mod peers;
mod rotation;
mod secrets;
mod tokens;

use std::fs;
use std::os::unix::fs::PermissionsExt;

use gale_tests::{Cluster, Http, Port, Topology, files_under, items, wait_for};

use crate::{cluster, sandbox};

const OTHER_SECRET: &str = "the secret of some other cluster entirely";

const READS: [&str; 6] = [
    "/api/v1/cluster/summary",
    "/api/v1/nimbus/summary",
    "/api/v1/supervisor/summary",
    "/api/v1/topology/summary",
    "/api/v1/topology/job",
    "/api/v1/topology/job/component/split",
];

const CHANGES: [&str; 4] = [
    "/api/v1/topology",
    "/api/v1/topology/job/activate",
    "/api/v1/topology/job/deactivate",
    "/api/v1/topology/job/kill/0",
];

#[track_caller]
fn set_secret(cluster: &Cluster, topology: &str, name: &str, value: &str) {
    cluster.gale(&format!("secret set {topology} {name} --from-file")).arg(cluster.write("value", value)).succeeds();
}

#[test]
fn without_a_good_token_nothing_is_read_or_changed() {
    let cluster = cluster(1);
    cluster.submit(Topology::endless("job"));
    let workers = cluster.wait_for_flow("job", "split").workers();
    let anonymous = Http::new(cluster.node("n1").url());
    let with = |token: &str| anonymous.clone().with_token(token);
    let foreign = cluster.gale("token").env("GALE_SECRET", OTHER_SECRET).succeeds();
    let expired = with(&cluster.gale("token --ttl 1s").succeeds());
    wait_for("the token expires", || expired.get(READS[0]), |reply| reply.status == 401);
    let intruder = Topology::endless("intruder").to_string();

    for client in [anonymous.clone(), with("nonsense"), with(cluster.secret()), with(&foreign), expired] {
        for route in READS {
            client.get(route).is_refused(401);
        }
        for route in CHANGES {
            client.post(route, intruder.clone()).is_refused(401);
        }
    }

    anonymous.get("/healthz").has_status(200);
    cluster.api().get("/api/v1/topology/intruder").is_refused(404);
    assert_eq!(cluster.wait_for_flow("job", "split").workers(), workers);
}

#[test]
fn a_read_only_token_reads_everything_and_changes_nothing() {
    let cluster = cluster(1);
    cluster.submit(Topology::endless("job"));
    let reader = Http::new(cluster.node("n1").url()).with_token(&cluster.gale("token --read-only").succeeds());

    for route in READS {
        reader.get(route).has_status(200);
    }
    for route in CHANGES {
        reader.post(route, Topology::endless("other").to_string()).is_refused(403);
    }
    assert_eq!(cluster.wait_for_flow("job", "split").state(), "ACTIVE");
}

#[test]
fn a_client_needs_the_secret_or_a_token() {
    let cluster = cluster(1);
    let stranger = |arguments| cluster.gale(arguments).without_env("GALE_SECRET");
    cluster.write("secret", format!("{}\n", cluster.secret()));

    stranger("list --secret-file secret").succeeds();
    stranger("list").env("GALE_TOKEN", cluster.gale("token").succeeds().trim()).succeeds();
    assert!(stranger("list").fails().contains("GALE_SECRET"));
    assert!(stranger("list").env("GALE_SECRET", OTHER_SECRET).fails().contains("secret"));
    assert!(stranger("token").env("GALE_SECRET", "too short").fails().contains("32"));
}

#[test]
fn a_node_with_another_secret_stays_out_and_both_sides_say_why() {
    let cluster = cluster(1);
    let (member, http, peer) = (cluster.node("n1"), Port::reserve(), Port::reserve());
    let line = format!("node --data-dir other --http {http} --peer {peer} --join {}", member.peer);
    let stranger = cluster.gale(&line).env("GALE_SECRET", OTHER_SECRET).spawn();

    for (side, process) in [("the member", member.process()), ("the stranger", &stranger)] {
        wait_for(&format!("{side} names the mismatch"), || process.stderr(), |log| log.contains("secret"));
        assert!(!process.stderr().contains(OTHER_SECRET) && !process.stderr().contains(cluster.secret()));
    }
    assert_eq!(items(&cluster.api().get("/api/v1/supervisor/summary").json()["supervisors"]).len(), 1);
}

#[test]
fn a_node_on_loopback_makes_a_private_secret_that_its_user_finds() {
    let sandbox = sandbox();
    let (http, peer) = (Port::reserve(), Port::reserve());
    let gale = |line: &str| sandbox.gale(line).without_env("GALE_SECRET").env("GALE_URL", format!("http://{http}"));
    let _node = gale(&format!("node --data-dir data --http {http} --peer {peer}")).spawn();
    let anonymous = Http::new(format!("http://{http}"));
    wait_for("the node is ready", || anonymous.get("/healthz"), |reply| reply.json()["ready"] == true);

    gale("list").succeeds();
    let [secret] = &files_under(&sandbox.home("user"))[..] else { panic!("the home folder should hold one file") };
    assert_eq!(fs::metadata(secret).unwrap().permissions().mode() & 0o777, 0o600);
}

#[cfg(target_os = "linux")]
#[test]
fn a_worker_is_not_given_the_secret() {
    let cluster = cluster(1);
    cluster.submit(Topology::endless("job"));
    let pid = cluster.wait_for_flow("job", "split").worker_of("split").pid;
    assert!(cluster.processes_on("n1").contains(&pid));

    for source in ["environ", "cmdline"] {
        let bytes = fs::read(format!("/proc/{pid}/{source}")).unwrap();
        assert!(!String::from_utf8_lossy(&bytes).contains(cluster.secret()), "it is in the worker's {source}");
    }
}
