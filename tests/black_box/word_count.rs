//! Counts are exact, whatever the text's size and however it was saved.

use std::collections::BTreeSet;

use gale_tests::{Topology, assert_counts, count_words, items, prose, read_rows};
use serde_json::json;

use crate::{cluster, sandbox};

const WIDE: &[(&str, u32)] = &[("lines", 3), ("split", 3), ("count", 4)];

#[test]
fn a_hundred_megabytes_sent_to_a_follower_are_counted_exactly_on_three_nodes() {
    let cluster = cluster(3);
    let chapter = prose(100_000);
    let chapters = (100usize << 20).div_ceil(chapter.len());
    cluster.write("book.txt", chapter.repeat(chapters));
    let output = cluster.path("counts");
    cluster
        .write("job.json", Topology::word_count("book", "book.txt", &output).parallelism(WIDE).workers(3).to_string());

    cluster.gale("submit job.json").env("GALE_URL", cluster.node(&cluster.follower()).url()).succeeds();
    let running = cluster.wait_until("book", "has all its workers", |status| status.has_all_workers());
    assert_eq!(running.workers().into_iter().map(|worker| worker.node).collect::<Vec<_>>(), cluster.names());
    let finished = cluster.wait_for_state("book", "FINISHED");

    let expected = count_words(&chapter, chapters as u64);
    assert_counts(&output, &expected);
    let (lines, words, distinct) = (100_000 * chapters as u64, expected.values().sum(), expected.len() as u64);
    for figure in ["emitted", "transferred", "acked"] {
        assert_eq!(finished.count("lines", figure), lines, "lines {figure}");
    }
    assert_eq!(finished.count("lines", "failed"), 0);
    for (bolt, read, written) in [("split", lines, words), ("count", words, distinct), ("out", distinct, 0)] {
        let figures = ["executed", "acked", "failed", "emitted", "transferred"].map(|name| finished.count(bolt, name));
        assert_eq!(figures, [read, read, 0, written, written], "{bolt}");
    }
    for node in cluster.names() {
        let page = cluster.node(&node).api().get("/api/v1/topology/book/component/count").has_status(200).json();
        let executed: Vec<_> =
            items(&page["executorStats"]).iter().filter_map(|row| row["executed"].as_u64()).collect();
        assert_eq!((executed.len(), executed.iter().sum()), (4, words), "as {node} has it");
    }
}

#[test]
fn counts_are_exact_with_nothing_tracked_and_with_one_tuple_pending() {
    let cluster = cluster(1);
    let text = prose(300);
    let input = cluster.write("book.txt", &text);
    for (name, key, value) in [("loose", "topology.acker.executors", 0), ("tight", "topology.max.spout.pending", 1)] {
        let topology = Topology::word_count(name, &input, cluster.path(name)).option("lines", "repeat", 3);
        let topology = topology.config("topology.guarantee", (name == "tight").then_some("at-least-once"));
        cluster.submit(topology.parallelism(WIDE).workers(2).config(key, value));
    }

    for (name, guarantee) in [("loose", "at-most-once"), ("tight", "at-least-once")] {
        assert_eq!(cluster.wait_for_state(name, "FINISHED").0["guarantee"], guarantee);
        assert_counts(&cluster.path(name), &count_words(&text, 3));
    }
}

/// Lines in several scripts, one of them five megabytes long.
fn awkward_lines() -> Vec<String> {
    let short = [
        "first word first",
        "naïve café  Straße\tстепь ветер",
        "风 暴 嵐\u{3000}あらし 폭풍 风",
        "عاصفة סערה तूफ़ान พายุ",
        "🌪️ 👩‍👩‍👧 \"quoted\" back\\slash <b>",
    ];
    let long = format!("{}{}", "ветер and 风 ".repeat(200_000), "x".repeat(1 << 20));
    short.into_iter().map(str::to_owned).chain([long, "last word last".to_owned()]).collect()
}

/// The same lines, saved in different ways.
fn saved_forms(lines: &[String]) -> [(&'static str, String); 4] {
    [
        ("plain", lines.join("\n") + "\n"),
        ("windows", format!("\u{feff}{}\r\n", lines.join("\r\n"))),
        ("blank-lines", format!("\n{}\n\n", lines.join("\n\r\n\n"))),
        ("unended", lines.join("\n")),
    ]
}

#[test]
fn how_a_text_was_saved_changes_no_count_on_a_cluster() {
    let cluster = cluster(1);
    let lines = awkward_lines();
    let expected = count_words(&lines.join("\n"), 2);
    for (name, text) in saved_forms(&lines) {
        let topology = Topology::word_count(name, cluster.write("book.txt", text), cluster.path(name));
        cluster.submit(topology.option("lines", "repeat", 2).parallelism(WIDE).workers(2));
        cluster.wait_for_state(name, "FINISHED");
        assert_counts(&cluster.path(name), &expected);
    }
}

#[test]
fn how_a_text_was_saved_changes_no_count_locally() {
    let sandbox = sandbox();
    let lines = awkward_lines();
    let expected = count_words(&lines.join("\n"), 1);
    for (name, text) in saved_forms(&lines) {
        let topology = Topology::word_count(name, sandbox.write("book.txt", text), sandbox.path(name));
        sandbox.write("job.json", topology.parallelism(WIDE).to_string());
        sandbox.gale("local job.json").succeeds();
        assert_counts(&sandbox.path(name), &expected);
    }
}

#[test]
fn how_a_text_was_saved_changes_no_line() {
    let sandbox = sandbox();
    let lines = awkward_lines();
    for (name, text) in saved_forms(&lines) {
        let topology = Topology::copy(name, sandbox.write("book.txt", text), sandbox.path(name));
        sandbox.write("job.json", topology.parallelism(&[("lines", 3)]).to_string());
        sandbox.gale("local job.json").succeeds();

        let rows = read_rows(&sandbox.path(name));
        let copied: Vec<_> =
            rows.iter().filter_map(|row| row["line"].as_str()).filter(|line| !line.is_empty()).collect();
        assert_eq!(copied.len(), lines.len(), "{name}");
        assert!(BTreeSet::from_iter(copied) == lines.iter().map(String::as_str).collect(), "{name} changed a line");
    }
}

#[test]
fn an_empty_text_finishes_with_no_counts() {
    let cluster = cluster(1);
    let output = cluster.path("counts");
    cluster.submit(Topology::word_count("empty", cluster.write("book.txt", ""), &output).parallelism(WIDE).workers(2));
    assert_eq!(cluster.wait_for_state("empty", "FINISHED").count("lines", "emitted"), 0);
    assert_counts(&output, &count_words("", 1));
}

#[test]
fn a_local_run_stops_quietly_when_its_reader_has_had_enough() {
    let sandbox = sandbox();
    let topology = Topology::new("job")
        .spout("lines", "generator", json!({ "words": ["breeze"], "length": 1 }))
        .bolt("out", "print", json!({}))
        .shuffle("lines", "out");
    sandbox.write("job.json", topology.to_string());
    let script = r#"{ "$0" local job.json 2>told; echo $? >code; } | head -1; cat code; grep -ci error told; true"#;
    let printed = sandbox.program("sh").args(["-c", script, env!("CARGO_BIN_EXE_gale")]).succeeds();
    assert_eq!(printed, "{\"line\":\"breeze\"}\n141\n0\n");
}
