//! The leader's work: placing workers, noticing deaths, and deciding when a topology is over.

mod absences;
mod changes;
mod expiry;
mod figures;
mod health;
mod ledger;
mod placing;
mod proposal;
mod reconciler;
mod survey;
#[cfg(test)]
mod tests;
mod verdict;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use gale_raft::state::{ClusterState, Command, Outcome, Step};
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;

pub use self::figures::add_task;
pub use self::health::complaint;
pub use self::ledger::{Ledger, Pace, Span, WINDOWS};
pub use self::proposal::Proposal;
pub use self::reconciler::{Nimbus, Presence};
use super::heartbeat::Heartbeat;
use super::{Node, RETRY, wall_millis};

/// A node whose workers are silent too is dead after this long.
pub const SILENCE: Duration = Duration::from_millis(3500);

/// How often deadlines are looked at. Everything else wakes Nimbus at once.
const TICK: Duration = Duration::from_millis(100);

/// The [`Nimbus`] of this node, which acts only while the node leads.
#[derive(Default)]
pub struct Shared {
    nimbus: Mutex<Nimbus>,
    news: Notify,
}

impl Shared {
    pub fn hear(&self, state: &ClusterState, heartbeat: Heartbeat, now: Instant) {
        self.lock().hear(state, heartbeat, now);
        self.news.notify_one();
    }

    pub fn lock(&self) -> MutexGuard<'_, Nimbus> {
        self.nimbus.lock()
    }
}

/// Writes Nimbus's decisions to Raft whenever this node leads.
pub async fn run(node: Arc<Node>) {
    let mut states = node.replica.state();
    loop {
        let (state, status) = (states.borrow_and_update().clone(), node.status());
        if node.replica.is_leader() {
            let commands = node.nimbus.lock().decide(&state, status.members.len(), Instant::now(), wall_millis());
            tokio::select! {
                _ = join_all(commands.into_iter().map(|command| carry_out(&node, command))) => {}
                never = stay_awake(&node) => match never {},
            }
        } else if status.leader.is_some_and(|leader| leader.id != status.id) {
            *node.nimbus.lock() = Nimbus::default();
        }
        tokio::select! {
            Ok(()) = states.changed() => {}
            () = node.nimbus.news.notified() => {}
            () = tokio::time::sleep(TICK) => {}
        }
    }
}

/// A slow disk holds up decisions but not heartbeats, so waiting for it is no stall.
async fn stay_awake(node: &Node) -> Infallible {
    loop {
        tokio::time::sleep(TICK).await;
        if node.replica.is_leader() {
            node.nimbus.lock().stay_awake(Instant::now());
        }
    }
}

async fn carry_out(node: &Node, command: Command) {
    let description = describe(&command);
    match node.replica.write(command).await {
        Ok(Outcome::Refused(_)) => {}
        Ok(_) => description.into_iter().for_each(|description| tracing::info!("{description}")),
        Err(error) => {
            tracing::warn!("cannot record a decision: {error}");
            tokio::time::sleep(RETRY).await;
        }
    }
}

fn describe(command: &Command) -> Option<String> {
    Some(match command {
        Command::Assign { topology, placement, .. } => {
            let nodes: Vec<&str> = placement.workers.iter().map(|slot| slot.node.as_str()).collect();
            format!("{topology}: placed on {}", nodes.join(", "))
        }
        Command::Evict { topology, victims } => {
            format!("{topology}: evicted {}", Vec::from_iter(victims.iter().map(|(id, _)| id.as_str())).join(", "))
        }
        Command::Vacate { worker, cause, .. } => format!("{}: lost worker {}: {cause}", worker.topology, worker.index),
        Command::RollBack { topology, cause, .. } => format!("{topology}: rolling back: {cause}"),
        Command::Finish { topology, .. } => format!("{topology}: finished"),
        Command::Fail { topology, cause, .. } => format!("{topology}: failed: {cause}"),
        Command::Remove { topology, .. } => format!("{topology}: removed"),
        Command::Change { topology, version, step } => match step {
            Step::Begin(intent) => format!("{topology}: version {version} is asked for: {}", intent.summary),
            Step::Place { .. } | Step::Drain => return None,
            Step::Switch { .. } => format!("{topology}: version {version} has taken over"),
            Step::Conclude => format!("{topology}: version {version} is healthy"),
            Step::Abandon { cause, .. } | Step::Retreat { cause, .. } => {
                format!("{topology}: version {version} is given up: {cause}")
            }
        },
        Command::Expire { topology } => format!("{topology}: its kept state has expired"),
        _ => return None,
    })
}
