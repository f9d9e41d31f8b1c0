//! Nothing is lost or counted twice through each kind of change, with the leader dying in the middle of it.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use gale_tests::{
    Cluster, Invocation, Process, Signal, Topology, assert_counts, count_words, files_under, prose, read_rows,
};
use serde_json::json;

use super::{last_version, size};
use crate::rust::with_fixture;
use crate::sandbox;

/// Five minutes of input at the first rate, so that it cannot end before the test lets it.
const LINES: usize = 30_000;
const LINES_A_SECOND: usize = 100;

/// What befalls the leader.
#[derive(Clone, Copy, PartialEq)]
enum Death {
    /// Its process dies, and its workers live on.
    Node,
    /// So do its workers, the old and the new.
    Machine,
}

fn roomy_cluster() -> Cluster {
    Cluster::start_with(sandbox(), 3, "-c supervisor.slots.ports=[1,2,3,4,5,6]")
}

/// Runs a command for each topology, kills the leader while all of those changes are under way, and returns the
/// commands once they have ended. A stopped worker keeps each change from getting past its drain until then.
fn interrupted<const N: usize>(cluster: &mut Cluster, death: Death, changes: [(&str, Invocation); N]) -> [Process; N] {
    let mut stopped = Vec::new();
    let commands = changes.map(|(name, command)| {
        let worker = cluster.wait_until(name, "has all its workers", |now| now.has_all_workers()).workers().remove(0);
        cluster.signal(worker.pid, Signal::STOP);
        stopped.push((name, worker.pid, last_version(&cluster.status(name))["version"].as_u64()));
        command.spawn()
    });
    for (name, _, before) in &stopped {
        cluster.wait_until(name, "has its new workers on standby", |now| {
            let last = last_version(now);
            last["version"].as_u64() > *before && last["detail"] != "the new workers are starting"
        });
    }
    let leader = cluster.leader();
    if death == Death::Node {
        cluster.kill_node(&leader)
    } else {
        cluster.kill_machine(&leader)
    }
    stopped.iter().for_each(|(_, pid, _)| cluster.signal_if_running(*pid, Signal::CONT));
    for command in &commands {
        gale_tests::wait_for("the change is over", || command.is_running(), |is_running| !is_running);
    }
    cluster.restart(&leader);
    cluster.wait_until_settled();
    commands
}

#[test]
fn word_count_stays_exact_through_every_change_and_the_death_of_its_leader() {
    let mut cluster = roomy_cluster();
    let (text, counts) = (prose(LINES), cluster.path("counts"));
    let first = Topology::word_count("words", cluster.write("book.txt", &text), &counts)
        .config("topology.spout.rate", LINES_A_SECOND)
        .config("topology.update.trial.secs", 1)
        .config("topology.state.checkpoint.interval.ms", 200)
        .workers(2);
    let second = first.clone().parallelism(&[("lines", 2), ("count", 4)]);
    let second = second.bolt("copy", "file", json!({ "path": cluster.path("copy") })).shuffle("count", "copy");
    // Its key has another name, which only the worker that restores the counts can tell.
    let unfit = Topology::new("words")
        .spout("lines", "file", json!({ "path": cluster.path("book.txt") }))
        .bolt("count", "count", json!({ "by": ["line"], "emit": "final" }))
        .shuffle("lines", "count");
    cluster.write("second.json", second.to_string());
    cluster.write("unfit.json", unfit.to_string());
    cluster.write("fewer.yaml", "topology.workers: 1\ntopology.bolt.parallelism: { count: 2, split: 1 }");
    cluster.submit(first);

    let mut change = |death, line: &str| {
        cluster.wait_for_flow("words", "count");
        let command = cluster.gale(line);
        let [command] = interrupted(&mut cluster, death, [("words", command)]);
        (command, cluster.wait_for_flow("words", "count"))
    };
    let (up, status) = change(Death::Machine, "rebalance words -n 3 -e count=5 -e split=2 -e lines=3");
    up.succeeds();
    assert_eq!((size(&status, "count"), size(&status, "lines"), status.workers().len()), ((5, 5), (3, 3), 3));
    let (down, status) = change(Death::Node, "rebalance words fewer.yaml");
    down.succeeds();
    assert_eq!((size(&status, "count"), status.workers().len()), ((2, 2), 1));
    let (update, status) = change(Death::Node, "update words second.json");
    update.succeeds();
    assert_eq!((size(&status, "count"), size(&status, "copy")), ((4, 4), (1, 1)));
    let (failed, status) = change(Death::Machine, "update words unfit.json");
    let complaint = failed.fails();
    assert!(
        complaint.contains("`count`") && complaint.contains("[word]") && complaint.contains("version 4"),
        "{complaint}"
    );
    assert_eq!((&status.0["version"], size(&status, "count")), (&json!(4), (4, 4)));

    // With no time to drain, it goes on from a checkpoint.
    cluster.gale("restart words -w 0").succeeds();
    cluster.wait_for_flow("words", "count");
    cluster.gale("update words -c topology.spout.rate=null").succeeds();
    cluster.wait_for_state("words", "FINISHED");
    assert_counts(&counts, &count_words(&text, 1));
    assert_counts(&cluster.path("copy"), &count_words(&text, 1));
}

fn numbers_named(folder: &Path) -> BTreeSet<u64> {
    files_under(folder).iter().map(|path| path.file_name().unwrap().to_string_lossy().parse().unwrap()).collect()
}

#[test]
fn a_spout_that_cannot_rewind_loses_nothing_through_the_same() {
    const NAMES: [&str; 2] = ["stateful-relay", "stateless-relay"];
    let mut cluster = roomy_cluster();
    let edition = |cluster: &Cluster, command: &str, name: &str, edition: &str| {
        let command = format!("{command} -c topology.update.trial.secs=2");
        with_fixture(cluster, &command, name).arg(cluster.path(name)).arg(edition)
    };
    for name in NAMES {
        edition(&cluster, "submit", name, "first").succeeds();
    }

    let succeed = |commands: [Process; 2]| commands.into_iter().for_each(|command| drop(command.succeeds()));
    let mut change = |death, command: &dyn Fn(&Cluster, &str) -> Invocation| {
        NAMES.iter().for_each(|name| drop(cluster.wait_for_flow(name, "tally")));
        let changes = NAMES.map(|name| (name, command(&cluster, name)));
        interrupted(&mut cluster, death, changes)
    };
    succeed(change(Death::Node, &|cluster, name| cluster.gale(&format!("rebalance {name} -n 3 -e tally=5"))));
    succeed(change(Death::Machine, &|cluster, name| cluster.gale(&format!("rebalance {name} -n 1 --tasks tally=2"))));
    succeed(change(Death::Node, &|cluster, name| edition(cluster, &format!("update {name}"), name, "second")));
    let [rejecting, crashing] = change(Death::Node, &|cluster, name| {
        edition(cluster, &format!("update {name}"), name, if name == NAMES[0] { "rejecting" } else { "crashing" })
    });
    assert!(rejecting.fails().contains("`gate`"));
    assert!(crashing.fails().contains("exited with status 3"));

    for name in NAMES {
        assert_eq!(cluster.wait_for_flow(name, "tally").0["version"], 4);
        fs::write(cluster.path(name).join("closed"), "").unwrap();
        assert_eq!(cluster.wait_for_state(name, "FINISHED").0["guarantee"], "at-least-once");
    }
    let tallied = read_rows(&cluster.path(NAMES[0]).join("out")).iter().filter_map(|row| row["n"].as_u64()).collect();
    for (name, arrived) in NAMES.into_iter().zip([tallied, numbers_named(&cluster.path(NAMES[1]).join("out"))]) {
        let acked = numbers_named(&cluster.path(name).join("acked"));
        assert_eq!(acked.last(), Some(&(acked.len() as u64 - 1)), "{name} left a gap");
        assert_eq!(acked.difference(&arrived).next(), None, "{name} lost a number that it had acked");
    }
}
