//! Runs a whole topology in this process, with no cluster.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use gale_topology::Topology;
use gale_wire::api::StateReply;
use gale_wire::report::{Phase, TaskReport};
use gale_wire::request::{Query, Refusal};
use gale_wire::worker::Mode;
use parking_lot::{Condvar, Mutex};
use tokio::signal::unix::{SignalKind, signal};

use crate::Factory;
use crate::control::{Clock, Halt};
use crate::engine::{Engine, Gauges, RunError};
use crate::solo::Solo;

const GLANCE_PERIOD: Duration = Duration::from_secs(2);

/// A topology running in this process. Dropping it stops the topology without cleaning up.
pub struct Local(Arc<Shared>);

struct Shared {
    /// The current attempt's. Orders are given under this lock, so that none is lost between attempts.
    gauges: Mutex<Gauges>,
    outcome: Mutex<Option<Result<(), Option<String>>>>,
    ended: Condvar,
}

impl Shared {
    fn set_mode(&self, mode: Mode) {
        self.gauges
            .lock()
            .control
            .order(|orders| orders.mode = if orders.mode == Mode::Killed { Mode::Killed } else { mode });
    }

    fn halt(&self, halt: Halt) {
        self.gauges.lock().control.order(|orders| orders.halt = orders.halt.or(Some(halt)));
    }

    /// Runs attempts until one ends, fails or is halted.
    fn supervise(&self, mut solo: Solo, mut engine: Engine) -> Result<(), RunError> {
        loop {
            let rings = solo.news.rings();
            // Read first: what `tend` notes about commits must be no older than this.
            let phase = engine.gauges.phase();
            if solo.tend(&engine.gauges) {
                let mut gauges = self.gauges.lock();
                let orders = gauges.control.orders();
                if orders.halt.is_some() {
                    return Err(RunError::Interrupted);
                }
                if !engine.halt(Halt::RollBack) {
                    return Err(RunError::Stuck);
                }
                let (executors, next) = solo.start_attempt(orders.mode)?;
                *gauges = next.clone();
                engine = Engine::start(executors, next)?;
                continue;
            }
            let outcome = match phase {
                Phase::Ended { .. } => Ok(()),
                Phase::Failed { cause } => Err(RunError::Failed(cause)),
                _ if engine.gauges.control.orders().halt.is_some() => Err(RunError::Interrupted),
                _ => {
                    solo.news.sleep(rings, None);
                    continue;
                }
            };
            engine.halt(Halt::CleanUp);
            return outcome;
        }
    }
}

impl Local {
    /// Starts every task. Relative paths start at `files`.
    ///
    /// With a `state_dir`, checkpoints are kept there and the topology resumes from the last.
    pub fn start(
        topology: Topology,
        factory: Arc<dyn Factory>,
        files: PathBuf,
        state_dir: Option<PathBuf>,
    ) -> Result<Self, RunError> {
        let mut solo = Solo::new(topology, factory, files, state_dir, Clock::System)?;
        let (executors, gauges) = solo.start_attempt(Mode::Active)?;
        let shared =
            Arc::new(Shared { gauges: Mutex::new(gauges.clone()), outcome: Mutex::new(None), ended: Condvar::new() });
        let (local, engine) = (Self(Arc::clone(&shared)), Engine::start(executors, gauges)?);
        std::thread::Builder::new().name("attempts".into()).spawn(move || {
            let outcome = shared.supervise(solo, engine);
            let cause = |error: RunError| (!matches!(error, RunError::Interrupted)).then(|| error.to_string());
            *shared.outcome.lock() = Some(outcome.map_err(cause));
            shared.ended.notify_all();
        })?;
        Ok(local)
    }

    /// Activates, deactivates or kills it. A killed topology stays killed.
    pub fn set_mode(&self, mode: Mode) {
        self.0.set_mode(mode);
    }

    /// Each task's figures, which are a few milliseconds old while it runs.
    pub fn tasks(&self) -> Vec<TaskReport> {
        self.0.gauges.lock().tasks()
    }

    /// Reads a bolt's keyed state. It blocks, so async code must not call it.
    pub fn query(&self, query: &Query) -> Result<StateReply, Refusal> {
        let gauges = self.0.gauges.lock().clone();
        gauges.query_and_wait(query)
    }

    /// Makes a DRPC call. It blocks, so async code must not call it.
    pub fn call(&self, function: &str, args: &str) -> Result<String, Refusal> {
        let gauges = self.0.gauges.lock().clone();
        gauges.call_and_wait(function, args)
    }

    /// Waits until finite input has been processed or, after a kill, until the topology has drained.
    pub fn wait(&self, limit: Option<Duration>) -> Result<(), RunError> {
        let (mut outcome, limit) = (self.0.outcome.lock(), limit.unwrap_or(Duration::MAX));
        self.0.ended.wait_while_for(&mut outcome, |outcome| outcome.is_none(), limit);
        let outcome = outcome.clone().ok_or(RunError::StillRunning(limit))?;
        outcome.map_err(|cause| cause.map_or(RunError::Interrupted, RunError::Failed))
    }
}

impl Drop for Local {
    fn drop(&mut self) {
        self.0.halt(Halt::Abandon);
    }
}

/// Runs a topology to its end, and returns its final figures. `glance` is called every two seconds meanwhile.
///
/// Ctrl-C or SIGTERM drains it, as `gale kill` does. A second one, or the message time-out, stops it at once.
pub fn run_local(
    topology: Topology,
    factory: Arc<dyn Factory>,
    files: PathBuf,
    state_dir: Option<PathBuf>,
    glance: impl Fn(&Local),
) -> Result<Vec<TaskReport>, RunError> {
    let patience = topology.settings().message_timeout.unwrap_or(Duration::MAX);
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    let (mut interrupt, mut terminate) = {
        let _context = runtime.enter();
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?)
    };
    let local = Local::start(topology, factory, files, state_dir)?;
    let shared = Arc::clone(&local.0);
    runtime.spawn(async move {
        let mut stop_signal = async || tokio::select! { _ = interrupt.recv() => (), _ = terminate.recv() => () };
        stop_signal().await;
        tracing::info!("draining; interrupt again to stop at once");
        shared.set_mode(Mode::Killed);
        drop(tokio::time::timeout(patience, stop_signal()).await);
        shared.halt(Halt::CleanUp);
    });
    let outcome = loop {
        match local.wait(Some(GLANCE_PERIOD)) {
            Err(RunError::StillRunning(_)) => glance(&local),
            outcome => break outcome,
        }
    };
    runtime.shutdown_background();
    outcome.map(|()| local.tasks())
}
