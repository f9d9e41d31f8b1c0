//! What checkpoints and a restore take, with a small state and a large one.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::time::Instant;

use gale_tests::{Cluster, Sandbox, Status, Topology, wait_within};
use serde_json::json;

use crate::Result;
use crate::cluster::{TIME_LIMIT, TOPOLOGY};

/// Lines a second that keep changing [`CHANGING_KEYS`] keys.
const CHANGES: u32 = 100_000;
const CHANGING_KEYS: usize = 10_000;
const ROUNDS: usize = 5;

struct Checkpoint {
    number: u64,
    written_bytes: f64,
    millis: f64,
    pause_millis: f64,
}

fn checkpoint(status: &Status) -> Checkpoint {
    let figure = |name: &str| status.0["checkpoint"][name].as_f64().unwrap_or_default();
    Checkpoint {
        number: figure("number") as u64,
        written_bytes: figure("writtenBytes"),
        millis: figure("durationMillis"),
        pause_millis: figure("pauseMillis"),
    }
}

/// Prints a Markdown table of medians, except for the pause, which is the longest seen.
pub fn run() -> Result<()> {
    let gale = &std::env::current_exe()?.with_file_name("gale");
    println!(
        "| Keys | Incremental checkpoint, ms | Full checkpoint, ms | Longest pause, ms | Bytes a key | From `kill -9` to flow, ms |"
    );
    println!("|--:|--:|--:|--:|--:|--:|");
    [100_000, 10_000_000].into_iter().try_for_each(|keys| measure(gale, keys))
}

fn measure(gale: &Path, keys: u64) -> Result<()> {
    let cluster = Cluster::start(Sandbox::new(gale), 3);
    let input = cluster.path("keys.txt");
    let mut file = BufWriter::new(File::create(&input)?);
    (0..keys).try_for_each(|key| writeln!(file, "key{key:07}"))?;
    file.flush()?;
    let changing: Vec<_> = (0..CHANGING_KEYS).map(|key| format!("hot{key}")).collect();
    let topology = Topology::new(TOPOLOGY)
        .spout("keys", "file", json!({ "path": input }))
        .spout("changes", "generator", json!({ "words": changing, "length": 1, "rate": CHANGES }))
        .bolt("count", "count", json!({ "by": ["line"], "emit": "final" }))
        .fields("keys", "count", &["line"])
        .fields("changes", "count", &["line"]);
    cluster.submit(topology.parallelism(&[("count", 2)]).workers(2));
    let after = |number: u64| {
        checkpoint(&wait_within(
            TIME_LIMIT,
            "a checkpoint",
            || cluster.status(TOPOLOGY),
            |now| checkpoint(now).number > number,
        ))
    };
    let count = |key: &str| {
        let reply = cluster.api().get(&format!("/api/v1/topology/{TOPOLOGY}/state/count?key={key}"));
        (reply.status == 200).then(|| reply.json()["entries"][0]["value"].as_u64()).flatten()
    };
    let last_key = format!("key{:07}", keys - 1);
    wait_within(TIME_LIMIT, "every key is counted", || count(&last_key), Option::is_some);

    let mut latest = after(checkpoint(&cluster.status(TOPOLOGY)).number + 2);
    let (mut incremental, mut full, mut outages) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        incremental.push(after(latest.number));
        let worker = cluster.status(TOPOLOGY).worker_of("count");
        let (before, killed) = (checkpoint(&cluster.status(TOPOLOGY)).number, Instant::now());
        cluster.kill_worker(&worker);
        // A query is answered by all of the tasks or none, and one of these keys changes every few milliseconds.
        let total = || changing[..16].iter().map(|key| count(key)).sum::<Option<u64>>();
        let restored = wait_within(TIME_LIMIT, "the state is restored", total, Option::is_some);
        wait_within(TIME_LIMIT, "tuples flow", total, |now| *now > restored);
        outages.push(killed.elapsed().as_secs_f64() * 1000.0);
        // An attempt's first checkpoint is a full one.
        full.push(after(before));
        latest = after(before + 1);
    }
    if [count("key0000000"), count(&last_key)] != [Some(1); 2]
        || cluster.status(TOPOLOGY).count("keys", "emitted") != keys
    {
        return Err("the counts are wrong after the restores".into());
    }
    let median = |mut figures: Vec<f64>| {
        figures.sort_by(f64::total_cmp);
        figures[figures.len() / 2]
    };
    let millis = |checkpoints: &[Checkpoint]| median(checkpoints.iter().map(|checkpoint| checkpoint.millis).collect());
    let pause = incremental.iter().chain(&full).map(|checkpoint| checkpoint.pause_millis).fold(0.0, f64::max);
    let bytes = median(full.iter().map(|full| full.written_bytes).collect()) / (keys + CHANGING_KEYS as u64) as f64;
    println!(
        "| {keys} | {:.0} | {:.0} | {pause:.1} | {bytes:.1} | {:.0} |",
        millis(&incremental),
        millis(&full),
        median(outages)
    );
    Ok(())
}
