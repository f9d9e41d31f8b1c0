//! Runs a whole topology in this process, with no cluster.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use gale_topology::{Placement, Topology};
use gale_wire::report::{Phase, TaskReport};
use gale_wire::worker::Mode;
use tokio::signal::unix::{SignalKind, signal};

use crate::control::{Clock, Control, Halt};
use crate::engine::{Engine, Gauges, Job, RunError};
use crate::task::executor::Executor;
use crate::{Factory, wiring};

/// A topology running in this process. Dropping it stops the topology without cleaning up.
pub struct Local(Engine);

/// Wires all of a topology as one worker.
pub(crate) fn wire_whole(
    topology: Topology,
    factory: Arc<dyn Factory>,
    files: PathBuf,
    clock: Clock,
) -> Result<(Vec<Executor>, Gauges), RunError> {
    let placement = Placement::single(&topology);
    let seconds = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    let id = format!("{}-{}-{seconds}", topology.name, fastrand::u32(..));
    let cache = dirs::cache_dir().unwrap_or_else(|| files.join(".cache")).join("gale");
    let job = Arc::new(Job { id, topology, attempt: 0, factory, files, cache });
    let wired = wiring::wire(&job, &placement, 0, clock, Arc::default())?;
    wired.control.order(|orders| (orders.mode, orders.epoch, orders.linked) = (Mode::Active, Some(0), true));
    Ok((wired.executors, Gauges { control: wired.control, monitors: wired.monitors }))
}

impl Local {
    /// Starts every task. Relative paths start at `files`.
    pub fn start(topology: Topology, factory: Arc<dyn Factory>, files: PathBuf) -> Result<Self, RunError> {
        let (executors, gauges) = wire_whole(topology, factory, files, Clock::System)?;
        Engine::start(executors, gauges).map(Self)
    }

    fn control(&self) -> &Arc<Control> {
        &self.0.gauges.control
    }

    /// Activates, deactivates or kills it. A killed topology stays killed.
    pub fn set_mode(&self, mode: Mode) {
        self.control().order(|orders| orders.mode = if orders.mode == Mode::Killed { Mode::Killed } else { mode });
    }

    /// Each task's figures, which are a few milliseconds old while it runs.
    pub fn tasks(&self) -> Vec<TaskReport> {
        self.0.gauges.tasks()
    }

    /// Waits until finite input has been processed or, after a kill, until the topology has drained.
    pub fn wait(&self, limit: Option<Duration>) -> Result<(), RunError> {
        let until = limit.and_then(|limit| Instant::now().checked_add(limit));
        let outcome = loop {
            let rings = self.control().news.rings();
            match (self.0.gauges.phase(), limit) {
                (Phase::Ended { .. }, _) => break Ok(()),
                (Phase::Failed { cause } | Phase::NeedsRollback { cause }, _) => break Err(RunError::Failed(cause)),
                _ if self.control().orders().halt.is_some() => break Err(RunError::Interrupted),
                (_, Some(limit)) if until.is_some_and(|until| until <= Instant::now()) => {
                    return Err(RunError::StillRunning(limit));
                }
                _ => self.control().news.sleep(rings, until),
            }
        };
        self.0.halt(Halt::CleanUp);
        outcome
    }
}

/// Runs a topology to its end, and returns its final figures.
///
/// Ctrl-C or SIGTERM drains it, as `gale kill` does. A second one, or the message time-out, stops it at once.
pub fn run_local(topology: Topology, factory: Arc<dyn Factory>, files: PathBuf) -> Result<Vec<TaskReport>, RunError> {
    let patience = topology.settings().message_timeout.unwrap_or(Duration::MAX);
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    let (mut interrupt, mut terminate) = {
        let _context = runtime.enter();
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?)
    };
    let local = Local::start(topology, factory, files)?;
    let control = Arc::clone(local.control());
    runtime.spawn(async move {
        let mut stop_signal = async || tokio::select! { _ = interrupt.recv() => (), _ = terminate.recv() => () };
        stop_signal().await;
        tracing::info!("draining; interrupt again to stop at once");
        control.order(|orders| orders.mode = Mode::Killed);
        drop(tokio::time::timeout(patience, stop_signal()).await);
        control.order(|orders| orders.halt = Some(Halt::CleanUp));
    });
    let outcome = local.wait(None);
    runtime.shutdown_background();
    outcome.map(|()| local.tasks())
}
