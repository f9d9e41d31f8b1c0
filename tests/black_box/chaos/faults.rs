//! The faults, each of which lasts a random while and is then undone.

use std::fs;
use std::thread::sleep;
use std::time::Duration;

use fastrand::Rng;
use gale_tests::{Cluster, Signal};

use super::{ELDER, jobs};

#[derive(Clone, Copy, Debug)]
enum Fault {
    KillWorker,
    FreezeWorker,
    KillNode,
    StopNode,
    KillMachine,
    FreezeMachine,
    LoseDisk,
    LoseQuorum,
    CutAllPower,
    Isolate,
    CutOneWay,
    Flap,
    CutLinks,
    BreakLinks,
    Rebalance,
}

const FAULTS: [Fault; 15] = {
    use Fault::*;
    [
        KillWorker,
        FreezeWorker,
        KillNode,
        StopNode,
        KillMachine,
        FreezeMachine,
        LoseDisk,
        LoseQuorum,
        CutAllPower,
        Isolate,
        CutOneWay,
        Flap,
        CutLinks,
        BreakLinks,
        Rebalance,
    ]
};

/// Causes one fault, undoes it, and describes it.
pub fn strike(cluster: &mut Cluster, random: &mut Rng, spares_elder: bool) -> String {
    let mut nodes = cluster.names();
    random.shuffle(&mut nodes);
    let (one, other) = (nodes[0].clone(), nodes[1].clone());
    let mortals: Vec<_> = nodes.iter().filter(|node| !spares_elder || *node != ELDER).collect();
    // From too short to be noticed, to long enough for work to move.
    let time = Duration::from_millis(random.u64(100..9000));
    let (fault, job) = (FAULTS[random.usize(..FAULTS.len())], jobs::NAMES[random.usize(..2)]);
    let (choice, tasks) = (random.usize(..6), random.u32(1..=4));
    let worker = |cluster: &Cluster| {
        let node = cluster.node(&one).process().pid();
        let workers: Vec<_> = cluster.processes_on(&one).into_iter().filter(|pid| *pid != node).collect();
        workers.get(choice % workers.len().max(1)).copied()
    };
    let for_a_while = |cluster: &mut Cluster, victims: &[&String], harm: fn(&mut Cluster, &str)| {
        victims.iter().for_each(|node| harm(cluster, node));
        sleep(time);
        victims.iter().for_each(|node| cluster.restart(node));
        format!("{victims:?} for {time:?}")
    };
    let until_healed = |cluster: &Cluster| {
        sleep(time);
        cluster.network().heal();
        format!("{one} and {other} for {time:?}")
    };

    let details = match fault {
        Fault::KillWorker => {
            worker(cluster).into_iter().for_each(|pid| cluster.kill_if_running(pid));
            one.clone()
        }
        Fault::FreezeWorker => {
            let victim = worker(cluster);
            victim.into_iter().for_each(|pid| cluster.signal_if_running(pid, Signal::STOP));
            sleep(time);
            victim.into_iter().for_each(|pid| cluster.signal_if_running(pid, Signal::CONT));
            format!("{one} for {time:?}")
        }
        Fault::KillNode => for_a_while(cluster, &mortals[..1], Cluster::kill_node),
        Fault::StopNode => for_a_while(cluster, &mortals[..1], |cluster, node| {
            cluster.signal_if_running(cluster.node(node).process().pid(), Signal::TERM);
        }),
        Fault::KillMachine => for_a_while(cluster, &mortals[..1], Cluster::kill_machine),
        Fault::LoseQuorum => for_a_while(cluster, &mortals[..2], Cluster::kill_machine),
        Fault::CutAllPower => for_a_while(cluster, &mortals, Cluster::kill_machine),
        Fault::LoseDisk => {
            // Two disks lost before the cluster has mended are more than three nodes can promise to survive.
            jobs::wait_until_well(cluster);
            let details = for_a_while(cluster, &mortals[..1], |cluster, node| {
                cluster.kill_machine(node);
                fs::remove_dir_all(cluster.home(node).join("data")).unwrap();
            });
            jobs::wait_until_well(cluster);
            details
        }
        Fault::FreezeMachine => {
            cluster.freeze_machine(&one);
            sleep(time);
            cluster.thaw_machine(&one);
            format!("{one} for {time:?}")
        }
        Fault::Isolate => {
            cluster.network().isolate(&one);
            until_healed(cluster)
        }
        Fault::CutOneWay => {
            cluster.network().cut_one_way(&one, &other);
            until_healed(cluster)
        }
        Fault::CutLinks => {
            cluster.network().cut_links(&one, &other);
            until_healed(cluster)
        }
        Fault::Flap => {
            for _ in 0..4 {
                cluster.network().isolate(&one);
                sleep(time / 5);
                cluster.network().heal();
                sleep(time / 20);
            }
            format!("{one} for {time:?}")
        }
        Fault::BreakLinks => {
            cluster.network().break_links();
            String::new()
        }
        Fault::Rebalance => {
            let body = serde_json::json!({ "rebalanceOptions": { "executors": { "count": tasks } } });
            let reply =
                cluster.node(&one).api().post(&format!("/api/v1/topology/{job}/rebalance/30"), body.to_string());
            format!("{job} to {tasks} tasks, with the status {}", reply.status)
        }
    };
    format!("{fault:?} {details}")
}
