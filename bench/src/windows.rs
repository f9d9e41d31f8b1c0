//! What a window with 100 slides costs for each input tuple, beside a tumbling one of the same length.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Instant;

use gale::{Next, Spout, SpoutOutput, Topology, json};

use crate::Result;

const KEYS: i64 = 1000;
const LENGTH_SECONDS: i64 = 100;
const TUPLES_IN_A_CALL: i64 = 100;

/// How much to run.
#[derive(clap::Args)]
pub struct Options {
    /// Runs of each row.
    #[arg(long, default_value = "5")]
    rounds: NonZeroUsize,
    /// Tuples in each run.
    #[arg(long, default_value_t = 20_000_000)]
    tuples: u32,
}

/// Prints a Markdown table. A sliding window emits 100 times as many results, which weigh more the fewer tuples a
/// key has in each slide.
pub fn run(options: &Options) -> Result<()> {
    println!("| Tuples for each key and slide | Tumbling, ns a tuple | 100 slides, ns a tuple | Ratio |");
    println!("|--:|--:|--:|--:|");
    for density in [100, 30, 10] {
        let mut runs = [Vec::new(), Vec::new()];
        for _ in 0..options.rounds.get() {
            for (slides, runs) in [1, LENGTH_SECONDS].into_iter().zip(&mut runs) {
                runs.push(measure(options.tuples.into(), density, slides)?);
            }
        }
        let [tumbling, sliding] = runs.map(|mut runs| {
            runs.sort_by(f64::total_cmp);
            runs[runs.len() / 2]
        });
        println!("| {density} | {tumbling:.1} | {sliding:.1} | {:.2} |", sliding / tumbling);
    }
    Ok(())
}

/// It never blocks, so that it is quicker than the window and the window is what is measured.
struct Source {
    sent: i64,
    tuples: i64,
    density: i64,
}

impl Spout for Source {
    fn next(&mut self, out: &mut SpoutOutput<'_>) -> gale::Result<Next> {
        let first = self.sent;
        self.sent = self.tuples.min(first + TUPLES_IN_A_CALL);
        (first..self.sent)
            .for_each(|number| out.emit((number % KEYS, number * 1000 / (KEYS * self.density), number % 7)));
        Ok(if self.sent == self.tuples { Next::End } else { Next::Poll })
    }

    fn may_block(&self) -> bool {
        false
    }
}

/// Nanoseconds for each tuple, through one task.
fn measure(tuples: i64, density: i64, slides: i64) -> Result<f64> {
    let mut topology = Topology::new("windows");
    topology.set("topology.guarantee", "at-most-once");
    topology.spout("source", move || Source { sent: 0, tuples, density }).emits(["key", "time", "amount"]);
    let options = json!({
        "by": "key", "time": "time",
        "length": format!("{LENGTH_SECONDS}s"), "slide": format!("{}s", LENGTH_SECONDS / slides),
        "aggregates": { "n": "count", "most": "max(amount)" },
    });
    topology.builtin_bolt("window", "window", options).fields_grouping("source", ["key"]);
    let counted = Arc::new(AtomicI64::new(0));
    let total = Arc::clone(&counted);
    let sink = topology.bolt_fn("sink", move |result, _| {
        total.fetch_add(result.int("n")?, Ordering::Relaxed);
        Ok(())
    });
    sink.global_grouping("window");

    let start = Instant::now();
    topology.start()?.wait()?;
    let nanos = start.elapsed().as_nanos() as f64;
    match counted.load(Ordering::Relaxed) {
        counted if counted == tuples * slides => Ok(nanos / tuples as f64),
        counted => Err(format!("the windows counted {counted} tuples, not {}", tuples * slides).into()),
    }
}
