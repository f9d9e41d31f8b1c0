//! The API's views, drawn on the leader from the replicated state and the figures in its memory.

mod cluster;
mod component;
mod history;
mod members;
pub mod plan;
mod reserved;
mod topology;

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use gale_raft::state::ClusterState;
use gale_wire::api::Freshness;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use self::cluster::Overview;
use self::topology::Subject;
use super::nimbus::Nimbus;
use super::peer::{self, PeerError, Reply, Request};
use super::{Node, wall_millis};

/// How long the leader has to draw a view.
const LEADER_LIMIT: Duration = Duration::from_secs(2);

/// Which view is wanted. A window is in seconds, and `None` is all time.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Query {
    /// An [`Overview`].
    Overview,
    /// A [`TopologyPage`](gale_wire::api::TopologyPage).
    Topology { id: String, window: Option<u64> },
    /// A [`ComponentPage`](gale_wire::api::ComponentPage).
    Component { id: String, component: String, window: Option<u64> },
    /// A [`plan::Planned`].
    Plan(Box<plan::Question>),
    /// A [`ClusterStatus`](gale_wire::api::ClusterStatus).
    Members,
}

/// What a query names that does not exist.
#[derive(Debug, Serialize, Deserialize, thiserror::Error)]
pub enum Missing {
    #[error("there is no topology {0}")]
    Topology(String),
    #[error("topology {topology} has no component {component}")]
    Component { topology: String, component: String },
}

/// Why there is no view.
#[derive(Debug, thiserror::Error)]
pub enum ViewError {
    #[error(transparent)]
    Missing(Missing),
    #[error("this node does not know that topology, and cannot ask the leader: {0}")]
    Unknown(PeerError),
    #[error("only the leader can answer this, and it cannot be asked: {0}")]
    Leaderless(PeerError),
    #[error("cannot read the leader's answer: {0}")]
    Json(#[from] serde_json::Error),
}

/// All that a view is drawn from.
struct Sources<'a> {
    state: &'a ClusterState,
    raft: &'a gale_raft::Status,
    nimbus: &'a Nimbus,
    /// Whether `nimbus` is the leader's, and so has figures.
    is_leader: bool,
    freshness: Freshness,
    now: Instant,
    wall_millis: u64,
}

/// The leader's view or, when there is none to ask, what this node knows.
pub async fn get<T: DeserializeOwned>(node: &Arc<Node>, query: Query) -> Result<T, ViewError> {
    let ask = || peer::ask_leader(node, Request::View(query.clone()), LEADER_LIMIT);
    let mut reply = ask().await;
    // Waiting out an election is better than answering without figures. A lasting outage is known at once.
    if reply.is_err() && node.replica.sync().await.is_ok() {
        reply = ask().await;
    }
    let json = match reply {
        Ok(Reply::View(view)) => view.map_err(ViewError::Missing)?,
        reply if matches!(query, Query::Plan(_)) => {
            return Err(ViewError::Leaderless(reply.err().unwrap_or(PeerError::NoLeader)));
        }
        reply => {
            let mut alone = Nimbus::default();
            alone.hear(&node.state(), super::heartbeat::of(node, Vec::new()), Instant::now());
            draw(node, &alone, false, &query).map_err(|missing| match missing {
                Missing::Topology(_) => ViewError::Unknown(reply.err().unwrap_or(PeerError::NoLeader)),
                Missing::Component { .. } => ViewError::Missing(missing),
            })?
        }
    };
    Ok(serde_json::from_str(&json)?)
}

/// A view that reflects every change acknowledged before it was asked for.
pub async fn as_leader(node: &Node, query: &Query) -> io::Result<Result<String, Missing>> {
    node.replica.sync().await.map_err(io::Error::other)?;
    if node.status().leader.is_none_or(|leader| leader.id != node.member.id) {
        return Err(io::Error::other("the leader has changed"));
    }
    Ok(draw(node, &node.nimbus.lock(), true, query))
}

fn draw(node: &Node, nimbus: &Nimbus, is_leader: bool, query: &Query) -> Result<String, Missing> {
    let (state, raft) = (node.state(), node.status());
    let reason = || format!("{}, so this is what it last knew, without figures", super::members::outage(node));
    let freshness = Freshness { stale: !is_leader, stale_reason: (!is_leader).then(reason) };
    let sources = Sources {
        state: &state,
        raft: &raft,
        nimbus,
        is_leader,
        freshness,
        now: Instant::now(),
        wall_millis: wall_millis(),
    };
    let subject = |id: &String| {
        state.find(id).map(|record| Subject::new(&sources, record)).ok_or_else(|| Missing::Topology(id.clone()))
    };
    let json = match query {
        Query::Members => serde_json::json!(members::status(&sources)),
        Query::Overview => serde_json::json!(cluster::overview(&sources)),
        Query::Plan(question) => serde_json::json!(plan::answer(&sources, question)),
        Query::Topology { id, window } => serde_json::json!(subject(id)?.page(*window)),
        Query::Component { id, component, window } => {
            let missing = || Missing::Component { topology: id.clone(), component: component.clone() };
            serde_json::json!(component::page(&subject(id)?, component, *window).ok_or_else(missing)?)
        }
    };
    Ok(json.to_string())
}
