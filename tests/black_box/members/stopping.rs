//! Nodes are stopped on purpose, and whole clusters by a power cut.

use std::fs;
use std::path::Path;

use gale_tests::{Cluster, Sandbox, Signal, Status, items, wait_for};

use super::{Copy, members, row};
use crate::cluster;

fn terminate(cluster: &Cluster, name: &str) {
    cluster.signal(cluster.node(name).process().pid(), Signal::TERM);
}

fn checkpoint(status: &Status) -> u64 {
    status.0["checkpoint"]["number"].as_u64().unwrap_or(0)
}

#[test]
fn a_stopped_node_hands_over_the_lead_and_its_workers_and_leaves_no_process() {
    let mut cluster = cluster(3);
    let copy = Copy::start(&cluster);
    let leader = cluster.leader();

    terminate(&cluster, &leader);
    let process = cluster.ending(&leader);
    wait_for("it exits", || process.is_running(), |runs| !runs);

    // Nobody had to notice its silence.
    assert!(process.stderr().contains("handing the lead to"), "{}", process.stderr());
    assert_ne!(cluster.leader(), leader);
    process.succeeds();
    assert_eq!(cluster.processes_on(&leader), [0; 0]);
    assert_eq!(row(&members(&cluster), &leader)["state"], "stopped");
    copy.check();
    let status = cluster.status("copy");
    let exits: Vec<_> = items(&status.0["workers"]).iter().filter_map(|worker| worker["lastExit"].as_str()).collect();
    assert!(exits.len() == 1 && exits[0].contains("its node was stopped"), "{exits:?}");

    cluster.restart(&leader);
    cluster.wait_until_settled();
    cluster.names().iter().for_each(|name| terminate(&cluster, name));
    for name in cluster.names() {
        cluster.ending(&name).succeeds();
    }
    assert_eq!(cluster.processes(), [0; 0]);
    cluster.names().iter().for_each(|name| cluster.restart(name));
    copy.check();
}

#[test]
fn the_binary_is_replaced_node_by_node_and_no_worker_restarts() {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let (built, installed) = (Path::new(env!("CARGO_BIN_EXE_gale")), folder.path().join("gale"));
    fs::hard_link(built, &installed).unwrap();
    let mut cluster = Cluster::start_with(Sandbox::new(&installed), 3, "--keep-workers");
    let copy = Copy::start(&cluster);
    let before = cluster.status("copy");

    cluster.program("install").arg(built).arg(folder.path().join("new")).succeeds();
    fs::rename(folder.path().join("new"), &installed).unwrap();
    for name in cluster.names() {
        terminate(&cluster, &name);
        cluster.ending(&name).succeeds();
        copy.check();
        cluster.restart(&name);
        cluster.wait_until_settled();
    }
    copy.check();
    let after = cluster.status("copy");
    assert_eq!((after.workers(), &after.0["attempt"]), (before.workers(), &before.0["attempt"]));

    // The new processes have adopted the old workers, and start new ones from the new binary.
    cluster.kill_worker(&after.worker_of("lines"));
    copy.check();
    cluster.gale("kill copy").succeeds();
    wait_for("only the nodes run", || cluster.processes(), |processes| processes.len() == 3);
}

#[test]
fn after_a_power_cut_nodes_start_in_any_order_and_resume_from_the_last_checkpoint() {
    let mut cluster = cluster(3);
    let copy = Copy::start(&cluster);
    for leader_comes_last in [true, false] {
        let (leader, reached) = (cluster.leader(), checkpoint(&cluster.status("copy")));
        let mut order = cluster.names();
        order.sort_by_key(|name| (*name == leader) == leader_comes_last);
        order.iter().for_each(|name| cluster.kill_machine(name));

        cluster.restart(&order[0]);
        wait_for("the first answers alone", || members(&cluster), |status| status["stale"] == true);
        cluster.restart(&order[1]);
        if leader_comes_last {
            copy.check();
        }
        cluster.restart(&order[2]);
        cluster.wait_until_settled();
        copy.check();
        assert!(checkpoint(&cluster.status("copy")) > reached);
    }
}
