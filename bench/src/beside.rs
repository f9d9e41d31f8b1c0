//! A connector beside its own limit: the bare client library in a loop.

use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use gale::{Next, Rewindable, Spout, SpoutOutput, States, Topology};

use crate::Result;

/// How much to run.
#[derive(clap::Args)]
pub struct Options {
    /// Runs of each row, after one that warms the server up.
    #[arg(long, default_value = "3")]
    rounds: NonZeroUsize,
    /// Records in each run. The default depends on the connector.
    #[arg(long)]
    pub records: Option<u32>,
}

/// The header of the table whose rows [`compare`] prints.
pub const HEADER: &str = "| Component | Bare client, records/s | Gale, records/s | Ratio |\n|---|--:|--:|--:|";

/// Runs the two in turn, and prints their median rates. Each returns the time that it took for all `records`.
pub fn compare(
    name: &str,
    options: &Options,
    records: u32,
    mut bare: impl FnMut() -> Result<Duration>,
    mut gale: impl FnMut() -> Result<Duration>,
) -> Result<()> {
    bare()?;
    let mut runs = [Vec::new(), Vec::new()];
    for _ in 0..options.rounds.get() {
        runs[0].push(bare()?);
        runs[1].push(gale()?);
    }
    let [bare, gale] = runs.map(|mut runs| {
        runs.sort();
        f64::from(records) / runs[runs.len() / 2].as_secs_f64()
    });
    println!("| {name} | {bare:.0} | {gale:.0} | {:.2} |", gale / bare);
    Ok(())
}

/// The `text` of every record.
pub const TEXT: &str =
    "A record of a hundred bytes, which is the size that Kafka's own benchmarks have always used for them";

/// Emits `id` and `text`, far faster than any server takes them.
struct Source {
    next: u32,
    records: u32,
}

impl Spout for Source {
    fn state(&mut self, states: &mut States<'_>) {
        states.rewindable(self);
    }

    fn next(&mut self, out: &mut SpoutOutput<'_>) -> gale::Result<Next> {
        if self.next == self.records {
            return Ok(Next::End);
        }
        out.emit((self.next, TEXT));
        self.next += 1;
        Ok(Next::Poll)
    }

    fn may_block(&self) -> bool {
        false
    }
}

impl Rewindable for Source {
    type Position = u32;

    fn positions(&self) -> Vec<u32> {
        vec![self.next]
    }

    fn rewind(&mut self, positions: Vec<u32>) -> gale::Result {
        self.next = positions.first().copied().unwrap_or(0);
        Ok(())
    }
}

/// The time that one task of a built-in bolt takes, from its start, to write tuples with the fields `id` and `text`.
pub fn write_through(bolt: &str, options: serde_json::Value, guarantee: &str, records: u32) -> Result<Duration> {
    let mut topology = Topology::new("write");
    topology.set("topology.guarantee", guarantee);
    topology.spout("source", move || Source { next: 0, records }).emits(["id", "text"]);
    topology.builtin_bolt("sink", bolt, options).shuffle_grouping("source");
    let start = Instant::now();
    topology.start()?.wait()?;
    Ok(start.elapsed())
}
