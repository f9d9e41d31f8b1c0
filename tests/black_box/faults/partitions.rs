//! The network parts a machine from all others, a node from the leader, or only two workers.

use super::*;

/// A follower that is not `n1`, which the test's own requests go to.
fn far_follower(cluster: &Cluster) -> &'static str {
    if cluster.leader() == "n2" { "n3" } else { "n2" }
}

#[test]
fn the_workers_of_a_machine_that_was_cut_off_or_frozen_commit_nothing_and_exit_when_it_is_back() {
    let mut cluster = networked_cluster();
    cluster.submit(tally(&cluster, "tally", 3));
    cluster.submit(tally(&cluster, "alone-a", 1));
    cluster.submit(tally(&cluster, "alone-b", 1));
    cluster.submit(tally(&cluster, "alone-c", 1));
    // A topology of one worker needs no link, so its old worker goes on processing beside the new one.
    let names = ["alone-a", "alone-b", "alone-c"];
    let alone = names.map(|name| cluster.wait_for_flow(name, "count").worker_of("out"));
    let (name, old) = names.into_iter().zip(alone).find(|(_, worker)| worker.node != "n1").unwrap();
    let old_of_three = worker_on(&wait_for_progress(&cluster, "tally"), &old.node);

    cluster.network().isolate(&old.node);
    wait_until_off(&cluster, name, &old.node);
    wait_for_progress(&cluster, name);
    assert!(cluster.processes().contains(&old.pid), "it cannot know that it has been replaced");
    cluster.network().heal();
    [&old, &old_of_three].into_iter().for_each(|worker| wait_for_exit(&cluster, worker));
    cluster.wait_until_settled();
    assert_exact(&cluster, name);

    let frozen = wait_for_progress(&cluster, "tally").worker_of("out");
    cluster.freeze_machine(&frozen.node);
    wait_until_off(&cluster, "tally", &frozen.node);
    cluster.thaw_machine(&frozen.node);
    wait_for_exit(&cluster, &frozen);
    assert_exact(&cluster, "tally");
}

#[test]
fn nothing_restarts_when_a_node_cannot_reach_the_leader_or_the_network_flaps() {
    let cluster = networked_cluster();
    let names = ["a", "b", "c"];
    names.iter().for_each(|name| cluster.submit(tally(&cluster, name, 1)));
    let (leader, node) = (cluster.leader(), far_follower(&cluster));
    let mut statuses = names.into_iter().map(|name| (name, wait_for_progress(&cluster, name)));
    let (name, before) = statuses.find(|(_, status)| status.worker_of("out").node == node).unwrap();

    // Its worker reports, and saves its checkpoints, through the third node.
    cluster.network().cut_one_way(node, &leader);
    assert_undisturbed(&cluster, name, &before);
    cluster.network().heal();
    cluster.wait_until_settled();

    for _ in 0..3 {
        cluster.network().cut(node, &leader);
        sleep(Duration::from_millis(1200));
        cluster.network().heal();
        sleep(Duration::from_millis(300));
    }
    cluster.network().cut_calls(&leader, node);
    assert_undisturbed(&cluster, name, &before);
    assert_eq!(cluster.leader(), leader);
}

#[test]
fn a_link_that_is_down_is_named_and_comes_up_or_else_a_worker_moves() {
    const COMPLAINT: &str = "the link from worker 1 on n2 to worker 2 on n3 is down";
    let cluster = networked_cluster();
    cluster.network().cut_links("n2", "n3");
    cluster.submit(tally(&cluster, "tally", 3));
    let workers = cluster.wait_until("tally", "has its workers", Status::has_all_workers).workers();
    wait_for_word(&cluster, "tally", COMPLAINT);
    cluster.network().heal();

    // These meet links that are being dialled, links that carry tuples, and attempts that are being restored.
    for round in 0..20 {
        cluster.network().break_links();
        sleep(Duration::from_millis(10 * round));
    }
    // Its time-out is shorter than the outage that follows.
    let tracked = counting("tracked", 3).config("topology.guarantee", "at-least-once");
    cluster.submit(tracked.config("topology.message.timeout.secs", 8));
    assert_eq!(wait_for_progress(&cluster, "tally").workers(), workers);
    cluster.wait_for_flow("tracked", "count");

    cluster.network().cut_links("n2", "n3");
    wait_for_word(&cluster, "tally", COMPLAINT);
    cluster.wait_until("tracked", "has lost a worker", |now| {
        assert_eq!(now.count("words", "timedOut"), 0);
        now.0["attempt"].as_u64() > Some(1)
    });
    wait_until_off(&cluster, "tally", "n3");
    assert!(wait_until_avoided(&cluster, "tally", "n3").contains("could not link to those on n2"));
    let after = wait_for_progress(&cluster, "tally").workers();
    assert!(workers.iter().all(|worker| worker.node == "n3" || after.contains(worker)), "{after:?}");
    assert_exact(&cluster, "tally");
}
