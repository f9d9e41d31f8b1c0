//! Times a built-in component beside its own limit, and prints the two as a row.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Instant;

use gale::{Bolt, Figures, Output, Topology, Tuple};

use crate::Result;

/// How much to run.
#[derive(clap::Args)]
pub struct Options {
    /// Runs of each row.
    #[arg(long, default_value = "5")]
    pub rounds: NonZeroUsize,
    /// Records in each run.
    #[arg(long, default_value_t = 3_000_000)]
    pub records: u32,
}

/// How long a run took, and a sum over its results that shows whether it did the same work as its peer.
pub struct Run {
    pub seconds: f64,
    pub checksum: i64,
}

pub fn timed(work: impl FnOnce() -> Result<i64>) -> Result<Run> {
    let start = Instant::now();
    work().map(|checksum| Run { seconds: start.elapsed().as_secs_f64(), checksum })
}

pub fn print_heading(subject: &str, limit: &str) {
    println!("| {subject} | Gale, million records/s | {limit}, million records/s | Ratio |\n|---|--:|--:|--:|");
}

/// Interleaves the two, and prints their medians.
pub fn compare(
    name: &str,
    options: &Options,
    gale: impl Fn() -> Result<Run>,
    limit: impl Fn() -> Result<Run>,
) -> Result<()> {
    let mut rates = [Vec::new(), Vec::new()];
    for _ in 0..options.rounds.get() {
        let runs = [gale()?, limit()?];
        if runs[0].checksum != runs[1].checksum {
            return Err(format!("{name}: the results add up to {} and {}", runs[0].checksum, runs[1].checksum).into());
        }
        rates.iter_mut().zip(runs).for_each(|(rates, run)| rates.push(f64::from(options.records) / 1e6 / run.seconds));
    }
    let [gale, limit] = rates.map(|mut rates| {
        rates.sort_by(f64::total_cmp);
        rates[rates.len() / 2]
    });
    println!("| {name} | {gale:.2} | {limit:.2} | {:.2} |", gale / limit);
    Ok(())
}

struct Sum<F> {
    term: F,
    sum: i64,
    total: Arc<AtomicI64>,
}

impl<F: Fn(&Tuple<'_>) -> gale::Result<i64> + Send + 'static> Bolt for Sum<F> {
    fn execute(&mut self, input: &Tuple<'_>, _: &mut Output) -> gale::Result {
        (self.term)(input).map(|term| self.sum += term)
    }

    fn finish(&mut self, _: &mut Output) -> gale::Result {
        self.total.fetch_add(self.sum, Ordering::Relaxed);
        Ok(())
    }
}

/// Runs a topology with a bolt at its end that adds up a term for each tuple of a stream of `tested`, and gives
/// the figures of `tested` too.
pub fn sum_over(
    mut topology: Topology,
    stream: &str,
    term: impl Fn(&Tuple<'_>) -> gale::Result<i64> + Copy + Send + Sync + 'static,
) -> Result<(Run, Figures)> {
    let total = Arc::new(AtomicI64::new(0));
    let shared = Arc::clone(&total);
    let sink = topology.bolt("sum", move || Sum { term, sum: 0, total: Arc::clone(&shared) });
    // Nothing fails here, and a tracked tree for each record would be what is measured.
    sink.stateless().shuffle_grouping(("tested", stream));
    let (start, running) = (Instant::now(), topology.start()?);
    running.wait()?;
    let run = Run { seconds: start.elapsed().as_secs_f64(), checksum: total.load(Ordering::Relaxed) };
    Ok((run, running.figures("tested")))
}
