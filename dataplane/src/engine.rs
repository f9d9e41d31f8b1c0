//! Runs one worker's executors on their threads, and says how far they have come.

use std::collections::btree_map::Entry;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::time::Duration;

use gale_topology::{Role, TaskId, Topology};
use gale_wire::report::{Phase, TaskReport, Uptake};
use parking_lot::Mutex;

use crate::control::{Control, Halt};
use crate::task::executor::Executor;
use crate::task::keep::Keep;
use crate::task::monitor::Monitor;
use crate::{Factory, memory};

/// How long components get to return from a callback and clean up.
const HALT_GRACE: Duration = Duration::from_secs(3);
/// The worker's memory is measured once in this many pulses.
const PULSES_FOR_MEMORY: u32 = 10;
/// Only a checkpoint shows that a rollback helped, so even an idle attempt takes one when it has lasted this long.
const RECOVERED_AFTER: Duration = Duration::from_secs(60);
/// How many attempts may wait for a spout's thread.
const MOST_LAG: usize = 64;
/// As much as a main thread has: components are ordinary code.
const STACK_BYTES: usize = 8 << 20;

/// Why a topology did not run to its end.
#[derive(Debug, thiserror::Error)]
pub enum RunError {
    /// A component met an error that no retry can mend.
    #[error("{0}")]
    Failed(String),
    /// It was stopped before it had drained.
    #[error("stopped before all tuples were processed")]
    Interrupted,
    /// It had not ended when the caller stopped waiting.
    #[error("the topology had not ended after {0:?}")]
    StillRunning(Duration),
    /// The system refused a thread or a signal handler.
    #[error("the topology's threads cannot be started: {0}")]
    Threads(#[from] std::io::Error),
    /// The folder for its checkpoints cannot be used.
    #[error("the state at {} cannot be used: {cause}", path.display())]
    StateFolder {
        /// The folder, or a file in it.
        path: PathBuf,
        /// What is wrong.
        cause: String,
    },
    /// Its checkpoint cannot be read.
    #[error(transparent)]
    Blob(#[from] crate::BlobError),
    /// Its checkpoint has state for a component that it does not have.
    #[error("the checkpoint has state for `{0}`, which is not in this topology; keep that id, or start afresh")]
    OrphanedState(String),
    /// A component was still in a callback when the next attempt had to start.
    #[error("a component did not return in time for the next attempt")]
    Stuck,
    /// The placement and the topology disagree.
    #[error("the placement does not match the topology's tasks")]
    Placement,
    /// An edge has a custom grouping that the binary does not supply.
    #[error("this binary has no custom grouping from `{from}` to `{to}`")]
    MissingGrouping {
        /// The emitting component.
        from: String,
        /// The reading bolt.
        to: String,
    },
}

/// One attempt at a topology, as all of its tasks see it.
#[derive(Clone)]
pub(crate) struct Job {
    pub id: String,
    pub topology: Topology,
    pub attempt: u64,
    /// The number of the [`Amendment`](gale_wire::worker::Amendment) that `topology` has its settings from, or 0.
    pub amendment: u32,
    pub factory: Arc<dyn Factory>,
    pub secrets: Arc<crate::secrets::Secrets>,
    pub files: PathBuf,
    pub cache: PathBuf,
    pub memory_limit: Option<u64>,
    pub is_stepped: bool,
    pub keep: Arc<Mutex<Keep>>,
}

impl Job {
    pub fn uses_event_time(&self) -> bool {
        self.topology.components.iter().any(|component| component.traits.event_time)
    }

    pub fn tasks_of(&self, component: &str) -> Range<TaskId> {
        self.topology.task_ranges().find(|(candidate, _)| candidate.id == component).map_or(0..0, |(_, tasks)| tasks)
    }
}

/// Reads a worker's state from outside its threads.
#[derive(Clone)]
pub(crate) struct Gauges {
    pub job: Arc<Job>,
    pub control: Arc<Control>,
    pub monitors: Vec<Arc<Monitor>>,
}

impl Gauges {
    /// Read this before [`Self::tasks`]: the figures are final only once it says that they are.
    pub fn phase(&self) -> Phase {
        let orders = self.control.orders();
        let ended = orders.epoch.filter(|_| self.monitors.iter().all(|task| *task.ended.lock() == orders.epoch));
        match (self.control.trouble(), ended) {
            (Some(trouble), _) => trouble,
            (None, Some(epoch)) => Phase::Ended { epoch },
            (None, None) if orders.linked && orders.preparing == 0 => Phase::Running,
            (None, None) => Phase::Starting,
        }
    }

    /// The latest checkpoint whose output every task has committed.
    pub fn committed(&self) -> u64 {
        self.monitors.iter().map(|monitor| monitor.committed()).min().unwrap_or(0)
    }

    /// The latest settings that every task has been given, or that one has refused.
    pub fn uptake(&self) -> Uptake {
        let all = self.monitors.iter().map(|monitor| monitor.uptake.lock().clone());
        all.min_by_key(|uptake| (uptake.refusal.is_none(), uptake.number)).unwrap_or_default()
    }

    /// What one of its tasks says that it waits for.
    pub fn obstacle(&self) -> Option<String> {
        let of_task = |task: &Arc<Monitor>| Some(format!("`{}`: {}", task.component, task.waits.cause()?));
        self.monitors.iter().find_map(of_task)
    }

    pub fn has_waiting_bolt(&self) -> bool {
        let waiting = self.monitors.iter().filter(|task| task.waits.cause().is_some());
        waiting.filter_map(|task| self.job.topology.component(&task.component)).any(|any| any.role == Role::Bolt)
    }

    pub fn tasks(&self) -> Vec<TaskReport> {
        self.monitors.iter().map(|monitor| monitor.read()).collect()
    }
}

/// The threads of one worker. Dropping it abandons them.
pub(crate) struct Engine {
    pub gauges: Gauges,
    /// These disconnect when their executors have all returned: those that may lag, and the rest.
    lagging: Receiver<()>,
    running: Receiver<()>,
}

impl Engine {
    pub fn start(executors: Vec<Executor>, gauges: Gauges) -> Result<Self, RunError> {
        let ((lags, lagging), (runs, running)) = (mpsc::sync_channel(0), mpsc::sync_channel(0));
        let engine = Self { gauges, lagging, running };
        for executor in executors {
            let (control, alive) =
                (Arc::clone(&engine.gauges.control), if executor.may_lag { &lags } else { &runs }.clone());
            let (name, mut keep) = (executor.name.clone(), engine.gauges.job.keep.lock());
            let thread = match keep.threads.entry(executor.first_task) {
                Entry::Occupied(kept) => kept.into_mut(),
                Entry::Vacant(place) => place.insert(spawn_thread(&name)?),
            };
            let run = move || {
                let ran = crate::catch_panic(|| {
                    executor.run(&control);
                    Ok(())
                });
                if let Err(error) = ran {
                    control.fail(format!("the executor of `{name}` {error}"));
                }
                drop(alive);
            };
            thread.try_send(Box::new(run)).map_err(|_| RunError::Stuck)?;
        }
        let gauges = engine.gauges.clone();
        std::thread::Builder::new().name("pulse".into()).spawn(move || beat(&gauges))?;
        Ok(engine)
    }

    /// Stops the executors, and says whether they all returned in time.
    pub fn halt(&self, halt: Halt) -> bool {
        self.gauges.control.order(|orders| orders.halt = orders.halt.or(Some(halt)));
        let have_returned =
            |group: &Receiver<()>| group.recv_timeout(HALT_GRACE) == Err(RecvTimeoutError::Disconnected);
        have_returned(&self.running) && (halt == Halt::RollBack || have_returned(&self.lagging))
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        self.gauges.control.order(|orders| orders.halt = orders.halt.or(Some(Halt::Abandon)));
    }
}

/// A thread that runs what it is sent, until its sender is dropped.
fn spawn_thread(name: &str) -> std::io::Result<SyncSender<Box<dyn FnOnce() + Send>>> {
    let (sender, work) = mpsc::sync_channel::<Box<dyn FnOnce() + Send>>(MOST_LAG);
    let builder = std::thread::Builder::new().name(name.to_owned()).stack_size(STACK_BYTES);
    builder.spawn(move || work.into_iter().for_each(|run| run())).map(|_| sender)
}

fn beat(gauges: &Gauges) {
    let control = &gauges.control;
    let mut proves_recovery_at = (gauges.job.attempt > 0).then(|| control.now() + RECOVERED_AFTER);
    for beats in (0..PULSES_FOR_MEMORY).cycle().take_while(|_| control.orders().halt.is_none()) {
        control.pulse.fetch_add(1, Relaxed);
        if proves_recovery_at.take_if(|at| *at <= control.now()).is_some() {
            control.note_changes();
        }
        control.poll_checkpoint();
        if beats == 0 && gauges.has_waiting_bolt() {
            control.put_timeouts_off();
        }
        if let Some(limit) = gauges.job.memory_limit.filter(|_| beats + 1 == PULSES_FOR_MEMORY) {
            memory::check(gauges, limit);
        }
        std::thread::sleep(Control::PULSE);
    }
}
