//! How long output pauses for a rebalance and an update, and how soon after a submit it begins.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::thread;
use std::time::{Duration, Instant};

use gale_tests::{Cluster, Sandbox, Topology, files_under};
use serde_json::json;

use crate::Result;

const POLL: Duration = Duration::from_millis(2);
const PATIENCE: Duration = Duration::from_secs(60);

/// What each printed row holds, and nothing else in a worker's log.
const ROW: &str = "\"count\":";

#[derive(clap::Args)]
pub struct Options {
    /// Runs of each row.
    #[arg(long, default_value = "7")]
    runs: NonZeroUsize,
}

/// A word count that prints every update, at 5,000 words a second.
fn word_count(counters: u32) -> Topology {
    Topology::endless("bench")
        .option("lines", "rate", 500)
        .bolt("count", "count", json!({ "by": ["word"], "emit": "each" }))
        .bolt("out", "print", json!({}))
        .fields("split", "count", &["word"])
        .shuffle("count", "out")
        .parallelism(&[("split", 2), ("count", counters)])
        .config("topology.update.trial.secs", 1)
        .workers(3)
}

/// Prints a Markdown table, from a cluster of three nodes.
pub fn run(options: &Options) -> Result<()> {
    let cluster = Cluster::start(Sandbox::new(std::env::current_exe()?.with_file_name("gale")), 3);
    cluster.write("next.json", word_count(3).to_string());
    let mut output = Output { cluster: &cluster, logs: BTreeMap::new() };
    let mut rows: [Vec<Duration>; 4] = Default::default();
    for _ in 0..options.runs.get() {
        output.has_grown()?;
        let began = Instant::now();
        cluster.api().post("/api/v1/topology?fresh=true", word_count(2).to_string()).has_status(201);
        rows[0].push(output.next_row()? - began);
        cluster.wait_for_flow("bench", "out");
        for (row, command) in
            ["rebalance bench -e count=6", "rebalance bench --tasks count=2", "update bench next.json"]
                .iter()
                .enumerate()
        {
            rows[row + 1].push(output.longest_pause(command)?);
        }
        cluster.gale("kill bench").succeeds();
    }
    println!("| Three nodes, three workers | Median ms | Longest ms |\n|---|--:|--:|");
    let names =
        ["submit to first tuple", "pause for a rebalance up", "pause for a rebalance down", "pause for an update"];
    for (name, mut times) in names.into_iter().zip(rows) {
        times.sort_unstable();
        println!("| {name} | {} | {} |", times[times.len() / 2].as_millis(), times[times.len() - 1].as_millis());
    }
    Ok(())
}

/// The workers' logs, which is where the sink prints.
struct Output<'a> {
    cluster: &'a Cluster,
    logs: BTreeMap<PathBuf, File>,
}

impl Output<'_> {
    /// Whether a row has been printed since the last look.
    fn has_grown(&mut self) -> Result<bool> {
        let folders = self.cluster.names().into_iter().map(|node| self.cluster.home(&node).join("data/topologies"));
        for path in folders.flat_map(|folder| files_under(&folder)) {
            if path.extension().is_some_and(|end| end == "log") && !self.logs.contains_key(&path) {
                self.logs.extend(File::open(&path).ok().map(|file| (path, file)));
            }
        }
        let mut news = Vec::new();
        self.logs.values_mut().try_for_each(|log| log.read_to_end(&mut news).map(drop))?;
        Ok(String::from_utf8_lossy(&news).contains(ROW))
    }

    fn next_row(&mut self) -> Result<Instant> {
        let began = Instant::now();
        while !self.has_grown()? {
            if began.elapsed() > PATIENCE {
                return Err(format!("there was no output for {PATIENCE:?}").into());
            }
            thread::sleep(POLL);
        }
        Ok(Instant::now())
    }

    /// The longest gap between rows, from before a command until the new workers have printed.
    fn longest_pause(&mut self, command: &str) -> Result<Duration> {
        let (mut last, mut longest) = (self.next_row()?, Duration::ZERO);
        let command = self.cluster.gale(command).spawn();
        // The first look after its end may still find the old workers' last rows.
        let mut rows_after_end = 0;
        while rows_after_end < 2 {
            rows_after_end += u32::from(!command.is_running());
            let seen = self.next_row()?;
            longest = longest.max(seen - std::mem::replace(&mut last, seen));
        }
        command.succeeds();
        Ok(longest)
    }
}
