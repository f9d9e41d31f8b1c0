//! A worker without tasks. Its session with the nodes is the real one; it obeys, reports and saves checkpoints.

use std::sync::Arc;
use std::time::Duration;

use gale_dataplane::session::{Nodes, Session};
use gale_raft::state::TopologyRecord;
use gale_wire::checkpoint::Part;
use gale_wire::report::{Phase, TaskReport, Uptake, WorkerReport};
use gale_wire::tls::Endpoint;
use gale_wire::worker::{Directive, Hello, Mode, Plan, REPORT_INTERVAL, WorkerId};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep, sleep_until};

use super::clients::FINITE;
use super::history::Saved;
use super::world::{self, some_millis};
use crate::server::Node;

const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(1);

/// A finite topology reaches the end of its input at this checkpoint.
const LAST_CHECKPOINT: u64 = 3;

/// What a worker is started with.
pub struct Start {
    pub worker: WorkerId,
    pub pid: u32,
    nodes: Nodes,
    takes_checkpoints: bool,
}

impl Start {
    pub fn new(node: &Node, record: &TopologyRecord, worker: WorkerId, pid: u32) -> Self {
        let endpoint = Endpoint::new(&node.keys.held().authority.worker_credentials(&record.id).unwrap()).unwrap();
        let nodes = Nodes::new(Arc::new(endpoint), node.addresses());
        Self { worker, pid, nodes, takes_checkpoints: record.topology().rolls_back() }
    }
}

/// Returns when the worker exits by itself.
pub async fn run(Start { worker, pid, nodes, takes_checkpoints }: Start) {
    sleep(some_millis(0..300)).await;
    let (report, reports) = watch::channel(WorkerReport::default());
    let (directive, mut directives) = mpsc::channel(4);
    let hello = Hello { id: worker.clone(), pid, port: pid as u16 };
    let session = Session { nodes: Arc::new(nodes), hello, reports, directives: directive };
    let mut model = Model { worker, pid, takes_checkpoints, plan: None, saved: None, save_at: None };
    let obey = async {
        let mut report_at = Instant::now();
        loop {
            tokio::select! {
                directive = directives.recv() => match directive {
                    Some(Directive::Stop | Directive::Removed { .. } | Directive::Fenced) | None => return,
                    Some(Directive::Run(plan)) => model.follow(plan),
                    Some(_) => {}
                },
                () = sleep_until(model.save_at.unwrap_or(report_at).min(report_at)) => model.save_if_due(),
            }
            let (next, is_due) = (model.report(), Instant::now() >= report_at);
            if is_due || next != *report.borrow() {
                report_at = Instant::now() + REPORT_INTERVAL;
                report.send_replace(next);
            }
        }
    };
    tokio::select! { () = obey => {}, () = session.keep() => {} }
}

/// It saves without waiting for the barriers of its peers, so only the nodes keep a stale one out of a checkpoint.
struct Model {
    worker: WorkerId,
    pid: u32,
    takes_checkpoints: bool,
    plan: Option<Plan>,
    saved: Option<Part>,
    save_at: Option<Instant>,
}

impl Model {
    fn follow(&mut self, mut plan: Plan) {
        let earlier = self.plan.as_ref().map_or((0, 0), |earlier| (earlier.attempt, earlier.checkpoint));
        // A node that lags behind the last one may still send an older plan.
        if plan.attempt < earlier.0 {
            return;
        }
        let is_new_attempt = plan.attempt > earlier.0;
        if !is_new_attempt {
            plan.checkpoint = plan.checkpoint.max(earlier.1);
        }
        let cheats = world::with(|world| {
            let process = world.processes.get_mut(self.pid).unwrap();
            process.follows = plan.epoch().map(|epoch| (plan.attempt, epoch));
            process.has_lost_results &= !is_new_attempt;
            world.scenario.has_cheats
        });
        if is_new_attempt {
            self.saved.take_if(|_| !cheats);
            self.save_at = None;
        }
        let has_saved = self.saved.as_ref().is_some_and(|part| part.checkpoint > plan.checkpoint);
        if self.takes_checkpoints && !has_saved && plan.epoch().is_some() && !self.is_at_end(&plan) {
            let pause = if plan.wanted_checkpoint > plan.checkpoint { Duration::ZERO } else { CHECKPOINT_INTERVAL };
            self.save_at.get_or_insert(Instant::now() + pause + some_millis(0..300));
        }
        self.plan = Some(plan);
    }

    fn is_at_end(&self, plan: &Plan) -> bool {
        plan.mode == Mode::Killed || self.worker.topology.starts_with(FINITE) && plan.checkpoint >= LAST_CHECKPOINT
    }

    fn save_if_due(&mut self) {
        let (Some(plan), Some(_)) = (&self.plan, self.save_at.take_if(|at| *at <= Instant::now())) else { return };
        let checkpoint = plan.checkpoint + 1;
        let saved = Saved { worker: self.worker.clone(), attempt: plan.attempt, checkpoint };
        self.saved = Some(Part {
            checkpoint,
            receipt: world::with(|world| world.history.save(saved)),
            bytes: 1000,
            full: self.saved.is_none() || checkpoint.is_multiple_of(8),
            stateful: vec!["b".to_owned()],
            took_micros: 1000,
            pause_micros: 10,
        });
    }

    fn report(&self) -> WorkerReport {
        let Some(plan) = &self.plan else { return WorkerReport::default() };
        let has_lost_results = world::with(|world| world.processes.get_mut(self.pid).unwrap().has_lost_results);
        let phase = match plan.epoch() {
            None => Phase::Starting,
            // The same cause five times in a row would fail the topology.
            Some(_) if has_lost_results => Phase::NeedsRollback { cause: format!("loss {}", plan.attempt) },
            Some(epoch) if self.is_at_end(plan) => Phase::Ended { epoch },
            Some(_) => Phase::Running,
        };
        let executors = plan.placement.workers.get(self.worker.index as usize).into_iter().flat_map(|it| &it.executors);
        let tasks = executors.flat_map(|executor| executor.tasks.clone());
        WorkerReport {
            attempt: plan.attempt,
            phase,
            saved: self.saved.clone(),
            committed: plan.checkpoint,
            uptake: Uptake { number: plan.amendment.as_ref().map_or(0, |it| it.number), refusal: None },
            tasks: tasks.map(|task| TaskReport { task, ..TaskReport::default() }).collect(),
            ..WorkerReport::default()
        }
    }
}
