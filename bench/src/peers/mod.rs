//! The systems that Gale runs beside. Each runs in fresh processes of this binary, so that it has its own
//! memory and CPU time, and holds its input in memory before its clock starts.

mod plain_loop;
mod timely_dataflow;

use std::path::PathBuf;
use std::time::Instant;
use std::{env, fs, process};

use clap::{Args, ValueEnum};
use gale_tests::{Counts, Port, Sandbox, assert_same_counts, wait_within};
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::cluster::TIME_LIMIT;
use crate::usage::{Usage, cpu_seconds, peak_mib};
use crate::workload::Workload;

/// A peer.
#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum System {
    /// A loop over the words, with no exchange: the limit.
    Loop,
    /// timely dataflow.
    Timely,
}

/// One process's part in a run.
#[derive(Args, Clone)]
pub struct Part {
    #[arg(value_enum, ignore_case = true)]
    system: System,
    input: PathBuf,
    passes: u64,
    threads: usize,
    /// This process's position in `addresses`.
    process: usize,
    addresses: Vec<String>,
}

/// What one process prints at its end.
#[derive(Serialize, Deserialize)]
struct Outcome {
    threads: Vec<Tally>,
    peak_mib: f64,
}

/// What one thread counted, and what that took.
#[derive(Serialize, Deserialize)]
struct Tally {
    seconds: f64,
    /// Of the whole process, while this thread ran.
    cpu_seconds: f64,
    counts: foldhash::HashMap<String, u64>,
}

impl Tally {
    fn time(count: impl FnOnce() -> foldhash::HashMap<String, u64>) -> Self {
        let cpu = || cpu_seconds(process::id()).unwrap_or(f64::NAN);
        let (cpu_before, started) = (cpu(), Instant::now());
        let counts = count();
        Self { seconds: started.elapsed().as_secs_f64(), cpu_seconds: cpu() - cpu_before, counts }
    }
}

/// Runs a peer in `processes` processes of `threads` threads each, and checks its counts.
pub fn measure(work: &Workload, system: System, processes: usize, threads: usize) -> Result<Usage> {
    let (sandbox, this_binary) = (Sandbox::new(&work.gale), env::current_exe()?);
    let ports: Vec<_> = (0..processes).map(|_| Port::reserve()).collect();
    let start = |process: usize| {
        let peer = sandbox.program(&this_binary).arg("peer").arg(format!("{system:?}")).arg(&work.input);
        let numbers = [work.passes.to_string(), threads.to_string(), process.to_string()];
        peer.args(numbers).args(ports.iter().map(Port::to_string)).spawn()
    };
    let children: Vec<_> = (0..processes).map(start).collect();

    let mut usage = Usage { words: work.words(), seconds: 0.0, cpu_seconds: 0.0, peak_mib: 0.0 };
    let mut counts = Counts::new();
    for child in children {
        wait_within(TIME_LIMIT, "the peer exits", || child.is_running(), |running| !running);
        // timely prints its attempts to connect first.
        let outcome: Outcome = serde_json::from_str(child.succeeds().lines().last().unwrap_or_default())?;
        usage.seconds = outcome.threads.iter().map(|tally| tally.seconds).fold(usage.seconds, f64::max);
        usage.cpu_seconds += outcome.threads.iter().map(|tally| tally.cpu_seconds).fold(0.0, f64::max);
        usage.peak_mib += outcome.peak_mib;
        for (word, count) in outcome.threads.into_iter().flat_map(|tally| tally.counts) {
            *counts.entry(word).or_default() += count;
        }
    }
    assert_same_counts(&counts, &work.expected);
    Ok(usage)
}

/// Plays one process's part, and prints its [`Outcome`].
pub fn play(part: &Part) -> Result<()> {
    let text = fs::read_to_string(&part.input)?.leak();
    let lines = text.lines().collect::<Vec<_>>().leak();
    let threads = match part.system {
        System::Loop => plain_loop::count(lines, part)?,
        System::Timely => timely_dataflow::count(lines, part)?,
    };
    let peak_mib = peak_mib(process::id()).ok_or("the benchmark needs Linux's /proc")?;
    println!("{}", serde_json::to_string(&Outcome { threads, peak_mib })?);
    Ok(())
}

/// The lines that fall to one of `readers` readers.
fn share<'a>(lines: &'a [&'a str], reader: usize, readers: usize) -> &'a [&'a str] {
    &lines[lines.len() * reader / readers..lines.len() * (reader + 1) / readers]
}
