//! The Rust examples give the right results.

use gale_tests::{Counts, assert_same_counts, count_words, read_rows};
use serde_json::{Value, json};

use super::program;
use crate::{cluster, sandbox};

/// Each word's rows must count from 1 up to its total.
#[track_caller]
fn assert_running_counts(rows: &[Value]) {
    let mut counts = Counts::new();
    for row in rows {
        let count = counts.entry(row["word"].as_str().unwrap().to_owned()).or_default();
        *count += 1;
        assert_eq!(row["count"], *count, "{row}");
    }
    assert_same_counts(&counts, &count_words("the wind rises in the west the sea runs before the wind", 500));
}

fn printed_by(example: &str) -> Vec<Value> {
    let binary = program(example);
    sandbox().program(binary).succeeds().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn word_count_runs_by_itself() {
    assert_running_counts(&printed_by("wordcount"));
}

#[test]
fn word_count_runs_in_two_workers_of_a_cluster() {
    let (binary, cluster) = (program("wordcount"), cluster(3));
    let output = cluster.path("counts");
    cluster.gale("submit --inactive").arg(binary).arg("--").arg(&output).succeeds();
    let ready = cluster.wait_until("wordcount", "has all its workers", |status| status.has_all_workers());
    assert_eq!((ready.workers().len(), &ready.0["tasksTotal"]), (2, &json!(5 + 8 + 12 + 1)));

    cluster.gale("activate wordcount").succeeds();
    let finished = cluster.wait_for_state("wordcount", "FINISHED");
    assert_running_counts(&read_rows(&output));
    assert_eq!((finished.count("sentences", "acked"), finished.count("count", "executed")), (1000, 6000));
}

#[test]
fn the_call_log_gives_statistics_and_one_dead_letter() {
    let (letters, pairs): (Vec<_>, Vec<_>) =
        printed_by("call-log").into_iter().partition(|row| row["error"].is_string());
    assert_eq!(letters.len(), 1);
    assert_eq!(letters[0]["tuple"], json!({ "from": "555-0101", "to": "555-0102", "seconds": -1 }));
    assert_eq!(letters[0]["attempts"], 3);

    assert_eq!(pairs.len(), 6);
    for pair in pairs {
        let lost_one = pair["from"] == "555-0101" && pair["to"] == "555-0102";
        let (calls, seconds) = if lost_one { (199, 5990) } else { (200, 6000) };
        assert_eq!([&pair["calls"], &pair["seconds"], &pair["longest"]], [calls, seconds, 50], "{pair}");
    }
}

#[test]
fn the_async_lookup_answers_in_order() {
    let expected: Vec<_> = (0..500).map(|id| json!({ "id": id, "name": format!("customer-{id}") })).collect();
    assert_eq!(printed_by("async-lookup"), expected);
}

#[test]
fn the_drpc_example_answers_from_its_counts_and_stays_exactly_once() {
    let (binary, cluster) = (program("drpc"), cluster(1));
    assert!(cluster.gale("submit").arg(binary).succeeds().contains("exactly-once"));
    let count = |word: &str| cluster.api().get(&format!("/drpc/count/{word}")).text.parse::<u64>().ok();
    gale_tests::wait_for("a word has been counted", || count("storm"), |count| *count > Some(0));
    assert_eq!(count("unheard"), Some(0));
}
