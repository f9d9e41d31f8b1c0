//! Busy CPUs, slow disks and clocks that jump are taken for neither a death nor the loss of the leader.

use std::collections::BTreeSet;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::time::Instant;

use super::*;
use crate::cluster;

const HOUR: i64 = 3600;

/// Restarts every node with `strain.c` loaded.
fn load_shim(cluster: &mut Cluster) {
    let (source, library) = (cluster.write("strain.c", include_str!("strain.c")), cluster.path("strain.so"));
    cluster.program("cc").args(["-shared", "-fPIC", "-o"]).args([&library, &source]).arg("-ldl").succeeds();
    for name in cluster.names() {
        let settings = cluster.write(&format!("strain-{name}"), [0; 16]);
        cluster.set_environment(&name, "STRAIN", settings);
        cluster.set_environment(&name, "LD_PRELOAD", &library);
        cluster.restart(&name);
    }
    cluster.wait_until_settled();
}

fn strain(cluster: &Cluster, node: &str, sync_time: Duration, clock_seconds: i64) {
    let settings = [sync_time.as_millis() as i64, clock_seconds].map(i64::to_ne_bytes).concat();
    let file = File::options().write(true).open(cluster.path(&format!("strain-{node}"))).unwrap();
    file.write_all_at(&settings, 0).unwrap();
}

/// The Raft terms in which any node has known a leader.
fn terms(cluster: &Cluster) -> BTreeSet<String> {
    node_logs(cluster).split_whitespace().filter(|word| word.starts_with("term=")).map(str::to_owned).collect()
}

#[test]
fn no_worker_is_given_up_and_no_election_is_held_under_strain() {
    let mut cluster = cluster(3);
    load_shim(&mut cluster);
    cluster.submit(tally(&cluster, "tally", 3));
    let before = wait_for_progress(&cluster, "tally");
    let (leader, terms_before) = (cluster.leader(), terms(&cluster));
    assert!(!terms_before.is_empty());

    let threads = 4 * std::thread::available_parallelism().unwrap().get() as u32;
    let greedy = Topology::endless("greedy").option("lines", "rate", 1e9);
    cluster.submit(greedy.parallelism(&[("lines", threads.min(32)), ("split", threads.min(32))]));
    cluster.wait_for_flow("greedy", "split");
    for hours in [12, -12] {
        for name in cluster.names() {
            strain(&cluster, &name, Duration::ZERO, if name == leader { hours * HOUR } else { -hours * HOUR });
        }
        wait_for_progress(&cluster, "tally");
    }
    let age = cluster.status("tally").0["uptimeSeconds"].as_i64();
    assert_eq!(age, Some(0), "the leader's clock is before the submit");
    cluster.api().post("/api/v1/topology/greedy/kill/0", "").has_status(200);

    // Longer than a leader's lease.
    let sync_time = Duration::from_millis(1500);
    cluster.names().iter().for_each(|name| strain(&cluster, name, sync_time, 0));
    let began = Instant::now();
    cluster.api().post("/api/v1/topology/tally/activate", "");
    assert!(began.elapsed() >= sync_time, "the disks are not slow");
    sleep(PAST_JUDGEMENT);
    cluster.names().iter().for_each(|name| strain(&cluster, name, Duration::ZERO, 0));

    let after = wait_for_progress(&cluster, "tally");
    assert_eq!((after.workers(), &after.0["attempt"]), (before.workers(), &before.0["attempt"]));
    assert_eq!(terms(&cluster), terms_before);
    assert_exact(&cluster, "tally");
}
