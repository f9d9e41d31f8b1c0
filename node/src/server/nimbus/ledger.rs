//! One topology's reports in the leader's memory: totals, recent pace, and history for Storm's windows.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use gale_raft::state::{Figures, PlacedError, TopologyRecord};
use gale_topology::TaskId;
use gale_wire::report::{Phase, WorkerReport};
use gale_wire::worker::WorkerId;

use super::figures::{Tasks, add_tasks, forget_readings, subtract_tasks};

/// Storm's windows, in seconds.
pub const WINDOWS: [u64; 3] = [600, 10_800, 86_400];

/// A window's start moves in steps of this part of its length.
const STEPS_A_WINDOW: u32 = 20;

const PACE_SPAN: Duration = Duration::from_secs(3);
const ERRORS_A_TASK: usize = 10;

/// What the leader has heard about a topology.
#[derive(Default)]
pub struct Ledger {
    generation: u32,
    attempt: u64,
    /// The last figures of this attempt's replaced processes.
    retired: Tasks,
    /// The totals at the last rollback, which stand in for a task's own until it has been restored.
    before_rollback: Tasks,
    live: BTreeMap<u32, Live>,
    committed: u64,
    errors: BTreeMap<TaskId, Vec<PlacedError>>,
    /// Earlier totals for each of [`WINDOWS`], oldest first.
    history: [VecDeque<(Instant, Arc<Tasks>)>; WINDOWS.len()],
}

/// A current process.
struct Live {
    worker: WorkerId,
    heard: Instant,
    /// The node that passed on its latest report.
    relay: String,
    /// Its latest reports for this attempt, oldest first.
    recent: VecDeque<(Instant, Arc<WorkerReport>)>,
}

/// What tasks did in a stretch of time.
pub struct Span {
    pub tasks: Tasks,
    pub length: Duration,
}

/// What each worker did in the last few seconds.
pub type Pace = Vec<Span>;

impl Ledger {
    /// Catches up with rollbacks and replaced workers.
    pub fn follow(&mut self, record: &TopologyRecord) {
        // A new generation has other tasks, and the record carries the old ones' totals over.
        if self.generation != record.generation {
            *self = Self { generation: record.generation, ..Self::default() };
        }
        if self.attempt != record.attempt {
            self.before_rollback = self.totals();
            self.before_rollback.values_mut().for_each(forget_readings);
            self.attempt = record.attempt;
            self.retired.clear();
            self.live.values_mut().for_each(|live| live.recent.clear());
        }
        for (_, replaced) in self.live.extract_if(.., |_, live| record.process(&live.worker).is_none()) {
            add_tasks(&mut self.retired, replaced.latest().iter().flat_map(|report| &report.tasks));
            self.retired.values_mut().for_each(forget_readings);
        }
    }

    /// One worker's latest report on this attempt.
    pub fn report(&self, index: u32) -> Option<&WorkerReport> {
        self.live.get(&index)?.latest()
    }

    /// Takes a report that the node `relay` received at `at`, unless it is from a past incarnation or has been overtaken.
    pub fn hear(
        &mut self,
        record: &TopologyRecord,
        relay: &str,
        worker: WorkerId,
        report: Arc<WorkerReport>,
        at: Instant,
    ) {
        self.follow(record);
        let (Some(process), Some(slot)) =
            (record.process(&worker), record.placement.workers.get(worker.index as usize))
        else {
            return;
        };
        let port = process.listener.as_ref().map_or(0, |listener| listener.port);
        for task in report.tasks.iter().filter(|task| !task.errors.is_empty()) {
            let errors = self.errors.entry(task.task).or_default();
            for error in &task.errors {
                if !errors.iter().any(|known| known.error == *error) {
                    errors.push(PlacedError { error: error.clone(), node: slot.node.clone(), port });
                }
            }
            errors.sort_by_key(|placed| placed.error.at_millis);
            errors.drain(..errors.len().saturating_sub(ERRORS_A_TASK));
        }

        let live = self.live.entry(worker.index).or_insert(Live {
            worker,
            heard: at,
            relay: String::new(),
            recent: VecDeque::new(),
        });
        // `at` is off by the time in transit, but one node's heartbeats come in order.
        if at < live.heard && live.relay != relay {
            return;
        }
        let at = at.max(live.heard);
        (live.heard, live.relay) = (at, relay.to_owned());
        if report.attempt == self.attempt {
            // Counts leap when they are restored, which is no measure of pace.
            if live.started().is_none() {
                live.recent.clear();
            }
            live.recent.push_back((at, report));
            while live.recent.get(1).is_some_and(|(second, _)| at - *second >= PACE_SPAN) {
                live.recent.pop_front();
            }
        }
        if self.reports().count() == record.seats.len() {
            self.committed = self.committed.max(self.reports().map(|report| report.committed).min().unwrap_or(0));
        }
    }

    /// Notes the totals for each window that is due a step.
    pub fn remember(&mut self, record: &TopologyRecord, now: Instant) {
        if record.figures.is_none() && self.live.values().filter_map(Live::started).count() < record.seats.len().max(1)
        {
            return;
        }
        let mut totals = None;
        for (index, window) in WINDOWS.map(Duration::from_secs).into_iter().enumerate() {
            if self.history[index].back().is_none_or(|(at, _)| now - *at >= window / STEPS_A_WINDOW) {
                let totals = totals.get_or_insert_with(|| Arc::new(self.figures(record).tasks)).clone();
                self.history[index].push_back((now, totals));
            }
            while self.history[index].get(1).is_some_and(|(second, _)| now - *second >= window) {
                self.history[index].pop_front();
            }
        }
    }

    /// When this worker last reported.
    pub fn heard(&self, worker: &WorkerId) -> Option<Instant> {
        self.live.get(&worker.index).filter(|live| live.worker == *worker).map(|live| live.heard)
    }

    /// The latest report of each worker that has reported on this attempt, by index.
    pub fn reports(&self) -> impl Iterator<Item = &WorkerReport> {
        self.live.values().filter_map(Live::latest)
    }

    /// The latest checkpoint that every worker is known to have committed.
    pub fn committed(&self) -> u64 {
        self.committed
    }

    /// The topology's totals. They step back to those of the checkpoint with each rollback.
    pub fn figures(&self, record: &TopologyRecord) -> Figures {
        match &record.figures {
            Some(last) => Figures::clone(last),
            None => {
                let mut tasks = self.totals();
                add_tasks(&mut tasks, record.changes.carried.values());
                Figures { tasks, errors: self.errors.clone() }
            }
        }
    }

    fn totals(&self) -> Tasks {
        let mut tasks = self.retired.clone();
        add_tasks(&mut tasks, self.live.values().filter_map(Live::started).flat_map(|report| &report.tasks));
        for (id, earlier) in &self.before_rollback {
            tasks.entry(*id).or_insert_with(|| earlier.clone());
        }
        tasks
    }

    /// The part of `totals` that falls in one of [`WINDOWS`], for a topology that was submitted `age` ago.
    pub fn window(&self, totals: &Tasks, seconds: u64, age: Duration, now: Instant) -> Span {
        let mut span = Span { tasks: totals.clone(), length: age };
        let history = WINDOWS.iter().zip(&self.history).find(|(window, _)| **window == seconds);
        if let Some((at, earlier)) = history.and_then(|(_, history)| history.front())
            && age.as_secs() >= seconds
        {
            subtract_tasks(&mut span.tasks, earlier.values());
            span.length = now - *at;
        }
        span
    }

    /// A worker that has stopped reporting has no pace.
    pub fn pace(&self, now: Instant) -> Pace {
        let span = |live: &Live| {
            let ((start, first), (end, last)) = live.recent.front().zip(live.recent.back())?;
            let mut tasks = Tasks::new();
            add_tasks(&mut tasks, &last.tasks);
            subtract_tasks(&mut tasks, &first.tasks);
            Some(Span { tasks, length: *end - *start }).filter(|span| !span.length.is_zero())
        };
        self.live.values().filter(|live| now - live.heard < PACE_SPAN).filter_map(span).collect()
    }
}

impl Live {
    fn latest(&self) -> Option<&WorkerReport> {
        self.recent.back().map(|(_, report)| report.as_ref())
    }

    /// Its latest report, once its counts mean something.
    fn started(&self) -> Option<&WorkerReport> {
        self.latest().filter(|report| report.phase != Phase::Starting)
    }
}
