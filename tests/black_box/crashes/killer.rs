//! Runs a topology to its end while killing its workers at seeded moments.

use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use fastrand::Rng;
use gale_tests::{Cluster, Status, Topology, files_under};

use super::INTERVAL;

/// How long a run's input should last.
pub const SECONDS: f64 = 1.5;

/// `CRASH_SEEDS` is a number of seeds, or a range such as `17..18`.
pub fn seeds() -> impl Iterator<Item = u64> {
    let given = std::env::var("CRASH_SEEDS").unwrap_or_else(|_| "3".to_owned());
    let (first, end) = given.split_once("..").unwrap_or(("0", &given));
    (first.parse().unwrap()..end.parse().unwrap()).inspect(|seed| eprintln!("seed {seed}"))
}

fn workers(cluster: &Cluster) -> Vec<u32> {
    let nodes: Vec<_> = cluster.names().iter().map(|name| cluster.node(name).process().pid()).collect();
    cluster.processes().into_iter().filter(|pid| !nodes.contains(pid)).collect()
}

/// Watches for something to change, more closely than `wait_for` does. Near the end it may never do so.
fn await_change<T: PartialEq>(mut look: impl FnMut() -> T) {
    let (before, since) = (look(), Instant::now());
    while look() == before && since.elapsed().as_secs_f64() < SECONDS {
        sleep(Duration::from_millis(1));
    }
}

/// Submits a topology that writes below `output`, kills up to five of its workers, and returns how it FINISHED.
pub fn run(cluster: &Cluster, name: &str, topology: Topology, output: &Path, random: &mut Rng) -> Status {
    cluster.submit(topology.workers(random.u32(1..=3)).config(INTERVAL, random.u32(10..120)));
    cluster.wait_until(name, "has its workers", Status::has_all_workers);
    let committed = || files_under(output).iter().filter(|file| file.extension().unwrap() == "jsonl").count();
    for _ in 0..random.usize(2..=5) {
        // With checkpoints this frequent, a pause often ends inside one. The others aim at commits and restores.
        let (aim, choice) = (random.u8(..3), random.usize(..6));
        match aim {
            0 => await_change(committed),
            1 => sleep(Duration::from_millis(random.u64(..600))),
            _ => sleep(Duration::from_millis(random.u64(..60))),
        }
        let running = workers(cluster);
        let Some(&victim) = running.get(choice % running.len().max(1)) else { continue };
        cluster.kill_if_running(victim);
        await_change(|| workers(cluster).iter().any(|pid| !running.contains(pid)));
    }
    let finished = cluster.wait_for_state(name, "FINISHED");
    assert!(finished.0["attempt"].as_u64() > Some(1), "no kill had any effect: {finished:?}");
    eprintln!("{name}: attempt {}, checkpoint {}", finished.0["attempt"], super::checkpoint(&finished));
    cluster.gale(&format!("kill {name}")).succeeds();
    finished
}
