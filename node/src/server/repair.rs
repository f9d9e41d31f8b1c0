//! Opens a node's replica, and replaces one that is damaged with a copy from the cluster.
//!
//! A log that lacks anything may lack a vote or an entry that others count on. So it is never patched: the node
//! starts over under a new id, and only a majority that does not need the old one can take it in.

use std::time::Duration;
use std::{fs, io};

use futures_util::future::select_ok;
use gale_raft::{Entry, FatalError, Replica};
use gale_wire::tls::Endpoint;
use tokio::time::{sleep, timeout};

use super::folders::{self, Folders, unless_missing};
use super::peer::{self, PeerError, Reply, Request};
use super::{Node, NodeError, NodeOptions, NodeRole, RETRY, blobs};

/// How long a damaged node waits for its cluster to have a leader.
const PATIENCE: Duration = Duration::from_secs(10);

/// Starts the replica of the node at `address`.
pub async fn start_replica(
    options: &NodeOptions,
    folders: &Folders,
    address: &str,
    endpoint: &Endpoint,
) -> Result<Replica, NodeError> {
    let start = |entry| {
        let (data_dir, address, endpoint) = (folders.raft(), address.to_owned(), endpoint.clone());
        Replica::start(gale_raft::Options {
            data_dir,
            address,
            entry,
            voter: options.role == NodeRole::Voter,
            before_vote: Some(blobs::stock_newcomers(endpoint.clone())),
            endpoint,
        })
    };
    let others: Vec<&String> = options.peers.iter().chain(&options.join).filter(|other| *other != address).collect();
    let is_empty = |folder: std::path::PathBuf| folders::entries(&folder).next().is_none();
    let is_lost = is_empty(folders.raft()) && !(is_empty(folders.blobs()) && is_empty(folders.topologies()));
    // Founders that have lost their logs would found a new cluster, which would remove the old one's blobs.
    let damage = if is_lost && options.join.is_none() {
        let cause = "it is empty, though topologies have left files beside it".to_owned();
        FatalError::Corrupt { path: folders.raft(), cause }
    } else {
        match start(options.join.clone().map_or_else(|| Entry::Found(options.peers.clone()), Entry::Join)).await {
            Err(damage @ FatalError::Corrupt { .. }) => damage,
            started => return Ok(started?),
        }
    };
    let Some(member) = find_sponsor(&peer::Client::new(endpoint.clone()), &others, address).await else {
        return Err(NodeError::Damaged(damage));
    };
    if is_lost {
        tracing::warn!("{damage}; rejoining through {member}");
    } else {
        tracing::warn!("{damage}; moving it to {} and rejoining through {member}", folders.old_raft().display());
        set_aside(folders).map_err(|cause| NodeError::DataDir { folder: options.data_dir.clone(), cause })?;
    }
    Ok(start(Entry::Join(member)).await?)
}

/// A node whose cluster has a majority and has a member at `address`.
async fn find_sponsor(peers: &peer::Client, others: &[&String], address: &str) -> Option<String> {
    if others.is_empty() {
        return None;
    }
    let request = &Request::Sponsor(address.to_owned());
    let ask = |other: &String| {
        let other = other.clone();
        Box::pin(async move {
            while !matches!(peers.call(&other, request).await, Ok(Reply::Done)) {
                sleep(RETRY).await;
            }
            Ok::<_, PeerError>(other)
        })
    };
    Some(timeout(PATIENCE, select_ok(others.iter().copied().map(ask))).await.ok()?.ok()?.0)
}

/// Answers a [`Request::Sponsor`].
pub async fn sponsor(node: &Node, address: &str) -> io::Result<()> {
    node.replica.sync().await.map_err(io::Error::other)?;
    let is_member = node.status().members.iter().any(|peer| peer.address == address);
    if is_member { Ok(()) } else { Err(io::Error::other("no member has that address")) }
}

/// Keeps the replica's folder for inspection, in place of any that was kept before.
pub fn set_aside(folders: &Folders) -> io::Result<()> {
    unless_missing(fs::remove_dir_all(folders.old_raft()))?;
    fs::rename(folders.raft(), folders.old_raft())
}
