//! Runs a topology on the caller's thread with a clock that is moved by hand, for tests.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use gale_topology::Topology;
use gale_wire::report::{Phase, TaskReport};
use gale_wire::worker::Mode;
use parking_lot::Mutex;

use crate::control::Clock;
use crate::engine::{Gauges, RunError};
use crate::task::executor::Executor;
use crate::{Factory, local};

/// The real tasks, lanes and trees of a topology, stepped in turn. Nothing happens between calls.
pub struct Stepper {
    executors: Vec<Executor>,
    gauges: Gauges,
    /// When some task next needs a step.
    next_duty: Option<Instant>,
}

impl Stepper {
    /// Wires the topology as one worker. Relative paths start at `files`.
    pub fn new(topology: Topology, factory: Arc<dyn Factory>, files: PathBuf) -> Result<Self, RunError> {
        let (executors, gauges) =
            local::wire_whole(topology, factory, files, Clock::Stepped(Mutex::new(Instant::now())))?;
        Ok(Self { executors, gauges, next_duty: None })
    }

    /// Steps every task once, and says whether there may be more to do without time passing.
    pub fn step(&mut self) -> bool {
        let rings = |executors: &[Executor]| executors.iter().map(|executor| executor.bell.rings()).sum::<u64>();
        let before = rings(&self.executors);
        let worked = self.executors.iter_mut().fold(false, |worked, executor| executor.step() | worked);
        self.next_duty = self.executors.iter_mut().filter_map(Executor::rest).min();
        worked || rings(&self.executors) != before || self.next_duty.is_some_and(|due| due <= self.gauges.control.now())
    }

    /// Steps until nothing is left to do. An endless spout with no limit on its rate never gets there.
    pub fn settle(&mut self) {
        while self.step() {}
    }

    /// Moves the clock, stopping at each tick, replay and time-out on the way.
    pub fn advance(&mut self, by: Duration) {
        let control = Arc::clone(&self.gauges.control);
        let Clock::Stepped(clock) = &control.clock else { return };
        let end = control.now() + by;
        self.settle();
        while control.now() < end {
            *clock.lock() = self.next_duty.map_or(end, |due| due.min(end));
            self.settle();
        }
    }

    /// Activates, deactivates or kills it.
    pub fn set_mode(&mut self, mode: Mode) {
        self.gauges.control.order(|orders| orders.mode = mode);
    }

    /// Whether it runs, has ended or has failed.
    pub fn phase(&self) -> Phase {
        self.gauges.phase()
    }

    /// Each task's figures.
    pub fn tasks(&self) -> Vec<TaskReport> {
        self.gauges.tasks()
    }
}
