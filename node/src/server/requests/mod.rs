//! Requests that this node takes straight to workers, with no leader involved: state queries and DRPC calls.

mod connections;
mod top_keys;

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::future::try_join_all;
use gale_raft::state::{ClusterState, TopologyRecord};
use gale_topology::Component;
use gale_wire::api::StateReply;
use gale_wire::request::{QUERY_LIMIT, Query, Reading, Refusal, Request};
use gale_wire::tls::Endpoint;
use gale_wire::worker::WorkerId;
use serde::de::DeserializeOwned;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;

use self::connections::Connections;
pub use self::top_keys::top_keys;
use super::Node;

/// Each of these holds a connection to a worker. Calls and queries have this many each.
const MOST_WAITING: usize = 256;

/// What a node keeps for asking workers.
pub struct Shared {
    connections: Connections,
    calls: Semaphore,
    queries: Semaphore,
    /// Spreads calls over a spout's workers.
    turn: AtomicUsize,
    top_keys: top_keys::Cache,
}

impl Shared {
    pub fn new(endpoint: Endpoint) -> Self {
        Self {
            connections: Connections::new(endpoint),
            calls: Semaphore::new(MOST_WAITING),
            queries: Semaphore::new(MOST_WAITING),
            turn: AtomicUsize::new(0),
            top_keys: Default::default(),
        }
    }
}

/// The workers that run a component, each with its address if it is listening.
fn workers_of(record: &TopologyRecord, component: &str) -> Vec<Option<(WorkerId, String)>> {
    let hosts = record.workers().zip(&record.placement.workers);
    let hosts = hosts.filter(|(_, slot)| slot.executors.iter().any(|executor| executor.component == component));
    let listening = |worker: WorkerId| {
        let listener = record.process(&worker)?.listener.as_ref()?;
        Some((worker, format!("{}:{}", listener.host, listener.port)))
    };
    hosts.map(|((_, _, worker), _)| listening(worker?)).collect()
}

fn take_room(room: &Semaphore, workers: usize) -> Result<SemaphorePermit<'_>, Refusal> {
    let crowded = |_| Refusal::Crowded(format!("{MOST_WAITING} such requests are already waiting on this node"));
    room.try_acquire_many(workers.min(MOST_WAITING) as u32).map_err(crowded)
}

/// Asks one worker. It stops waiting once the cluster has given that worker up.
async fn ask<T: DeserializeOwned>(
    node: &Node,
    (worker, address): &(WorkerId, String),
    request: &Request,
) -> Result<T, Refusal> {
    let lost = |cause: &dyn std::fmt::Display| {
        Refusal::Unavailable(format!("worker {} is down or restarting ({cause}); try again", worker.index))
    };
    let is_gone = |state: &Arc<ClusterState>| {
        state.topologies.get(&worker.topology).is_none_or(|record| record.process(worker).is_none())
    };
    let mut states = node.replica.state();
    tokio::select! {
        answer = node.requests.connections.exchange(worker, address, request) => answer.map_err(|error| lost(&error))?,
        _ = states.wait_for(is_gone) => Err(lost(&"it was given up")),
    }
}

/// Reads a bolt's keyed state from all of its tasks, or from none.
pub async fn query(node: &Node, record: &TopologyRecord, query: &Query) -> Result<StateReply, Refusal> {
    read(node, record, query).await.map(|(reply, _)| reply)
}

/// The reply, and the longest that a task spent on it.
async fn read(node: &Node, record: &TopologyRecord, query: &Query) -> Result<(StateReply, Duration), Refusal> {
    let bolt = record.topology().bolt_named(&query.component).map_err(Refusal::Missing)?;
    let workers: Vec<_> =
        workers_of(record, &bolt.id).into_iter().collect::<Option<_>>().ok_or_else(Refusal::restarting)?;
    let _room = take_room(&node.requests.queries, workers.len())?;
    let request = Request::State(query.clone());
    let answers = try_join_all(workers.iter().map(|worker| ask(node, worker, &request)));
    let slow = |_| Refusal::unread(&bolt.id);
    let mut readings = timeout(QUERY_LIMIT, answers).await.map_err(slow)??.into_iter();
    let whole = readings.try_fold(Reading::default(), |whole, reading| whole.merge(reading, &query.select))?;
    let busy = whole.busy;
    StateReply::new(query, whole, bolt.tasks).map(|reply| (reply, busy))
}

/// Makes a call through a `drpc` spout. It is sent once: a second try could run it twice.
pub async fn call(node: &Node, record: &TopologyRecord, spout: &Component, args: String) -> Result<String, Refusal> {
    let function = spout.function().unwrap_or_default();
    let workers: Vec<_> = workers_of(record, &spout.id).into_iter().flatten().collect();
    let turn = node.requests.turn.fetch_add(1, Relaxed).checked_rem(workers.len()).ok_or_else(Refusal::restarting)?;
    let _room = take_room(&node.requests.calls, 1)?;
    let request = Request::Call { function: function.to_owned(), args };
    let limit = record.topology().call_timeout(spout, &node.config);
    let answer = timeout(limit, ask(node, &workers[turn], &request)).await;
    answer.map_err(|_| Refusal::unanswered(function, limit))?
}
