//! A planned stop: what a node hands to the others before it goes.

use std::sync::Arc;
use std::time::Duration;

use gale_raft::state::{ClusterState, RosterCommand};
use tokio::time::{sleep, timeout};

use super::{Node, heartbeat, wall_millis};

/// The most that each step may take. The others may all be stopping too, and they recover without any of it.
const TELL_LIMIT: Duration = Duration::from_secs(3);
const MOVE_LIMIT: Duration = Duration::from_millis(500);
const RESIGN_LIMIT: Duration = Duration::from_secs(3);

/// When all nodes stop together, each needs the others for a moment to say so.
const LINGER: Duration = Duration::from_millis(150);

/// Hands over the lead, and this node's seats unless its workers stay.
pub async fn hand_over(node: &Arc<Node>, keeps_workers: bool) {
    if node.status().leader.is_none() {
        return;
    }
    let steps = async {
        if !keeps_workers {
            give_up_seats(node).await;
        }
        let _ = timeout(RESIGN_LIMIT, node.replica.resign()).await;
        if node.status().members.len() > 1 {
            sleep(LINGER).await;
        }
    };
    // Workers report through this node until it has gone.
    tokio::select! {
        () = steps => {}
        never = heartbeat::run(node) => match never {},
    }
}

async fn give_up_seats(node: &Node) {
    let stopping = RosterCommand::Stopping { id: node.member.id, at_millis: wall_millis() };
    if !matches!(timeout(TELL_LIMIT, node.replica.write(stopping.into())).await, Ok(Ok(_))) {
        tracing::info!("no majority heard that this node is stopping");
    } else if node.replica.is_leader() {
        // This leader knows where there is room, and the next has yet to learn.
        let is_over = |state: &Arc<ClusterState>| {
            let running = state.topologies.values().filter(|record| record.status.wants_workers());
            let has_seats = running.flat_map(|record| record.workers()).any(|(_, name, _)| name == node.member.name);
            !has_seats || !state.members.keys().any(|name| state.takes_workers(name))
        };
        let _ = timeout(MOVE_LIMIT, node.replica.state().wait_for(is_over)).await;
    }
}
