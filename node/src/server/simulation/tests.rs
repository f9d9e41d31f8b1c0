//! The scenarios.

use std::ops::Range;
use std::time::Duration;

use futures_util::{StreamExt, stream};

use super::faults::Fault;
use super::load::Load;
use super::run::Run;
use super::world::{self, Scenario};
use super::{clients, system};

const QUICK_SEEDS: Range<u64> = 0..16;
const STORM: Duration = Duration::from_secs(16);

/// How a seed went.
#[derive(Debug, PartialEq)]
struct Story {
    digest: u64,
    entries: u64,
    healed_in: Duration,
}

/// Runs a seed, and gives the message of the check that failed, if one did.
fn simulate(seed: u64, has_cheats: bool) -> Result<Story, String> {
    system::seeded(seed, || {
        let (machines, voters) = fastrand::choice([(3, 3), (3, 3), (3, 3), (4, 3), (5, 5)]).unwrap();
        let (slots, topologies) = (fastrand::u32(2..=4), fastrand::usize(1..=4));
        let kind = fastrand::u8(..5);
        let (is_gentle, changes_members) = (kind == 0, kind == 1);
        let scenario = Scenario { machines, voters, slots, topologies, is_gentle, changes_members, has_cheats };
        tracing::info!("* seed {seed}: {scenario:?}");
        let mut run = Run::start(scenario, Some(fastrand::u64(10..100)));
        run.storm(STORM);
        let healed_in = run.heal();
        world::with(|world| Story { digest: world.digest(), entries: world.history.entries(), healed_in })
    })
}

#[test]
fn every_seed_keeps_the_invariants_and_heals() {
    if std::env::var_os("GALE_LOG").is_some() {
        gale_dataplane::init_logging();
    }
    let seeds = std::env::var("SIMULATION_SEEDS").map_or(QUICK_SEEDS, |text| {
        let (first, end) = text.split_once("..").unwrap_or(("0", &text));
        first.parse().unwrap()..end.parse().unwrap()
    });
    let (mut failed, mut entries, mut slowest) = (Vec::new(), 0, (Duration::ZERO, 0));
    for seed in seeds.clone() {
        if seed > seeds.start && seed % 500 == 0 {
            println!("at seed {seed}, {} have failed", failed.len());
        }
        match simulate(seed, false) {
            Ok(story) => (entries, slowest) = (entries + story.entries, slowest.max((story.healed_in, seed))),
            Err(cause) => failed.push(format!("SIMULATION_SEEDS={seed}..{}: {cause}", seed + 1)),
        }
    }
    println!("seeds {seeds:?} committed {entries} entries; seed {} healed slowest, in {:?}", slowest.1, slowest.0);
    assert!(failed.is_empty(), "{} seeds failed:\n{}", failed.len(), failed.join("\n"));
}

#[test]
fn a_seed_replays_exactly() {
    let stories = || Vec::from_iter((100..103).map(|seed| simulate(seed, false).unwrap()));
    let first = stories();
    assert_eq!(first, stories());
    assert_ne!(first[0].digest, first[1].digest);
}

#[test]
fn a_stale_share_in_a_checkpoint_is_noticed() {
    let (seed, cause) = (0..100).find_map(|seed| Some((seed, simulate(seed, true).err()?))).expect("no seed failed");
    assert!(cause.contains("a stale worker or attempt has completed a checkpoint"), "{cause}");
    assert_eq!(simulate(seed, true), Err(cause));
}

#[test]
fn a_large_cluster_reports_the_leaders_load_and_outlives_the_leader() {
    let size = std::env::var("SIMULATION_SIZE").unwrap_or_else(|_| "11,12".to_owned());
    let (machines, topologies) = size.split_once(',').expect("SIMULATION_SIZE is NODES,TOPOLOGIES");
    let (machines, topologies): (usize, usize) = (machines.parse().unwrap(), topologies.parse().unwrap());
    let slots = (2 * topologies).div_ceil(machines) as u32 + 2;
    let scenario = Scenario {
        machines,
        voters: machines.min(5),
        slots,
        topologies,
        is_gentle: false,
        changes_members: false,
        has_cheats: false,
    };
    let simulation = || {
        let mut run = Run::start(scenario, None);
        println!("{machines} nodes formed a cluster in {:?}", run.heal());
        let node = world::with(|world| world.machines[0].node.clone()).unwrap();
        run.on_node(0, async move {
            let submit = |number| clients::submit(&node, clients::submission(&format!("steady{number}"), 2));
            let mut answers = stream::iter(0..topologies).map(submit).buffer_unordered(200);
            while let Some(is_acknowledged) = answers.next().await {
                assert!(is_acknowledged);
            }
        });
        println!("{topologies} topologies of 2 workers ran {:?} after the last was submitted", run.heal());

        let load = Load::measure(&mut run, Duration::from_secs(4));
        println!("{load}");
        assert!(
            load.entries >= topologies as u64 && load.meter.received.messages > 0 && !load.meter.deciding.is_zero()
        );

        let leader = world::with(|world| world.leader()).unwrap();
        run.inflict(Fault::KillMachines(vec![leader]), Duration::from_secs(5));
        run.pass(Duration::from_secs(5));
        println!("the leader's machine was down for 5s, and all was whole {:?} later", run.heal());
    };
    system::seeded(0, simulation).unwrap();
}
