//! Word count in Gale, in timely dataflow and in a plain loop: the same input, interleaved, every result checked.

mod artifact;
mod beside;
mod changes;
mod cluster;
mod drpc;
mod expressions;
mod files;
mod kafka;
mod pairs;
mod peers;
mod postgres;
mod pystorm_rows;
mod recovery;
mod rows;
mod rust_rows;
mod scheduler;
mod state;
mod table;
mod usage;
mod windows;
mod workload;

use std::env;
use std::num::NonZeroUsize;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::rows::Row;
use crate::table::Series;
use crate::workload::Workload;

/// For the peers, which run in this binary. timely allocates for each word, and is much faster with it.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

type Result<T, E = Box<dyn std::error::Error>> = std::result::Result<T, E>;

/// Runs word count in Gale and its peers, checks every result, and prints a Markdown table.
#[derive(Parser)]
struct Options {
    /// Run only the rows whose names contain one of these, and the rows that they are compared to.
    #[arg(long, value_delimiter = ',')]
    rows: Vec<String>,
    /// Print the names of the chosen rows instead of running them.
    #[arg(long)]
    list: bool,
    /// Runs of each row.
    #[arg(long, default_value = "5")]
    rounds: NonZeroUsize,
    /// Words in each run, rounded up to whole passes over the input.
    #[arg(long, default_value_t = 100_000_000)]
    words: u64,
    /// Lines of ten words in the input.
    #[arg(long, default_value = "200000")]
    lines: NonZeroUsize,
    #[command(subcommand)]
    child: Option<Child>,
}

#[derive(Subcommand)]
enum Child {
    /// Measures the pause in output for a rebalance and an update, and the time from a submit to the first tuple.
    Changes(changes::Options),
    /// Measures the submit of a large artifact instead.
    Artifact(artifact::Options),
    /// Measures the round trip of a DRPC call instead.
    Drpc(drpc::Options),
    /// Compares the expression bolts with Rust bolts instead.
    Expressions(pairs::Options),
    /// Compares the `file` spout with bare parsers instead.
    Files(pairs::Options),
    /// Compares the Kafka spout and bolt with the bare client instead.
    Kafka(beside::Options),
    /// Compares the PostgreSQL bolt with the bare client instead.
    Postgres(beside::Options),
    /// Measures the time to recover from each kind of death instead.
    Recovery(recovery::Options),
    /// Measures the scheduler's speed, and the traffic between nodes, instead.
    Scheduler(scheduler::Options),
    /// Measures checkpoints and restores instead.
    State,
    /// Compares sliding windows with tumbling ones instead.
    Windows(windows::Options),
    #[command(hide = true)]
    Peer(peers::Part),
}

fn main() -> ExitCode {
    let options = Options::parse();
    let outcome = match &options.child {
        Some(Child::Artifact(options)) => artifact::run(options),
        Some(Child::Changes(options)) => changes::run(options),
        Some(Child::Drpc(options)) => drpc::run(options),
        Some(Child::Expressions(options)) => expressions::run(options),
        Some(Child::Files(options)) => files::run(options),
        Some(Child::Kafka(options)) => kafka::run(options),
        Some(Child::Postgres(options)) => postgres::run(options),
        Some(Child::Recovery(options)) => recovery::run(options),
        Some(Child::Scheduler(options)) => scheduler::run(options),
        Some(Child::State) => state::run(),
        Some(Child::Windows(options)) => windows::run(options),
        Some(Child::Peer(part)) => peers::play(part),
        None => compare(&options),
    };
    outcome.inspect_err(|error| eprintln!("error: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn compare(options: &Options) -> Result<()> {
    let rows = choose(&options.rows)?;
    if options.list {
        rows.iter().for_each(|row| println!("{}", row.name));
        return Ok(());
    }
    let work = Workload::generate(env::current_exe()?.with_file_name("gale"), options.lines.get(), options.words);
    let mut table: Vec<_> =
        rows.iter().map(|row| Series { name: &row.name, baseline: row.baseline, runs: Vec::new() }).collect();
    for round in 1..=options.rounds.get() {
        for (row, series) in rows.iter().zip(&mut table) {
            eprint!("round {round} of {}: {} ", options.rounds, row.name);
            let run = (row.run)(&work)?;
            eprintln!("{:.3} million words/s", table::millions_a_second(&run));
            series.runs.push(run);
        }
    }
    let cores = std::thread::available_parallelism()?;
    println!("{} words on {cores} cores; median (range) of {} rounds.\n", work.words(), options.rounds);
    print!("{}", table::render(&table));
    Ok(())
}

fn choose(patterns: &[String]) -> Result<Vec<Row>> {
    let mut rows = rows::all();
    if let Some(unknown) = patterns.iter().find(|pattern| !rows.iter().any(|row| row.name.contains(*pattern))) {
        return Err(format!("no row's name contains `{unknown}`; --list shows them").into());
    }
    let is_named = |row: &Row| patterns.is_empty() || patterns.iter().any(|pattern| row.name.contains(pattern));
    let baselines: Vec<_> = rows.iter().filter(|row| is_named(row)).map(|row| row.baseline).collect();
    rows.retain(|row| is_named(row) || baselines.contains(&row.name.as_str()));
    Ok(rows)
}
