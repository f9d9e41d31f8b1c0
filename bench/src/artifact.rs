//! Submitting a large artifact to three nodes: the time, their memory, and whether anything else noticed.

use std::fs::File;
use std::io::Write;
use std::time::Instant;

use gale_tests::{Cluster, Sandbox, Topology, wait_within};

use crate::Result;
use crate::cluster::TIME_LIMIT;
use crate::usage::peak_mib;

#[derive(clap::Args)]
pub struct Options {
    /// The artifact's size. It does not compress.
    #[arg(long, default_value_t = 1024)]
    mebibytes: u32,
}

/// Prints a Markdown table.
pub fn run(options: &Options) -> Result<()> {
    let cluster = Cluster::start(Sandbox::new(std::env::current_exe()?.with_file_name("gale")), 3);
    cluster.submit(Topology::endless("bystander").workers(3));
    let before = cluster.wait_for_flow("bystander", "split").workers();
    cluster.write("job.json", Topology::endless("job").to_string());
    let (mut file, mut block) = (File::create(cluster.write("resources/model", ""))?, vec![0; 1 << 20]);
    fastrand::fill(&mut block);
    (0..options.mebibytes).try_for_each(|_| file.write_all(&block))?;
    let nodes = || cluster.names().into_iter().map(|name| cluster.node(&name).process());
    let peak = || nodes().filter_map(|node| peak_mib(node.pid())).fold(0.0, f64::max);
    let elections = || nodes().map(|node| node.stderr().matches("the leader is at").count()).max().unwrap_or(0);
    let (at_rest, elected) = (peak(), elections());

    let (began, submit, mut client) = (Instant::now(), cluster.gale("submit job.json").spawn(), 0.0);
    wait_within(TIME_LIMIT, "the submit ends", || peak_mib(submit.pid()).map(|peak| client = peak), Option::is_none);
    submit.succeeds();
    let accepted = began.elapsed().as_secs_f64();
    wait_within(TIME_LIMIT, "it runs", || cluster.status("job"), |status| status.count("split", "acked") > 0);
    let running = began.elapsed().as_secs_f64();

    let after = cluster.wait_for_flow("bystander", "split").workers();
    let restarts = after.iter().filter(|worker| !before.contains(worker)).count();
    println!("| MiB | Accepted s | Running s | Client MiB | Node MiB before | Node MiB after | Elections | Restarts |");
    println!("|--:|--:|--:|--:|--:|--:|--:|--:|");
    let (size, peak, elections) = (options.mebibytes, peak(), elections() - elected);
    println!(
        "| {size} | {accepted:.1} | {running:.1} | {client:.0} | {at_rest:.0} | {peak:.0} | {elections} | {restarts} |"
    );
    Ok(())
}
