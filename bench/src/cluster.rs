//! Measures a topology on a real node, started afresh for each run.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;
use std::time::{Duration, Instant};

use gale_tests::{Cluster, Sandbox, assert_counts, wait_for, wait_within};

use crate::Result;
use crate::usage::{Usage, cpu_seconds, peak_mib};
use crate::workload::Workload;

/// The name that the topology must have.
pub const TOPOLOGY: &str = "bench";

/// How long any one run may take.
pub const TIME_LIMIT: Duration = Duration::from_secs(1800);

/// Listing processes costs enough to disturb the run if it were done at every poll.
const LISTING_INTERVAL: Duration = Duration::from_millis(500);

/// Runs a topology that writes `{word, count}` rows into a folder. `prepare` is given that folder, and returns
/// the arguments for `gale submit`.
///
/// It is submitted inactive, so that starting its workers is left out. The clock runs from the request that
/// activates it until the API says FINISHED, so it includes writing the counts and the cluster's decisions.
pub fn measure(work: &Workload, prepare: impl Fn(&Sandbox, &Path) -> Vec<OsString>) -> Result<Usage> {
    let cluster = Cluster::start(Sandbox::new(&work.gale), 1);
    let node = cluster.node(&cluster.leader()).process().pid();
    let output = cluster.path("counts");
    cluster.gale("submit --inactive").args(prepare(&cluster, &output)).succeeds();
    let ready = cluster.wait_until(TOPOLOGY, "has all its workers", |status| status.has_all_workers());

    let mut peaks = Peaks { node, listed: None, mib: BTreeMap::new() };
    peaks.sample(&cluster);
    let cpu_before: f64 = cluster.processes().into_iter().filter_map(cpu_seconds).sum();
    let started = Instant::now();
    cluster.api().post(&format!("/api/v1/topology/{TOPOLOGY}/activate"), "").has_status(200);
    let look = || {
        peaks.sample(&cluster);
        cluster.status(TOPOLOGY)
    };
    let end = wait_within(TIME_LIMIT, "the topology ends", look, |now| matches!(now.state(), "FINISHED" | "FAILED"));
    let seconds = started.elapsed().as_secs_f64();
    if end.state() != "FINISHED" {
        return Err(format!("the topology failed: {end:?}").into());
    }

    // A worker's time is added to its node's when the node has waited for it.
    for worker in ready.workers() {
        wait_for("the node has waited for its worker", || cpu_seconds(worker.pid), Option::is_none);
    }
    let cpu_after = cpu_seconds(node).ok_or("the node has exited")?;
    assert_counts(&output, &work.expected);
    Ok(Usage { words: work.words(), seconds, cpu_seconds: cpu_after - cpu_before, peak_mib: peaks.mib.values().sum() })
}

/// The peak memory of each worker and of its children, which can be read only while they live.
struct Peaks {
    node: u32,
    listed: Option<Instant>,
    mib: BTreeMap<u32, f64>,
}

impl Peaks {
    fn sample(&mut self, sandbox: &Sandbox) {
        if self.listed.is_none_or(|listed| listed.elapsed() > LISTING_INTERVAL) {
            self.listed = Some(Instant::now());
            for pid in sandbox.processes().into_iter().filter(|&pid| pid != self.node) {
                self.mib.entry(pid).or_default();
            }
        }
        for (&pid, mib) in &mut self.mib {
            *mib = peak_mib(pid).unwrap_or(*mib);
        }
    }
}
