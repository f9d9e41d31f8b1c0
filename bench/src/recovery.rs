//! How long a cluster of three takes to recover from each kind of death.

use std::num::NonZeroUsize;
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use gale_tests::{Cluster, Sandbox, Status, Topology, wait_for};
use serde_json::json;

use crate::Result;
use crate::cluster::TOPOLOGY;

/// A new leader judges nobody for 3.5 s, which must not carry over into the next measurement.
const CALM: Duration = Duration::from_secs(4);

/// Heartbeats are this far apart, and a fault should fall anywhere between two.
const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(500);

/// Brings a fault about, and returns when the cluster has recovered.
type Fault = fn(&mut Cluster, &Scene);

const FAULTS: [(&str, &str, Fault); 6] = [
    ("A worker is killed", "Tuples flow again", kill_worker),
    ("A follower's process is killed and started", "It is ready, with its worker adopted", restart_node),
    ("The leader's process is killed", "A new leader", kill_leader),
    ("All machines are killed and started", "Tuples flow again", restart_all),
    ("A follower's machine dies", "Its tasks run elsewhere", |cluster, scene| {
        kill_machine(cluster, scene, &scene.follower)
    }),
    ("The leader's machine dies", "Its tasks run elsewhere", |cluster, scene| {
        kill_machine(cluster, scene, &scene.leader)
    }),
];

#[derive(clap::Args)]
pub struct Options {
    /// Clusters, each of which meets every fault once.
    #[arg(long, default_value = "5")]
    clusters: NonZeroUsize,
}

/// The cluster just before a fault.
struct Scene {
    leader: String,
    follower: String,
    status: Status,
}

/// Prints a Markdown table. The clusters run side by side, since they mostly wait.
pub fn run(options: &Options) -> Result<()> {
    let gale = &std::env::current_exe()?.with_file_name("gale");
    let count = options.clusters.get();
    let rounds: thread::Result<Vec<Vec<f64>>> = thread::scope(|scope| {
        let start = |round| scope.spawn(move || measure(gale, round as f64 / count as f64));
        let running: Vec<_> = (0..count).map(start).collect();
        running.into_iter().map(|round| round.join()).collect()
    });
    let rounds = rounds.map_err(|_| "a cluster did not recover")?;
    println!("| Fault | Until | Median, s | Worst of {count}, s |\n|---|---|--:|--:|");
    for (row, (fault, until, _)) in FAULTS.iter().enumerate() {
        let mut seconds: Vec<f64> = rounds.iter().map(|round| round[row]).collect();
        seconds.sort_by(f64::total_cmp);
        println!("| {fault} | {until} | {:.1} | {:.1} |", seconds[count / 2], seconds[count - 1]);
    }
    Ok(())
}

/// The seconds that each fault takes. `phase`, from 0 to 1, sets this cluster's faults apart from the others'.
fn measure(gale: &Path, phase: f64) -> Vec<f64> {
    thread::sleep(CALM.mul_f64(phase));
    let mut cluster = Cluster::start(Sandbox::new(gale), 3);
    let topology = Topology::new(TOPOLOGY)
        .spout("words", "generator", json!({ "length": 1, "rate": 1000 }))
        .bolt("count", "count", json!({ "by": ["line"], "emit": "final" }))
        .fields("words", "count", &["line"])
        .parallelism(&[("words", 3), ("count", 3)])
        .workers(3);
    let time = |(_, _, fault): &(&str, &str, Fault)| {
        // Workers do not move back by themselves, so each fault gets a new topology with one on each node.
        cluster.api().post("/api/v1/topology?fresh=true", topology.to_string()).has_status(201);
        thread::sleep(CALM + HEARTBEAT_INTERVAL.mul_f64(phase));
        let status = cluster.wait_for_flow(TOPOLOGY, "count");
        let scene = Scene { leader: cluster.leader(), follower: cluster.follower(), status };
        thread::sleep(HEARTBEAT_INTERVAL.mul_f64(phase));
        let began = Instant::now();
        fault(&mut cluster, &scene);
        let seconds = began.elapsed().as_secs_f64();

        for name in cluster.names() {
            if !cluster.node(&name).is_up() {
                cluster.restart(&name);
            }
        }
        cluster.wait_until_settled();
        cluster.gale(&format!("kill {TOPOLOGY} -w 0")).succeeds();
        wait_for("the topology is gone", || cluster.status(TOPOLOGY), |now| now.state().is_empty());
        seconds
    };
    FAULTS.iter().map(time).collect()
}

fn kill_worker(cluster: &mut Cluster, scene: &Scene) {
    cluster.kill_worker(&scene.status.worker_of("count"));
    wait_for_new_flow(cluster, scene);
}

fn restart_node(cluster: &mut Cluster, scene: &Scene) {
    cluster.restart(&scene.follower);
    let node = cluster.node(&scene.follower);
    wait_for("the node is ready", || node.api().get("/healthz").json(), |health| health["ready"] == true);
    assert_eq!(cluster.status(TOPOLOGY).workers(), scene.status.workers());
}

fn kill_leader(cluster: &mut Cluster, scene: &Scene) {
    cluster.kill_node(&scene.leader);
    cluster.leader();
}

fn restart_all(cluster: &mut Cluster, scene: &Scene) {
    cluster.names().iter().for_each(|name| cluster.kill_machine(name));
    cluster.names().iter().for_each(|name| cluster.restart(name));
    wait_for_new_flow(cluster, scene);
}

fn kill_machine(cluster: &mut Cluster, scene: &Scene, name: &str) {
    cluster.kill_machine(name);
    wait_for_new_flow(cluster, scene);
}

/// Waits for a new attempt whose counts rise. It asks the tasks, since their reports come only twice a second.
fn wait_for_new_flow(cluster: &Cluster, scene: &Scene) {
    let attempt = |status: &Status| status.0["attempt"].as_u64();
    cluster.wait_until(TOPOLOGY, "has a new attempt", |now| {
        now.has_all_workers() && attempt(now) > attempt(&scene.status)
    });
    let path = format!("/api/v1/topology/{TOPOLOGY}/state/count?top=1");
    let mut least = u64::MAX;
    let rises = |count: &Option<u64>| {
        count.is_some_and(|count| {
            least = least.min(count);
            count > least
        })
    };
    wait_for("counts rise", || cluster.api().get(&path).json()["entries"][0]["value"].as_u64(), rises);
}
