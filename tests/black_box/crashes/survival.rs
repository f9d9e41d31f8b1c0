//! Checkpoints in hard conditions, and what comes back from them.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use gale_tests::{Cluster, Topology, count_words, files_under, prose, read_rows, wait_for};

use super::{INTERVAL, assert_every_update_once, assert_nothing_staged, checkpoint};
use crate::rust::with_fixture;
use crate::{cluster, sandbox};

fn numbers(folder: &Path) -> Vec<u64> {
    let mut numbers: Vec<_> = read_rows(folder).iter().map(|row| row["n"].as_u64().unwrap()).collect();
    numbers.sort_unstable();
    numbers
}

fn kill_workers(cluster: &Cluster, name: &str) {
    cluster.status(name).workers().iter().for_each(|worker| cluster.kill_if_running(worker.pid));
}

#[test]
fn a_local_run_resumes_from_its_state_folder_after_each_kill() {
    let (sandbox, text) = (sandbox(), prose(4000));
    let output = sandbox.path("counts");
    sandbox.write("book.txt", &text);
    let topology = Topology::word_count("words", "book.txt", &output).option("count", "emit", "each");
    let topology = topology.option("lines", "rate", 1000).parallelism(&[("lines", 2), ("count", 2), ("out", 2)]);
    sandbox.write("words.json", topology.config(INTERVAL, 50).to_string());
    let local = || sandbox.gale("local words.json --state-dir state");

    for _ in 0..3 {
        let before = read_rows(&output).len();
        let _killed_when_dropped = local().spawn();
        wait_for("more rows are committed", || read_rows(&output).len(), |rows| *rows > before);
    }
    assert!(read_rows(&output).len() < 40_000, "it was never killed midway");
    local().succeeds();

    assert_every_update_once(&output, &count_words(&text, 1));
    assert_nothing_staged(&output);
}

#[test]
fn a_resumed_run_reads_what_was_added_and_refuses_a_replaced_file() {
    let sandbox = sandbox();
    let lines = |numbers: std::ops::Range<u64>| numbers.map(|n| format!("{{\"n\": {n}}}\n")).collect::<String>();
    let topology = Topology::copy("copy", "in/*", sandbox.path("out")).config(INTERVAL, 50);
    sandbox.write("copy.json", topology.option("lines", "format", "jsonl").option("lines", "fields", "n").to_string());
    let local = || sandbox.gale("local copy.json --state-dir state");
    sandbox.write("in/a", lines(0..10_000));
    let slow = local().args(["-c", "topology.spout.rate=50"]).spawn();
    wait_for("rows are committed", || numbers(&sandbox.path("out")), |numbers| !numbers.is_empty());
    drop(slow);

    sandbox.write("in/a", lines(1..10_001));
    assert!(local().fails().contains("in/a: it has been replaced"));

    sandbox.write("in/a", lines(0..11_000));
    sandbox.write("in/b", lines(11_000..12_000));
    local().succeeds();
    assert!(numbers(&sandbox.path("out")).into_iter().eq(0..12_000));
}

#[test]
fn no_acked_update_is_lost_from_a_spout_that_cannot_rewind() {
    let cluster = cluster(3);
    let folder = cluster.path("queue");
    with_fixture(&cluster, "submit", "queue").arg(&folder).succeeds();
    let acked = || fs::read_dir(folder.join("acked")).map_or(0, Iterator::count);

    for component in ["tally", "queue", "tally"] {
        let victim = cluster.wait_for_flow("queue", "tally").worker_of(component);
        let before = acked();
        wait_for("more is acked", acked, |now| *now > before);
        cluster.kill_worker(&victim);
        cluster.wait_until("queue", "has a new worker", |now| !now.workers().contains(&victim));
    }
    fs::write(folder.join("closed"), "").unwrap();

    assert_eq!(cluster.wait_for_state("queue", "FINISHED").0["guarantee"], "at-least-once");
    let tallied: BTreeSet<_> = numbers(&folder.join("out")).into_iter().collect();
    for receipt in files_under(&folder.join("acked")) {
        let n = receipt.file_name().unwrap().to_string_lossy().parse().unwrap();
        assert!(tallied.contains(&n), "{n} was acked, and is not among the {} that were tallied", tallied.len());
    }
}

#[test]
fn checkpoints_complete_under_back_pressure() {
    let cluster = cluster(2);
    with_fixture(&cluster, "submit", "slow-state").succeeds();
    let pressed = cluster.wait_until("slow-state", "is held back", |now| now.count("slow", "executed") > 1000);

    let later =
        cluster.wait_until("slow-state", "completes checkpoints", |now| checkpoint(now) >= checkpoint(&pressed) + 5);

    let done = later.count("slow", "executed") - pressed.count("slow", "executed");
    assert!(done < 10_000, "five checkpoints had to wait for {done} slow tuples");
    assert_eq!(later.0["attempt"], 1);
}

#[test]
fn timers_and_open_windows_fire_after_a_restart_with_no_new_input() {
    let cluster = cluster(2);
    let (alarms, windows) = (cluster.path("out/alarms"), cluster.path("out/windows"));
    with_fixture(&cluster, "submit", "reminders").arg(cluster.path("out")).succeeds();
    let fed = cluster.wait_until("reminders", "has all its input", |now| {
        now.count("reminders", "executed") == 10 && now.count("sessions", "executed") == 10
    });
    cluster.wait_until("reminders", "has saved it", |now| checkpoint(now) >= checkpoint(&fed) + 2);

    kill_workers(&cluster, "reminders");

    assert!(read_rows(&cluster.path("out")).is_empty(), "they fired before the kill");
    for folder in [alarms, windows] {
        let fired = wait_for("all have fired", || numbers(&folder), |numbers| numbers.len() >= 10);
        assert!(fired.iter().copied().eq(0..10), "{fired:?}");
    }
}

#[test]
fn state_that_outgrows_its_memory_is_named_and_can_be_resumed_with_more() {
    let cluster = cluster(1);
    let output = cluster.path("out");
    let submit = |flags| with_fixture(&cluster, &format!("submit {flags}"), "hoard").arg(&output).succeeds();
    submit("-c topology.worker.memory.mb=64");

    let failed = cluster.wait_for_state("hoard", "FAILED");
    let cause = failed.0["failure"].to_string();
    assert!(cause.contains("`hoarder`") && cause.contains("topology.worker.memory.mb"), "{failed:?}");
    assert!(checkpoint(&failed) > 0, "{failed:?}");

    cluster.gale("kill hoard").succeeds();
    wait_for("it is gone", || cluster.status("hoard"), |status| status.state().is_empty());
    submit("--resume");
    cluster.wait_for_state("hoard", "FINISHED");
    // Each row is the number of keys so far, so neither state nor output was lost or repeated.
    assert!(numbers(&output).into_iter().eq(1..=4000));
}

#[test]
fn spouts_carry_on_exactly_through_one_change_of_parallelism_after_another() {
    let cluster = cluster(1);
    let lines: String = (0..3000).map(|n| format!("{{\"n\": {n}, \"padding\": \"{:200}\"}}\n", "")).collect();
    let submit = |flags: &str, folder: &str, tasks: &str| {
        cluster.write(&format!("{folder}/in"), &lines);
        with_fixture(&cluster, &format!("submit {flags}"), "sources").arg(cluster.path(folder)).arg(tasks).succeeds();
    };
    let rows = |folder: &str| {
        let mut rows: Vec<_> = read_rows(&cluster.path(folder)).iter().map(ToString::to_string).collect();
        rows.sort();
        rows
    };
    submit("--wait", "calm", "1");
    cluster.gale("kill sources").succeeds();

    for (start, tasks) in [("--fresh", "2"), ("--resume", "5"), ("--resume", "3")] {
        let before = rows("changed/file").len();
        submit(&format!("{start} -c topology.spout.rate=100"), "changed", tasks);
        wait_for("more rows are committed", || rows("changed/file").len(), |rows| *rows > before + 20);
        cluster.gale("kill sources").succeeds();
        assert_nothing_staged(&cluster.path("changed"));
    }
    submit("--resume --wait", "changed", "2");

    for spout in ["iterator", "file", "generator"] {
        let (calm, changed) = (rows(&format!("calm/{spout}")), rows(&format!("changed/{spout}")));
        assert!(calm.len() == 3000 && changed == calm, "{spout}: {} and {} rows", calm.len(), changed.len());
    }
}
