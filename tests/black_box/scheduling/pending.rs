//! A topology that does not fit says why, and starts by itself when it does.

use gale_tests::{Cluster, Topology};

use super::{nodes, wait_for_reason};
use crate::sandbox;

const ONE_CORE: &str = "-c supervisor.cpu.capacity=100";

fn demanding(name: &str) -> Topology {
    Topology::endless(name).set("split", "cpuLoad", 70)
}

#[test]
fn a_pending_topology_starts_when_another_is_killed() {
    let cluster = Cluster::start_with(sandbox(), 1, ONE_CORE);
    cluster.submit(demanding("first"));
    cluster.submit(demanding("second"));
    wait_for_reason(&cluster, "second", "CPU");
    let status = cluster.gale("status second").succeeds();
    assert!(status.contains("PENDING") && status.contains("CPU"), "{status}");

    cluster.gale("kill first").succeeds();
    cluster.wait_for_flow("second", "split");
}

#[test]
fn a_pending_topology_starts_when_a_node_joins() {
    let mut cluster = Cluster::start_with(sandbox(), 1, ONE_CORE);
    cluster.submit(demanding("job").parallelism(&[("split", 2)]).workers(2));
    wait_for_reason(&cluster, "job", "CPU");

    cluster.join("n1", ONE_CORE);
    assert_eq!(nodes(&cluster.wait_for_flow("job", "split")), ["n1", "n2"]);
}

#[test]
fn a_topology_with_more_workers_than_slots_is_pending_and_can_be_killed() {
    let cluster = Cluster::start(sandbox(), 1);
    let slots = cluster.api().get("/api/v1/cluster/summary").json()["slotsTotal"].as_u64().unwrap() as u32;
    assert!(slots >= 4);
    cluster.submit(Topology::endless("job").parallelism(&[("split", slots)]).workers(slots + 1));

    wait_for_reason(&cluster, "job", "slot");
    cluster.gale("kill job").succeeds();
    cluster.api().get("/api/v1/topology/job").is_refused(404);
}
