//! The people who use the cluster. Each node has one, who writes what an API call would.

use std::sync::Arc;

use gale_raft::state::{Command, Origin, Outcome, Submission, TopologyRecord};
use gale_topology::Config;
use gale_wire::api::RebalanceOptions;
use tokio::time::sleep;

use super::world::{self, some_millis};
use crate::server::changes::{self, Terms, Wish};
use crate::server::{Node, fixtures, wall_millis};

/// A topology whose name starts with this has an end.
pub const FINITE: &str = "finite";

/// One whose name starts with this takes no checkpoints.
const STATELESS: &str = "stateless";

pub async fn run(node: Arc<Node>) {
    loop {
        sleep(some_millis(100..3000)).await;
        let Some(scenario) = world::with(|world| world.has_clients.then_some(world.scenario)) else { continue };
        let number = fastrand::usize(..scenario.topologies);
        let name = format!("{}{number}", ["steady", STATELESS, "steady", FINITE][number % 4]);
        match node.state().named(&name) {
            Some(record) => manage(&node, record).await,
            None => drop(submit(&node, submission(&name, fastrand::u32(1..=3))).await),
        }
    }
}

pub fn submission(name: &str, workers: u32) -> Submission {
    let plain = if name.starts_with(STATELESS) { fixtures::submission } else { fixtures::stateful_submission };
    Submission { request: fastrand::u64(..).to_string(), at_millis: wall_millis(), ..plain(name, workers) }
}

/// Says whether it was acknowledged.
pub async fn submit(node: &Node, submission: Submission) -> bool {
    let is_kept = node.state().kept.contains_key(&submission.spec.topology().name);
    let origin = if is_kept && fastrand::bool() { Origin::Resume } else { Origin::Fresh };
    let command = Command::Submit { submission: Arc::new(submission), active: true, origin };
    let Ok(Outcome::Submitted { id }) = node.replica.write(command).await else { return false };
    world::with(|world| {
        world.note(format_args!("{id} is submitted"));
        world.history.submitted.insert(id);
    });
    true
}

async fn manage(node: &Arc<Node>, record: &TopologyRecord) {
    let topology = record.id.clone();
    match fastrand::u8(..10) {
        0 => kill(node, topology).await,
        1 => drop(node.replica.write(Command::SetActive { topology, active: fastrand::bool() }).await),
        2 => {
            let number = record.checkpoint_number() + 2;
            drop(node.replica.write(Command::WantCheckpoint { topology, number }).await);
        }
        3..=4 if !world::with(|world| world.scenario.is_gentle) => change(node, record).await,
        _ => read(node).await,
    }
}

async fn change(node: &Arc<Node>, record: &TopologyRecord) {
    let settings = Config::from([("greeting".to_owned(), fastrand::u32(..).into())]);
    let (what, wish) = match fastrand::u8(..6) {
        0..=2 => {
            let (num_workers, reassign) = (Some(fastrand::u32(1..=3)), fastrand::bool());
            ("rebalanced", Wish::Rebalance(RebalanceOptions { num_workers, reassign, ..Default::default() }))
        }
        3 => ("given new settings", Wish::Configure(settings)),
        4 => ("updated", Wish::Restart(settings)),
        _ => ("rolled back", Wish::Rollback(None)),
    };
    let (wait, request) = (Some(some_millis(0..5000)), Some(fastrand::u64(..).to_string()));
    if changes::ask(node, &record.id, wish, Terms { wait, request, ..Terms::default() }).await.is_ok() {
        world::with(|world| world.note(format_args!("{} is being {what}", record.id)));
    }
}

async fn kill(node: &Node, id: String) {
    world::with(|world| world.history.doomed.insert(id.clone()));
    let command = Command::Kill { topology: id.clone(), wait: some_millis(0..5000), at_millis: wall_millis() };
    if node.replica.write(command).await == Ok(Outcome::Done) {
        world::with(|world| {
            world.note(format_args!("{id} is killed"));
            world.history.killed.insert(id);
        });
    }
}

/// A read must show whatever was acknowledged before it began, through any node.
async fn read(node: &Node) {
    let acknowledged = world::with(|world| world.history.submitted.clone());
    if node.replica.sync().await.is_ok() {
        world::check(|world| {
            let missing = world.history.missing(&acknowledged, &node.state());
            assert!(missing.is_none(), "{missing:?} was acknowledged, and a later read lacks it");
        });
    }
}
