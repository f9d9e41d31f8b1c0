//! Keeps a node's blobs in line with Raft: unused ones go, and a voter fetches those that are missing or damaged.

use std::collections::{BTreeMap, HashSet};
use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use futures_util::{FutureExt, StreamExt, stream};
use gale_raft::BeforeVote;
use gale_raft::state::Piece;
use gale_wire::tls::Endpoint;
use tokio::time::{sleep, timeout};

use super::{AT_ONCE, FetchError, fetch_piece, time_for};
use crate::server::peer::{self, Reply, Request};
use crate::server::{Node, blocking};

/// Every checkpoint changes the state, so sweeps are spaced.
const SHORTEST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
const REPAIR_PAUSE: Duration = Duration::from_secs(1);

/// Runs for as long as the node does. The replica must have caught up first.
pub async fn upkeep(node: &Arc<Node>) -> Infallible {
    #[cfg(test)]
    if turmoil::in_simulation() {
        return std::future::pending().await;
    }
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
async fn repair(node: &Arc<Node>) -> Infallible {
    let mut told = HashSet::new();
    loop {
        let mut failures = Vec::new();
        if node.status().members.iter().any(|peer| peer.id == node.member.id && peer.voter) {
            failures = fetch_all(node).await;
        }
        told.retain(|hash| failures.iter().any(|failure| failure.hash == *hash));
        for failure in failures.iter().filter(|failure| told.insert(failure.hash)) {
            tracing::warn!("this node is short of a copy: {failure}");
        }
        sleep(if failures.is_empty() { REPAIR_PAUSE } else { LONGEST_PAUSE }).await;
    }
}

/// Makes sure of every blob that the state refers to. Returns the failures of those that it still does at the end.
async fn fetch_all(node: &Arc<Node>) -> Vec<FetchError> {
    let (checker, mut doubtful) = (node.clone(), needed(node));
    let doubtful = blocking(move || {
        doubtful.retain(|piece| !checker.blobs.is_known_sound(&piece.hash));
        Ok(doubtful)
    });
    let doubtful = doubtful.await.unwrap_or_else(|_| needed(node));
    let _pin = node.blobs.pin(&doubtful);
    let results: Vec<_> =
        stream::iter(doubtful).map(|piece| fetch_piece(node, piece)).buffer_unordered(AT_ONCE).collect().await;
    let mut failures: Vec<_> = results.into_iter().filter_map(Result::err).collect();
    if !failures.is_empty() {
        // Others remove a blob as soon as they hear that a later checkpoint has replaced it.
        _ = node.replica.sync().await;
        let still: HashSet<_> = needed(node).iter().map(|piece| piece.hash).collect();
        failures.retain(|failure| still.contains(&failure.hash));
    }
    failures
}

fn needed(node: &Node) -> Vec<Piece> {
    node.state().pieces().map(|piece| (piece.hash, piece)).collect::<BTreeMap<_, _>>().into_values().collect()
}

/// Brings every blob that has been acknowledged to this node, apart from those that no node within reach has.
pub async fn stock(node: &Arc<Node>) -> io::Result<()> {
    node.replica.sync().await.map_err(io::Error::other)?;
    #[cfg(test)]
    if turmoil::in_simulation() {
        return Ok(());
    }
    fetch_all(node).await.into_iter().find(|failure| failure.may_be_at_hand).map_or(Ok(()), |it| Err(it.into()))
}

/// Has the nodes at these peer addresses [`stock`] themselves.
pub async fn stock_on(node: &Arc<Node>, addresses: &[String]) -> io::Result<()> {
    let limit = time_for(needed(node).iter().fold(0, |sum, piece| piece.size.saturating_add(sum)));
    let asks: Vec<_> = addresses.iter().map(|address| peer::ask(node, address, Request::Stock, limit)).collect();
    for (address, reply) in addresses.iter().zip(join_all(asks).await) {
        reply.map_err(|error| io::Error::other(format!("the node at {address} cannot copy the blobs: {error}")))?;
    }
    Ok(())
}

/// Has a node [`stock`] itself before it votes. Otherwise a cluster that has just grown could lose every copy of a
/// blob and still have its majority. The newcomer goes on if Raft tires of waiting, and is then asked again.
pub fn stock_newcomers(endpoint: Endpoint) -> BeforeVote {
    Arc::new(move |address| {
        let client = peer::Client::new(endpoint.clone());
        let stocked = async move {
            match client.call(&address, &Request::Stock).await {
                Ok(Reply::Failed(cause)) => Err(cause),
                reply => reply.map(drop).map_err(|error| error.to_string()),
            }
        };
        stocked.map(|result| result.map_err(|cause| format!("it cannot copy the blobs: {cause}"))).boxed()
    })
}
