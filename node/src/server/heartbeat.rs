//! Tells the leader that this node lives, and passes on the reports of the workers that it serves.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use gale_wire::report::WorkerReport;
use gale_wire::worker::WorkerId;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, watch};

use super::machine::Capacity;
use super::nimbus::SILENCE;
use super::peer::{self, Reply, Request};
use super::{Node, VERSION};

const INTERVAL: Duration = Duration::from_millis(500);
const TIMEOUT: Duration = Duration::from_secs(2);

/// What a node regularly says to the leader.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Heartbeat {
    pub node: String,
    pub version: String,
    pub uptime: Duration,
    pub capacity: Capacity,
    /// These need not be the node's own workers.
    pub workers: Vec<Relayed>,
}

/// A worker's latest report.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Relayed {
    pub worker: WorkerId,
    /// How long ago it arrived. Clocks differ between nodes, so no time of day is sent.
    pub age: Duration,
    pub report: Arc<WorkerReport>,
}

/// The reports that the next heartbeat will carry.
#[derive(Default)]
pub struct Outbox {
    reports: Mutex<HashMap<WorkerId, (Instant, Arc<WorkerReport>)>>,
    urgent: Notify,
    heard: watch::Sender<bool>,
}

impl Outbox {
    /// Replaces a worker's report. Any change but one of figures is sent at once.
    pub fn put(&self, worker: &WorkerId, report: WorkerReport) {
        let report = Arc::new(report);
        let earlier = self.reports.lock().insert(worker.clone(), (Instant::now(), report.clone()));
        let progress = |report: &WorkerReport| {
            (report.attempt, report.saved.as_ref().map(|part| part.checkpoint), report.committed)
        };
        if earlier.is_none_or(|(_, earlier)| progress(&earlier) != progress(&report) || earlier.phase != report.phase) {
            self.urgent.notify_one();
        }
    }

    /// Whether a leader took the last heartbeat.
    pub fn is_heard(&self) -> bool {
        *self.heard.borrow()
    }

    /// [`Self::is_heard`], told anew after each heartbeat.
    pub fn beats(&self) -> watch::Receiver<bool> {
        self.heard.subscribe()
    }

    fn fresh(&self) -> Vec<Relayed> {
        let mut reports = self.reports.lock();
        reports.retain(|_, (at, _)| at.elapsed() < SILENCE);
        let relay = |(worker, (at, report)): (&WorkerId, &(Instant, Arc<WorkerReport>))| Relayed {
            worker: worker.clone(),
            age: at.elapsed(),
            report: report.clone(),
        };
        reports.iter().map(relay).collect()
    }
}

/// This node's heartbeat.
pub fn of(node: &Node, workers: Vec<Relayed>) -> Heartbeat {
    let (uptime, capacity) = (node.started.elapsed(), node.machine.capacity.clone());
    Heartbeat { node: node.member.name.clone(), version: VERSION.to_owned(), uptime, capacity, workers }
}

/// Sends heartbeats for as long as the node runs.
pub async fn run(node: &Arc<Node>) -> Infallible {
    let mut status = node.replica.status();
    loop {
        let leader = status.borrow().leader.as_ref().map(|leader| leader.id);
        let beat = async {
            let reply = peer::ask_leader(node, Request::Heartbeat(of(node, node.outbox.fresh())), TIMEOUT).await;
            node.outbox.heard.send_replace(matches!(reply, Ok(Reply::Done)));
            let _ = tokio::time::timeout(INTERVAL, node.outbox.urgent.notified()).await;
        };
        let new_leader =
            async { status.wait_for(|status| status.leader.as_ref().map(|leader| leader.id) != leader).await.is_ok() };
        tokio::select! {
            () = beat => {}
            true = new_leader => {}
        }
    }
}
