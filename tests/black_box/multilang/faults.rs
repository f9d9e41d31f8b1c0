//! Children that are slow, hang, crash, talk nonsense or will not go.

use gale_tests::{Cluster, Signal, Topology, files_under, wait_for};
use serde_json::json;

use super::{local, printing, python, run, sandbox, through, wait_for_log};

const TIMEOUT: &str = "topology.subprocess.timeout.secs";

#[test]
fn a_slow_child_gets_back_pressure() {
    let sandbox = sandbox();
    // The work takes twice as long as either time-out.
    let topology = through(&sandbox, python("bolts.py slow"), 100).config(TIMEOUT, 5);
    let ended = run(local(&sandbox, &topology.config("topology.message.timeout.secs", 5)));
    assert!(ended.numbers().into_iter().eq(0..100), "{:?}", ended.numbers());
    assert!(!ended.log.contains("ERROR"), "{}", ended.log);
}

#[test]
fn a_child_that_breaks_down_is_replaced_and_nothing_is_lost() {
    for (how, cause) in [
        ("hang", "did not answer a heartbeat"),
        ("crash", "SIGKILL"),
        ("raise", "exit status: 1"),
        ("garble", "a frame that cannot be read"),
        ("flood", "more than 64 MiB"),
    ] {
        let sandbox = sandbox();
        let topology = through(&sandbox, python(&format!("bolts.py break_down {how} once")), 50);
        let ended = run(local(&sandbox, &topology.config(TIMEOUT, if how == "hang" { 3 } else { 100 })));
        assert!(ended.numbers().into_iter().eq(0..50), "{how}: {:?}", ended.numbers());
        ended.assert_logged(&[cause, "Its last words"]);
        assert_eq!(sandbox.processes(), [0; 0], "{how}");
    }
}

#[test]
fn only_the_tuple_at_fault_is_dead_lettered() {
    for (how, cause) in
        [("crash", "going down"), ("raise", "a traceback"), ("miscount", "2 values"), ("overflow", "64 bits")]
    {
        let sandbox = sandbox();
        let topology = through(&sandbox, python(&format!("bolts.py break_down {how} always")), 50)
            .config("topology.max.retries", 0)
            .stream("lines", "out", json!({ "type": "SHUFFLE", "streamId": "errors" }));
        let ended = run(local(&sandbox, &topology));
        assert!(ended.numbers().into_iter().eq((0..50).filter(|number| *number != 7)), "{how}: {:?}", ended.numbers());
        let letters: Vec<_> = ended.rows.iter().filter(|row| row["error"].is_string()).collect();
        assert!(letters.len() == 1 && letters[0]["error"].as_str().unwrap().contains(cause), "{how}: {letters:?}");
    }
}

#[test]
fn a_spout_that_exits_or_hangs_has_not_ended() {
    let sandbox = sandbox();
    let topology = Topology::new("stumbles").spout("lines", "shell", python("spouts.py stumble")).config(TIMEOUT, 3);
    let ended = run(local(&sandbox, &printing(topology, python("bolts.py echo"))));
    assert_eq!(ended.rows, [json!({ "line": "through" })]);
    ended.assert_logged(&["a traceback", "must send the command `end`", "did not answer `next`"]);
}

#[test]
fn a_child_that_leaves_tracked_inputs_unacked_is_named() {
    let sandbox = sandbox();
    let topology = through(&sandbox, python("bolts.py never_ack"), 1).config("topology.message.timeout.secs", 1);
    wait_for_log(&local(&sandbox, &topology).spawn(), "ack or fail every input");
}

#[cfg(target_os = "linux")]
#[test]
fn a_child_that_never_acks_takes_bounded_memory() {
    let sandbox = sandbox();
    let topology = through(&sandbox, python("bolts.py never_ack"), 0).config("topology.guarantee", "at-most-once");
    let line = format!("{}\n", "x".repeat(10_000));
    sandbox.write("input.txt", format!("{}last\n", line.repeat(1000)));
    let ended = run(local(&sandbox, &topology.option("lines", "repeat", 20)));
    let peak_mib = ended.rows.last().unwrap()["line"].as_u64().unwrap() >> 10;
    assert!(ended.rows.len() == 20 && peak_mib < 160, "{peak_mib} MiB after {} passes of 10 MB", ended.rows.len());
}

#[cfg(target_os = "linux")]
#[test]
fn no_descendant_outlives_a_killed_worker() {
    let sandbox = sandbox();
    let topology = Topology::new("breeds").spout("lines", "generator", json!({ "rate": 10 }));
    let worker = local(&sandbox, &printing(topology, python("bolts.py breed"))).spawn();
    wait_for_log(&worker, "bred");
    assert_eq!(sandbox.processes().len(), 4, "the worker, the child and two grandchildren");
    sandbox.signal(worker.pid(), Signal::KILL);
    wait_for("all its descendants are gone", || sandbox.processes(), Vec::is_empty);
    wait_for("the child's folder is gone", || files_under(&sandbox.temporary_folder()), Vec::is_empty);
}

#[cfg(target_os = "linux")]
#[test]
fn a_child_that_will_not_exit_is_given_its_chance_and_then_killed() {
    let sandbox = sandbox();
    run(local(&sandbox, &through(&sandbox, python("bolts.py breed"), 1))).assert_logged(&["input closed"]);
    assert_eq!(sandbox.processes(), [0; 0]);
}

#[test]
fn a_missing_interpreter_or_import_shows_in_the_status() {
    let cluster = Cluster::start(sandbox(), 1);
    let topology = through(&cluster, python("bolts.py use_module absent_module"), 1)
        .bolt("other", "shell", json!({ "command": ["absent-interpreter", "bolt.py"] }))
        .shuffle("lines", "other");
    cluster.write("topology.json", topology.to_string());
    cluster.gale("submit topology.json").succeeds();
    let wanted = ["No module named 'absent_module'", "`absent-interpreter` cannot be started", "n1"];
    let look = || cluster.gale("status shell").succeeds();
    wait_for("both errors are shown", look, |status| wanted.iter().all(|text| status.contains(text)));
}
