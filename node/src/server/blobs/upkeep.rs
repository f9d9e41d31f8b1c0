//! Keeps a node's blobs in line with Raft: unused ones go, and a voter fetches those that it lacks.

use std::collections::HashSet;
use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::time::{sleep, timeout};

use super::fetch_piece;
use crate::server::{Node, blocking, folders};

/// Every checkpoint changes the state, so sweeps are spaced.
const SHORTEST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// Runs for as long as the node does. The replica must have caught up first.
pub async fn upkeep(node: &Arc<Node>) -> Infallible {
    tokio::select! {
        never = sweep(node) => never,
        never = repair(node) => never,
    }
}

async fn sweep(node: &Arc<Node>) -> Infallible {
    let mut states = node.replica.state();
    loop {
        let (sweeper, state) = (node.clone(), states.borrow_and_update().clone());
        if let Err(error) = blocking(move || sweeper.blobs.sweep(&state, Instant::now())).await {
            tracing::warn!("cannot remove unused blobs: {error}");
        }
        sleep(SHORTEST_PAUSE).await;
        let _ = timeout(LONGEST_PAUSE, states.changed()).await;
    }
}

/// Without this, what was stored while a voter was away would survive one failure fewer.
async fn repair(node: &Node) -> Infallible {
    loop {
        if node.status().members.iter().any(|peer| peer.id == node.member.id && peer.voter) {
            let (state, folder) = (node.state(), node.folders.blobs());
            let present = blocking(move || Ok(folders::entries(&folder).collect::<HashSet<PathBuf>>())).await;
            let present = present.unwrap_or_default();
            let mut lacking: Vec<_> = state.pieces().collect();
            lacking.retain(|piece| !present.contains(&node.blobs.path(&piece.hash)));
            for piece in lacking {
                if let Err(error) = fetch_piece(node, piece).await {
                    tracing::debug!("cannot copy a blob to this node: {error}");
                }
            }
        }
        sleep(LONGEST_PAUSE).await;
    }
}
