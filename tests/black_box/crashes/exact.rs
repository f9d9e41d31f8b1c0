//! Seeded runs with random kills give just what a naive model gives.

use std::collections::BTreeMap;

use fastrand::Rng;
use gale_tests::{Cluster, Counts, Topology, assert_counts, assert_same_counts, count_words, prose, read_rows};
use serde_json::{Value, json};

use super::killer::{Killer, SECONDS};
use super::{assert_every_update_once, assert_nothing_staged, updates};
use crate::cluster;

/// Enough for a file of several stripes.
const LINES: usize = 2000;

/// A word count that writes each kind of `emit` into a folder of that name.
fn word_count(cluster: &Cluster, name: &str, passes: u64, emits: &[&str], random: &mut Rng) -> Topology {
    let lines =
        json!({ "path": cluster.path("book.txt"), "repeat": passes, "rate": (LINES as u64 * passes) as f64 / SECONDS });
    let topology = Topology::new(name).spout("lines", "file", lines).bolt("split", "split", json!({}));
    let topology = topology.parallelism(&[("lines", random.u32(1..4)), ("split", random.u32(1..4))]);
    emits.iter().fold(topology.shuffle("lines", "split"), |topology, emit| {
        let out = format!("{emit}-out");
        topology
            .bolt(emit, "count", json!({ "by": "word", "emit": emit }))
            .bolt(&out, "file", json!({ "path": cluster.path(name).join(emit) }))
            .fields("split", emit, &["word"])
            .shuffle(emit, &out)
            .parallelism(&[(emit, random.u32(1..4)), (&out, random.u32(1..3))])
    })
}

#[test]
fn word_count_is_exact_whenever_workers_are_killed() {
    let (cluster, text) = (cluster(3), prose(LINES));
    cluster.write("book.txt", &text);
    let mut killer = Killer::new();
    while let Some(seed) = killer.next_seed() {
        let (name, mut random) = (format!("words-{seed}"), Rng::with_seed(seed));
        let (output, passes) = (cluster.path(&name), random.u64(1..=2));
        let topology = word_count(&cluster, &name, passes, &["each", "changes", "final"], &mut random);

        assert_eq!(killer.run(&cluster, &name, topology, &mut random).0["guarantee"], "exactly-once");

        let expected = count_words(&text, passes);
        assert_counts(&output.join("final"), &expected);
        assert_every_update_once(&output.join("each"), &expected);
        let last_change = |(word, counts): (String, Vec<u64>)| {
            assert!(counts.is_sorted_by(|a, b| a < b), "a change of `{word}` is repeated: {counts:?}");
            (word, counts[counts.len() - 1])
        };
        assert_same_counts(&updates(&output.join("changes")).into_iter().map(last_change).collect(), &expected);
        assert_nothing_staged(&output);
    }
}

#[test]
fn at_least_once_loses_no_update_from_a_spout_that_rewinds() {
    let (cluster, text) = (cluster(3), prose(LINES));
    cluster.write("book.txt", &text);
    let mut killer = Killer::new();
    while let Some(seed) = killer.next_seed() {
        let (name, mut random) = (format!("acked-{seed}"), Rng::with_seed(seed));
        let output = cluster.path(&name);
        let topology = word_count(&cluster, &name, 1, &["each", "final"], &mut random);

        killer.run(&cluster, &name, topology.config("topology.guarantee", "at-least-once"), &mut random);

        let expected = count_words(&text, 1);
        for emit in ["each", "final"] {
            let capped = |(word, counts): (String, Vec<u64>)| {
                let count = counts.into_iter().max().min(expected.get(&word).copied());
                (word, count.unwrap_or(0))
            };
            assert_same_counts(&updates(&output.join(emit)).into_iter().map(capped).collect::<Counts>(), &expected);
        }
        assert_nothing_staged(&output);
    }
}

const EVENTS: i64 = 6000;
const LENGTH: i64 = 5000;
const SLIDE: i64 = 1000;
const LAG: i64 = 2000;

/// Deals events with bounded disorder over some files, and returns the count and sum of each user's windows.
fn write_events(cluster: &Cluster, folder: &str, random: &mut Rng) -> BTreeMap<(String, i64), (i64, i64)> {
    let mut files = vec![String::new(); random.usize(1..=4)];
    let mut windows = BTreeMap::<_, (i64, i64)>::new();
    for number in 0..EVENTS {
        let (user, amount) = (format!("user-{}", random.u8(..20)), random.i64(-50..1000));
        let time = 1_700_000_000_000 + 20 * number - random.i64(0..LAG);
        let file = random.usize(..files.len());
        files[file] +=
            &format!("{}\n", json!({ "user": user, "time": time, "amount": amount, "note": "x".repeat(40) }));
        for start in (0..LENGTH / SLIDE).map(|back| time - time % SLIDE - back * SLIDE) {
            let (count, total) = windows.entry((user.clone(), start)).or_default();
            (*count, *total) = (*count + 1, *total + amount);
        }
    }
    for (number, text) in files.iter().enumerate() {
        cluster.write(&format!("{folder}/{number}.jsonl"), text);
    }
    windows
}

#[test]
fn sliding_windows_are_exact_whenever_workers_are_killed() {
    let cluster = cluster(3);
    let mut killer = Killer::new();
    while let Some(seed) = killer.next_seed() {
        let (name, input, mut random) = (format!("windows-{seed}"), format!("events-{seed}"), Rng::with_seed(seed));
        let (output, mut expected) = (cluster.path(&name), write_events(&cluster, &input, &mut random));
        let events = json!({
            "path": cluster.path(&input).join("*.jsonl"), "format": "jsonl", "fields": ["user", "time", "amount"],
            "rate": EVENTS as f64 / SECONDS,
        });
        let window = json!({
            "by": ["user"], "time": "time", "aggregates": { "n": "count", "total": "sum(amount)" },
            "length": format!("{LENGTH}ms"), "slide": format!("{SLIDE}ms"), "lag": format!("{LAG}ms"),
        });
        let topology = Topology::new(&name)
            .spout("events", "file", events)
            .bolt("window", "window", window)
            .bolt("out", "file", json!({ "path": output }))
            .fields("events", "window", &["user"])
            .shuffle("window", "out")
            .parallelism(&["events", "window", "out"].map(|id| (id, random.u32(1..4))));

        assert_eq!(killer.run(&cluster, &name, topology, &mut random).0["guarantee"], "exactly-once");

        for row in read_rows(&output) {
            let (user, start) = (row["user"].as_str().unwrap(), row["window_start"].as_i64().unwrap());
            let model = expected.remove(&(user.to_owned(), start)).map(|(n, total)| {
                json!({ "user": user, "window_start": start, "window_end": start + LENGTH, "n": n, "total": total })
            });
            assert_eq!(row, model.unwrap_or(Value::from("a row that is not there, or not twice")));
        }
        assert!(expected.is_empty(), "{} windows are missing, from {:?}", expected.len(), expected.first_key_value());
        assert_nothing_staged(&output);
    }
}
