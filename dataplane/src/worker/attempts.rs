//! Takes a worker through its attempts: restores each, runs it, and saves its checkpoints.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use gale_topology::Role;
use gale_wire::checkpoint::{Part, Restore};
use gale_wire::report::{Phase, WorkerReport};
use gale_wire::worker::{Amendment, Mode, Plan, WorkerId};
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::nodes::Nodes;
use super::stalls::Lookout;
use super::transfer::Transfer;
use crate::checkpoint::restored::Restored;
use crate::control::{Clock, Halt};
use crate::engine::{Engine, Job, RunError};
use crate::flow::bell::Bell;
use crate::link::{Incoming, Links};
use crate::requests::Current;
use crate::wiring::{self, Site};

/// Connections kept from workers that were quicker to start their attempt.
const MOST_EARLY_LINKS: usize = 256;

/// The result of something that was done in the background.
pub(super) enum Errand {
    Loaded(Restore, Vec<Bytes>),
    Saved(Result<Part, serde_json::Error>),
}

pub(super) struct Attempts {
    id: WorkerId,
    job: Job,
    nodes: Arc<Nodes>,
    news: Arc<Bell>,
    plan: Option<Plan>,
    running: Option<(Engine, Links)>,
    /// One for each executor of a bolt. A spout may wait in `next` for as long as it likes.
    lookouts: Vec<Lookout>,
    /// Why the attempt could not start.
    failure: Option<String>,
    saved: Option<Part>,
    errands: JoinSet<Errand>,
    early_links: VecDeque<Incoming>,
    /// The tasks that nodes' requests go to.
    current: watch::Sender<Current>,
}

impl Attempts {
    pub fn new(id: WorkerId, job: Job, nodes: Arc<Nodes>, news: Arc<Bell>, current: watch::Sender<Current>) -> Self {
        let (plan, running, lookouts, failure, saved, errands, early_links) = Default::default();
        Self { id, job, nodes, news, plan, running, lookouts, failure, saved, errands, early_links, current }
    }

    fn attempt(&self) -> u64 {
        self.plan.as_ref().map_or(0, |plan| plan.attempt)
    }

    fn transfer(&self) -> Transfer {
        Transfer { nodes: Arc::clone(&self.nodes), worker: self.id.clone(), attempt: self.attempt() }
    }

    pub fn follow(&mut self, mut plan: Plan) -> Result<(), RunError> {
        // A node that lags behind the last one may still send an older plan.
        if plan.attempt < self.attempt() || self.plan.as_ref() == Some(&plan) {
            return Ok(());
        }
        // For the same reason it may not know of a drain, which is never called off.
        if self.plan.as_ref().is_some_and(|earlier| earlier.mode == Mode::Killed) {
            plan.mode = Mode::Killed;
        }
        plan.amendment.iter().try_for_each(|amendment| self.amend(amendment))?;
        let attempt = plan.attempt;
        if self.plan.replace(plan).is_none_or(|earlier| earlier.attempt < attempt) {
            (self.failure, self.saved, self.errands) = Default::default();
            if !self.halt(Halt::RollBack) {
                return Err(RunError::Stuck);
            }
            let (transfer, restores) = (self.transfer(), self.job.topology.rolls_back());
            self.errands.spawn(async move {
                let (restore, blobs) = if restores { transfer.load().await } else { Default::default() };
                Errand::Loaded(restore, blobs)
            });
        }
        self.pass_plan_on();
        Ok(())
    }

    fn amend(&mut self, Amendment { number, config }: &Amendment) -> Result<(), RunError> {
        if *number > self.job.amendment {
            let unreadable = |error| RunError::Failed(format!("the new settings cannot be read: {error}"));
            (self.job.topology.config, self.job.amendment) =
                (serde_json::from_str(config).map_err(unreadable)?, *number);
            if let Some((Engine { gauges, .. }, _)) = &self.running {
                *gauges.control.amended.lock() =
                    Some(Arc::new(Job { attempt: gauges.job.attempt, ..self.job.clone() }));
                gauges.control.order(|orders| orders.amendment = *number);
            }
        }
        Ok(())
    }

    fn pass_plan_on(&self) {
        let (Some(plan), Some((engine, links))) = (&self.plan, &self.running) else { return };
        let control = &engine.gauges.control;
        control.order(|orders| (orders.mode, orders.epoch) = (plan.mode, plan.epoch()));
        control.order(|orders| orders.secrets = self.job.secrets.revision());
        control.complete_checkpoint(plan.checkpoint);
        control.want_checkpoint(plan.wanted_checkpoint);
        if control.orders().preparing == 0 {
            links.set_peers(&plan.peers);
        }
    }

    /// Stops the current attempt, and says whether all of its executors returned in time.
    pub fn halt(&mut self, halt: Halt) -> bool {
        self.current.send_replace(None);
        self.lookouts.clear();
        self.running.take().is_none_or(|(engine, links)| {
            drop(links);
            engine.halt(halt)
        })
    }

    pub async fn next_errand(&mut self) -> Option<Errand> {
        self.errands.join_next().await?.ok()
    }

    pub fn finish_errand(&mut self, errand: Errand) {
        match errand {
            Errand::Loaded(restore, blobs) => {
                self.failure = self.start(&restore, blobs).err().map(|error| error.to_string())
            }
            Errand::Saved(Ok(part)) => self.saved = Some(part),
            Errand::Saved(Err(error)) => self.failure = Some(format!("a checkpoint cannot be written: {error}")),
        }
    }

    fn start(&mut self, restore: &Restore, blobs: Vec<Bytes>) -> Result<(), RunError> {
        let Some(plan) = &self.plan else { return Ok(()) };
        tracing::info!("attempt {} starts from checkpoint {}", plan.attempt, restore.checkpoint);
        let job = Arc::new(Job { attempt: plan.attempt, ..self.job.clone() });
        let site = Site {
            placement: &plan.placement,
            worker: self.id.index as usize,
            clock: Clock::System,
            news: Arc::clone(&self.news),
        };
        let wired = wiring::wire(&job, site, &Restored::read(restore, blobs, &job.topology)?)?;
        let links = Links::start(wired.links, &self.id, &job, &self.nodes.endpoint, &wired.gauges.control);
        self.early_links.drain(..).for_each(|incoming| links.hand_over(incoming));
        // Components that have outlived the last attempt should not see a change of mode that never was.
        wired.gauges.control.order(|orders| orders.mode = plan.mode);
        self.current.send_replace(Some(Arc::new(wired.gauges.clone())));
        let is_bolt = |id: &str| job.topology.component(id).is_some_and(|component| component.role == Role::Bolt);
        self.lookouts = wired.executors.iter().filter(|executor| is_bolt(&executor.name)).map(Lookout::new).collect();
        self.running = Some((Engine::start(wired.executors, wired.gauges)?, links));
        self.pass_plan_on();
        Ok(())
    }

    pub fn hand_over(&mut self, incoming: Incoming) {
        match &self.running {
            Some((_, links)) if incoming.attempt() <= self.attempt() => links.hand_over(incoming),
            _ => {
                self.early_links.truncate(MOST_EARLY_LINKS - 1);
                self.early_links.push_front(incoming);
            }
        }
    }

    /// Acts on whatever the tasks have done.
    pub fn take_news(&mut self) {
        self.pass_plan_on();
        if let Some(gathered) = self.running.as_ref().and_then(|(engine, _)| engine.gauges.control.gather()) {
            let transfer = self.transfer();
            self.errands.spawn(async { Errand::Saved(transfer.save(gathered).await) });
        }
    }

    /// Call this once in each report interval. A bolt's first `prepare` may take any time.
    pub fn look_for_stalls(&mut self) {
        if self.running.as_ref().is_some_and(|(engine, _)| engine.gauges.control.orders().preparing == 0) {
            self.lookouts.iter_mut().for_each(Lookout::look);
        }
    }

    /// A report of only what is sent at once.
    fn headline(&self) -> WorkerReport {
        let gauges = self.running.as_ref().map(|(engine, _)| &engine.gauges);
        let failed = self.failure.clone().map(|cause| Phase::Failed { cause });
        WorkerReport {
            attempt: self.attempt(),
            phase: failed.or(gauges.map(|gauges| gauges.phase())).unwrap_or_default(),
            saved: self.saved.clone(),
            committed: gauges.map_or(0, |gauges| gauges.committed()),
            uptake: gauges.map(|gauges| gauges.uptake()).unwrap_or_default(),
            ..WorkerReport::default()
        }
    }

    pub fn has_news_since(&self, last: &WorkerReport) -> bool {
        let now = self.headline();
        (now.attempt, &now.phase, &now.saved, now.committed) != (last.attempt, &last.phase, &last.saved, last.committed)
    }

    pub fn report(&self) -> WorkerReport {
        let headline = self.headline();
        let Some((Engine { gauges, .. }, _)) = &self.running else { return headline };
        WorkerReport {
            unlinked: gauges.control.outages.lasting(Instant::now()),
            stall: self.lookouts.iter().filter_map(Lookout::stall).max_by_key(|stall| stall.length),
            tasks: gauges.tasks(),
            ..headline
        }
    }
}
