//! Operators drain, promote, demote and remove nodes, and move the lead.

use gale_tests::{Cluster, Topology, wait_for};

use super::{Copy, members, row, wait_for_members, wipe};
use crate::{cluster, sandbox};

#[test]
fn one_node_grows_to_five_voters_and_shrinks_again_without_a_stop() {
    let mut cluster = cluster(1);
    let copy = Copy::start(&cluster);
    let workers = cluster.status("copy").workers();
    assert!(cluster.gale("cluster remove n1").fails().contains("it is the only voter"));
    assert!(cluster.gale("cluster transfer").fails().contains("no other voter"));
    assert!(cluster.gale("cluster drain n9").fails().contains("there is no node n9; the cluster has n1"));

    for flags in ["", "", "--role supervisor", "--role supervisor"] {
        cluster.join("n1", flags);
    }
    wait_for_members(&cluster, &["n1", "n2", "n3"], &["n4", "n5"]);
    assert!(cluster.gale("cluster transfer n4").fails().contains("only a voter"));
    cluster.gale("cluster promote n4").succeeds();
    cluster.gale("cluster promote n5").succeeds();
    assert_eq!(wait_for_members(&cluster, &["n1", "n2", "n3", "n4", "n5"], &[])["spareVoters"], 2);
    cluster.gale("cluster transfer n4").succeeds();
    assert_eq!(cluster.leader(), "n4");
    copy.check();
    assert_eq!(cluster.status("copy").workers(), workers);

    // The same command line undoes neither a promotion nor a demotion.
    cluster.gale("cluster demote n2").succeeds();
    for name in ["n2", "n5"] {
        cluster.restart(name);
        wait_for("it is back", || cluster.node(name).api().get("/healthz").json(), |health| health["ready"] == true);
    }
    wait_for_members(&cluster, &["n1", "n3", "n4", "n5"], &["n2"]);

    // The first is the node that is asked and has all the workers, and the second leads.
    for name in ["n1", "n4"] {
        cluster.gale(&format!("cluster remove {name}")).succeeds();
        assert!(cluster.ending(name).fails().contains("has been removed"));
        assert_eq!(cluster.processes_on(name), [0; 0]);
        copy.check();
    }
    let text = cluster.gale("cluster status").succeeds();
    assert!(text.contains("leads 2 voters") && text.contains("supervisor") && !text.contains("n4"), "{text}");
}

#[test]
fn a_drained_node_gives_up_its_workers_and_the_lead_until_it_is_undrained() {
    let mut cluster = cluster(3);
    let copy = Copy::start(&cluster);
    let drained = cluster.leader();

    cluster.gale(&format!("cluster drain {drained}")).succeeds();
    assert_eq!(row(&members(&cluster), &drained)["workers"], 0);
    wait_for("another node leads", || cluster.leader(), |leader| *leader != drained);
    wait_for("only its node runs", || cluster.processes_on(&drained), |processes| processes.len() == 1);
    copy.check();

    wipe(&mut cluster, &drained);
    let old_id = row(&members(&cluster), &drained)["id"].clone();
    cluster.restart(&drained);
    wait_for("it has a new id", || row(&members(&cluster), &drained)["id"].clone(), |id| id.is_u64() && *id != old_id);
    assert_eq!(row(&wait_for_members(&cluster, &["n1", "n2", "n3"], &[]), &drained)["drained"], true);
    let uses_it = |cluster: &Cluster, name: &str| {
        cluster.submit(Topology::endless(name).parallelism(&[("split", 2)]).workers(3));
        cluster.wait_for_flow(name, "split").workers().iter().any(|worker| worker.node == drained)
    };
    assert!(!uses_it(&cluster, "while"));
    cluster.gale(&format!("cluster undrain {drained}")).succeeds();
    assert!(uses_it(&cluster, "after"));
}

#[test]
fn a_worker_with_nowhere_to_go_runs_on_and_the_drain_says_why() {
    let cluster = cluster(1);
    cluster.submit(Topology::endless("job"));
    let workers = cluster.wait_for_flow("job", "split").workers();

    let message = cluster.gale("cluster drain n1").fails();

    assert!(message.contains("cannot move (job: "), "{message}");
    assert!(cluster.gale("cluster status").succeeds().contains("Still on n1: job: "));
    assert_eq!(cluster.wait_for_flow("job", "split").workers(), workers);
}

#[test]
fn a_node_that_was_removed_while_it_was_away_is_told_so() {
    let mut cluster = cluster(3);
    cluster.kill_machine("n3");
    let message = cluster.gale("cluster remove n2").fails();
    assert!(message.contains("only 1 of the 2 voters that would be left are up"), "{message}");

    cluster.gale("cluster remove n3").succeeds();
    cluster.restart("n3");
    assert!(cluster.ending("n3").fails().contains("has been removed"));
    wait_for_members(&cluster, &["n1", "n2"], &[]);

    wipe(&mut cluster, "n3");
    cluster.restart("n3");
    wait_for_members(&cluster, &["n1", "n2", "n3"], &[]);
}

#[test]
fn a_new_log_format_waits_until_every_node_offers_it() {
    let mut cluster = Cluster::start_with(sandbox(), 2, "--max-log-format 1");
    cluster.gale("cluster backup empty.backup").succeeds();
    let upgrade = |cluster: &mut Cluster, name: &str| {
        cluster.replace_flags(name, "--max-log-format 1", "");
        cluster.restart(name);
        wait_for("it offers the new format", || members(cluster), |status| row(status, name)["logFormat"] == 2);
    };

    upgrade(&mut cluster, "n1");
    assert!(cluster.gale("cluster status").succeeds().contains("keeps format 1 until every node"));
    assert!(cluster.gale("cluster restore empty.backup").fails().contains("needs log format 2"));

    upgrade(&mut cluster, "n2");
    wait_for("the cluster has it", || members(&cluster), |status| status["logFormat"] == 2);
    cluster.gale("cluster restore empty.backup").succeeds();
}
