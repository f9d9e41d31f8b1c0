//! Runs topologies to their end while killing their workers at seeded moments.

use std::ops::Range;
use std::thread::sleep;
use std::time::{Duration, Instant};

use fastrand::Rng;
use gale_tests::{Cluster, Status, Topology};
use serde_json::json;

use super::INTERVAL;
use super::steps::{LOG_LEVELS, STEPS, Steps};

/// How long a run's input should last.
pub const SECONDS: f64 = 1.5;
/// A step takes about a millisecond, so a kill that is aimed at one may miss it.
const MOST_EXTRA_SEEDS: u64 = 50;

pub struct Killer {
    seeds: Range<u64>,
    kills: usize,
    /// How many workers have died in each of the [`STEPS`].
    hits: [usize; 3],
}

impl Killer {
    /// `CRASH_SEEDS` is a number of seeds, or a range such as `17..18`.
    pub fn new() -> Self {
        let given = std::env::var("CRASH_SEEDS").unwrap_or_else(|_| "2".to_owned());
        let (first, end) = given.split_once("..").unwrap_or(("0", &given));
        Self { seeds: first.parse().unwrap()..end.parse().unwrap(), kills: 0, hits: [0; 3] }
    }

    /// The seeds that were asked for, and then more until every step has been hit.
    pub fn next_seed(&mut self) -> Option<u64> {
        let (seed, hits) = (self.seeds.start, STEPS.iter().zip(self.hits).collect::<Vec<_>>());
        eprintln!("{} kills before seed {seed}, with these hits: {hits:?}", self.kills);
        assert!(seed < self.seeds.end + MOST_EXTRA_SEEDS, "a step was never hit: {hits:?}");
        self.seeds.start += 1;
        (seed < self.seeds.end || self.hits.contains(&0)).then_some(seed)
    }

    /// Submits a topology, kills up to six of its workers, and returns how it FINISHED.
    pub fn run(&mut self, cluster: &Cluster, name: &str, topology: Topology, random: &mut Rng) -> Status {
        let topology = topology.config("topology.environment", json!({ "GALE_LOG": LOG_LEVELS }));
        cluster.submit(topology.workers(random.u32(1..=3)).config(INTERVAL, random.u32(10..120)));
        cluster.wait_until(name, "has its workers", Status::has_all_workers);
        let (mut steps, mut victims) = (Steps::default(), Vec::new());
        steps.find_logs(cluster, name);
        // Only a kill after a checkpoint leads to a restore.
        let mut aims = vec![None, Some("checkpoint"), Some("commit")];
        random.shuffle(&mut aims);
        aims.insert(aims.iter().position(|aim| *aim == Some("commit")).unwrap() + 1, Some("restore"));
        aims.extend(vec![None; random.usize(..3)]);
        for aim in aims {
            let victim = match aim {
                Some(step) => watch(|| steps.inside(step).into_iter().find(|pid| !victims.contains(pid))),
                None => {
                    sleep(Duration::from_millis(random.u64(..400)));
                    let running = workers(cluster);
                    running.get(random.usize(..6) % running.len().max(1)).copied()
                }
            };
            victim.into_iter().for_each(|victim| cluster.kill_if_running(victim));
            victims.extend(victim);
        }
        let finished = cluster.wait_for_state(name, "FINISHED");
        self.kills += victims.len();
        for (step, hits) in STEPS.iter().zip(&mut self.hits) {
            *hits += steps.inside(step).iter().filter(|pid| victims.contains(pid)).count();
        }
        cluster.gale(&format!("kill {name}")).succeeds();
        finished
    }
}

fn workers(cluster: &Cluster) -> Vec<u32> {
    let nodes: Vec<_> = cluster.names().iter().map(|name| cluster.node(name).process().pid()).collect();
    cluster.processes().into_iter().filter(|pid| !nodes.contains(pid)).collect()
}

/// Watches for something more closely than `wait_for` does. Near the end of a run it may never come.
fn watch<T>(mut look: impl FnMut() -> Option<T>) -> Option<T> {
    let since = Instant::now();
    while since.elapsed().as_secs_f64() < SECONDS {
        match look() {
            None => sleep(Duration::from_micros(100)),
            found => return found,
        }
    }
    None
}
