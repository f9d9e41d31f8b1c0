//! What an operator does to a node: draining it, changing its role, making it the leader and removing it.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use gale_raft::state::RosterCommand;
use gale_raft::{Change, ChangeError, Objection, RequestError};
use gale_wire::api::{ClusterStatus, NodeStatus};
use serde::Deserialize;

use super::nimbus::SILENCE;
use super::peer::{self, Request};
use super::views::{self, Query, ViewError};
use super::{Node, blobs, wall_millis};

/// How long workers have to move, and how often that is looked at.
const DRAIN_LIMIT: Duration = Duration::from_secs(60);
const DRAIN_POLL: Duration = Duration::from_millis(50);

/// What can be done to a node.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Operation {
    Drain,
    Undrain,
    Promote,
    Demote,
    Transfer,
    Remove,
}

/// Why an operation did not succeed.
#[derive(Debug, thiserror::Error)]
pub enum MemberError {
    #[error("there is no node {name}; the cluster has {known}")]
    Unknown { name: String, known: String },
    #[error(transparent)]
    Refused(#[from] Objection),
    #[error("some of its workers cannot move ({0})")]
    Stuck(String),
    #[error(transparent)]
    Unstocked(io::Error),
    #[error(transparent)]
    Raft(#[from] RequestError),
    #[error(transparent)]
    View(#[from] ViewError),
}

impl From<ChangeError> for MemberError {
    fn from(error: ChangeError) -> Self {
        match error {
            ChangeError::Refused(objection) => objection.into(),
            ChangeError::Request(error) => error.into(),
        }
    }
}

/// Carries out an operation on the node with this name or peer address, and returns its name.
pub async fn operate(node: &Arc<Node>, name: &str, operation: Operation) -> Result<String, MemberError> {
    let cluster = fresh_status(node).await?;
    let by = |key: fn(&NodeStatus) -> &String| cluster.nodes.iter().find(|member| key(member) == name);
    let target = by(|member| &member.name).or(by(|member| &member.peer)).ok_or_else(|| {
        let known: Vec<&str> = cluster.nodes.iter().map(|member| member.name.as_str()).collect();
        MemberError::Unknown { name: name.to_owned(), known: known.join(", ") }
    })?;
    let id = target.id;
    match operation {
        Operation::Drain => {
            drain(node, id).await?;
            stock_others(node, &cluster, target).await?;
        }
        Operation::Undrain => set_drained(node, id, false).await?,
        Operation::Promote => {
            if !target.voter && answers(node, target).await {
                blobs::stock_on(node, std::slice::from_ref(&target.peer)).await.map_err(MemberError::Unstocked)?;
            }
            node.replica.change(Change::Vote { id, voter: true }).await?;
        }
        Operation::Demote => {
            prepare_to_leave(node, &cluster, target).await?;
            node.replica.change(Change::Vote { id, voter: false }).await?;
        }
        Operation::Transfer => node.replica.change(Change::Lead(id)).await?,
        Operation::Remove => {
            if prepare_to_leave(node, &cluster, target).await?
                && let Err(error) = drain(node, id).await
            {
                set_drained(node, id, target.drained).await?;
                return Err(error);
            }
            node.replica.change(Change::Remove { id, at_millis: wall_millis() }).await?;
        }
    }
    Ok(target.name.clone())
}

/// Has any other voter lead, and returns its name.
pub async fn replace_leader(node: &Arc<Node>) -> Result<String, MemberError> {
    node.replica.sync().await?;
    let leader = node.status().leader.ok_or(RequestError::NoQuorum)?;
    node.replica.change(Change::StepDown(leader.id)).await?;
    Ok(fresh_status(node).await?.leader.unwrap_or_default())
}

async fn fresh_status(node: &Arc<Node>) -> Result<ClusterStatus, MemberError> {
    node.replica.sync().await?;
    let status: ClusterStatus = views::get(node, Query::Members).await?;
    if status.freshness.stale { Err(RequestError::NoQuorum.into()) } else { Ok(status) }
}

async fn set_drained(node: &Node, id: u64, drained: bool) -> Result<(), RequestError> {
    node.replica.write(RosterCommand::Drain { id, drained }.into()).await.map(drop)
}

/// Returns once no worker is placed on the node. It stays closed to workers either way.
async fn drain(node: &Arc<Node>, id: u64) -> Result<(), MemberError> {
    set_drained(node, id, true).await?;
    let (start, mut unhindered) = (Instant::now(), Instant::now());
    loop {
        let cluster: ClusterStatus = views::get(node, Query::Members).await?;
        let Some(target) = cluster.nodes.into_iter().find(|it| it.id == id && it.workers > 0) else { return Ok(()) };
        if target.obstacles.is_empty() {
            unhindered = Instant::now();
        }
        // A new leader sees no room until it has heard from the nodes.
        if unhindered.elapsed() > SILENCE {
            return Err(MemberError::Stuck(target.obstacles.join("; ")));
        }
        if start.elapsed() > DRAIN_LIMIT {
            return Err(MemberError::Stuck(format!("{} are still there after {DRAIN_LIMIT:?}", target.workers)));
        }
        tokio::time::sleep(DRAIN_POLL).await;
    }
}

/// Sees to it that the cluster can do without a node's vote and its blobs. Says whether that node is up.
async fn prepare_to_leave(node: &Arc<Node>, cluster: &ClusterStatus, target: &NodeStatus) -> Result<bool, MemberError> {
    node.replica.change(Change::CheckLeaving(target.id)).await?;
    let is_up = answers(node, target).await;
    if is_up && target.voter {
        stock_others(node, cluster, target).await?;
    }
    Ok(is_up)
}

/// Has the other voters that are up fetch the blobs that they lack.
async fn stock_others(node: &Arc<Node>, cluster: &ClusterStatus, target: &NodeStatus) -> Result<(), MemberError> {
    let others: Vec<_> = cluster.nodes.iter().filter(|member| member.voter && member.id != target.id).collect();
    let are_up = join_all(others.iter().map(|voter| answers(node, voter))).await;
    let up: Vec<String> =
        others.iter().zip(are_up).filter(|(_, is_up)| *is_up).map(|(it, _)| it.peer.clone()).collect();
    blobs::stock_on(node, &up).await.map_err(MemberError::Unstocked)
}

/// The cluster's status may be some seconds behind.
async fn answers(node: &Arc<Node>, member: &NodeStatus) -> bool {
    peer::ask(node, &member.peer, Request::Name, SILENCE).await.is_ok()
}

/// Why this node has no leader to ask.
pub fn outage(node: &Node) -> String {
    let (state, name) = (node.state(), &node.member.name);
    let Some(absent) = node.replica.absent_majority() else { return format!("{name} cannot reach a leader") };
    let named =
        |address: String| state.members.values().find(|it| it.peer == address).map_or(address, |it| it.name.clone());
    let mut names: Vec<String> = absent.into_iter().map(named).collect();
    names.sort();
    format!("{name} gets no answer from {}", names.join(", "))
}
