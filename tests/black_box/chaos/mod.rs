//! Random faults against a real cluster with two jobs and some API clients, whose history is checked at the end.

mod clients;
mod faults;
mod jobs;
mod memory;

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;
use gale_tests::{Cluster, wait_for};

use self::memory::Memory;
use crate::sandbox;

/// Its process is never restarted after the first third of a run, so that a leak would show.
const ELDER: &str = "n1";

/// Tells the clients to stop, also when a check has failed.
struct Stop<'a>(&'a AtomicBool);

impl Drop for Stop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

#[test]
fn nothing_is_lost_in_random_faults() {
    let setting = |name, usual: &str| std::env::var(name).unwrap_or_else(|_| usual.to_owned());
    let length = humantime::parse_duration(&setting("CHAOS_TIME", "15s")).unwrap();
    let seed = setting("CHAOS_SEED", "1").parse().unwrap();
    eprintln!("chaos for {length:?} with the seed {seed}");

    let (mut cluster, mut random) = (Cluster::start_on_network(sandbox(), 3, ""), Rng::with_seed(seed));
    let records = jobs::start(&cluster, length);
    let apis: Vec<_> = cluster.names().iter().map(|name| cluster.node(name).api().clone()).collect();
    let (is_over, mut memory, mut count) = (AtomicBool::new(false), Memory::default(), 0);

    let history: Vec<_> = thread::scope(|scope| {
        let stop = Stop(&is_over);
        let client = |number| {
            let (apis, is_over) = (&apis, &is_over);
            scope.spawn(move || clients::run(apis, number, Rng::with_seed(seed + number), is_over))
        };
        let (clients, began) = ([1, 2].map(client), Instant::now());
        while began.elapsed() < length {
            let spares_elder = began.elapsed() > length / 3;
            let fault = faults::strike(&mut cluster, &mut random, spares_elder);
            eprintln!("{:7.1} s: {fault}", began.elapsed().as_secs_f64());
            count += 1;
            // The other faults land while the cluster is still recovering.
            if random.bool() {
                jobs::wait_until_well(&cluster);
                if spares_elder {
                    memory.sample(&cluster);
                }
            }
            thread::sleep(Duration::from_millis(random.u64(..1500)));
        }
        drop(stop);
        clients.into_iter().flat_map(|client| client.join().unwrap()).collect()
    });

    jobs::wait_until_well(&cluster);
    let strays = || {
        let mut known: Vec<_> = cluster.names().iter().map(|name| cluster.node(name).process().pid()).collect();
        known.extend(jobs::NAMES.iter().flat_map(|name| cluster.status(name).workers()).map(|worker| worker.pid));
        cluster.processes().into_iter().filter(|pid| !known.contains(pid)).collect::<Vec<_>>()
    };
    wait_for("no replaced worker lives", strays, Vec::is_empty);
    jobs::finish_and_check(&cluster, records);
    clients::check(&cluster, &history);
    memory.check();
    eprintln!("nothing was lost in {count} faults");
}
