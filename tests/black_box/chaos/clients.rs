//! Clients that submit, read and kill topologies through any node, and the check of what they were told.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::sleep;
use std::time::Duration;

use fastrand::Rng;
use gale_tests::{Cluster, Http, Reply, Topology, wait_for};

/// One in this many topologies is left alive.
const SURVIVES: u32 = 40;

/// What a client was told about one topology. A request that got no clear answer may or may not have had its effect.
#[derive(Debug)]
pub struct Story {
    name: String,
    submit: u16,
    id: Option<String>,
    /// What a node said of it after that, unless it was of unknown age.
    read: Option<u16>,
    kill: Option<u16>,
}

pub fn run(nodes: &[Http], client: u64, mut random: Rng, is_over: &AtomicBool) -> Vec<Story> {
    let mut history = Vec::new();
    while !is_over.load(Ordering::Relaxed) {
        let name = format!("client{client}x{}", history.len());
        let [first, second, third] = [(); 3].map(|()| &nodes[random.usize(..nodes.len())]);
        // It fits on no node, so it costs no process.
        let submitted = first.submit(Topology::endless(&name).set("split", "cpuLoad", 1_000_000));
        let read = Some(second.get(&format!("/api/v1/topology/{name}"))).filter(|reply| !is_stale(reply));
        let kill = || third.post(&format!("/api/v1/topology/{name}/kill/0"), "").status;
        let kill = (random.u32(..SURVIVES) > 0).then(kill);
        let id = submitted.json()["id"].as_str().map(str::to_owned);
        history.push(Story { name, submit: submitted.status, id, read: read.map(|reply| reply.status), kill });
        sleep(Duration::from_millis(random.u64(..1000)));
    }
    history
}

fn is_stale(reply: &Reply) -> bool {
    reply.json()["stale"] == true
}

pub fn check(cluster: &Cluster, history: &[Story]) {
    let accepted: Vec<_> = history.iter().filter(|story| story.submit == 201).collect();
    eprintln!("the clients sent {} topologies, and {} were accepted", history.len(), accepted.len());
    assert_eq!(accepted.iter().flat_map(|story| &story.id).collect::<BTreeSet<_>>().len(), accepted.len());
    for story in history {
        let now = || cluster.api().get(&format!("/api/v1/topology/{}", story.name));
        // Each name is sent once, so nothing about it gives grounds for a refusal.
        assert!(!(400..500).contains(&story.submit), "{story:?}");
        if story.submit == 201 {
            assert!(story.read != Some(404) && story.kill != Some(404), "it was accepted, and then unknown: {story:?}");
        }
        match (story.submit, story.kill) {
            (_, Some(200)) => drop(wait_for(&format!("{story:?} is gone"), now, |reply| reply.status == 404)),
            (201, None) => {
                let reply = wait_for("a node answers", now, |reply| reply.status < 500 && !is_stale(reply));
                assert_eq!(reply.json()["id"].as_str(), story.id.as_deref(), "it was lost: {story:?}");
            }
            _ => {}
        }
    }
}
