//! Runs a topology on the caller's thread with a clock that is moved by hand, for tests.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use gale_topology::Topology;
use gale_wire::report::{Phase, TaskReport};
use gale_wire::worker::Mode;
use parking_lot::Mutex;

use crate::Factory;
use crate::control::{Clock, Halt};
use crate::engine::{Gauges, RunError};
use crate::solo::Solo;
use crate::task::executor::Executor;

/// The real tasks, lanes, trees and checkpoints of a topology, stepped in turn. Nothing happens between calls.
pub struct Stepper {
    solo: Solo,
    clock: Arc<Mutex<(Instant, Duration)>>,
    executors: Vec<Executor>,
    gauges: Gauges,
    /// When some task next needs a step.
    next_duty: Option<Instant>,
}

impl Stepper {
    /// Wires the topology as one worker. Relative paths start at `files`. Its wall clock starts at the last
    /// midnight, UTC.
    pub fn new(topology: Topology, factory: Arc<dyn Factory>, files: PathBuf) -> Result<Self, RunError> {
        const DAY: u64 = 86_400;
        let midnight = Duration::from_secs(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() / DAY * DAY);
        let clock = Arc::new(Mutex::new((Instant::now(), midnight)));
        let mut solo = Solo::new(topology, factory, files, None, Clock::Stepped(Arc::clone(&clock)))?;
        let (executors, gauges) = solo.start_attempt(Mode::Active)?;
        Ok(Self { solo, clock, executors, gauges, next_duty: None })
    }

    /// Steps every task once, and says whether there may be more to do without time passing.
    pub fn step(&mut self) -> bool {
        let rings = |executors: &[Executor]| executors.iter().map(|executor| executor.bell.rings()).sum::<u64>();
        let before = rings(&self.executors);
        let worked = self.executors.iter_mut().fold(false, |worked, executor| executor.step() | worked);
        let next_duty = self.executors.iter_mut().filter_map(Executor::rest).min();
        if self.solo.tend(&self.gauges) {
            self.roll_back();
            return true;
        }
        self.next_duty = next_duty.into_iter().chain(self.gauges.control.poll_checkpoint()).min();
        worked || rings(&self.executors) != before || self.next_duty.is_some_and(|due| due <= self.gauges.control.now())
    }

    /// Steps until nothing is left to do. An endless spout with no limit on its rate never gets there.
    pub fn settle(&mut self) {
        while self.step() {}
    }

    /// Moves the clock, stopping at each tick, timer, checkpoint, replay and time-out on the way.
    pub fn advance(&mut self, by: Duration) {
        let end = self.gauges.control.now() + by;
        self.settle();
        while self.gauges.control.now() < end {
            let mut clock = self.clock.lock();
            let step = self.next_duty.map_or(end, |due| due.min(end)) - clock.0;
            *clock = (clock.0 + step, clock.1 + step);
            drop(clock);
            self.settle();
        }
    }

    /// Begins a checkpoint without waiting for its time. Further steps complete it.
    pub fn checkpoint(&mut self) {
        let control = &self.gauges.control;
        control.want_checkpoint(control.orders().cut.checkpoint + 1);
    }

    /// Returns every task to the last complete checkpoint, as the loss of a worker does.
    pub fn roll_back(&mut self) {
        std::mem::take(&mut self.executors).into_iter().for_each(|executor| executor.halt(Halt::RollBack));
        match self.solo.start_attempt(self.gauges.control.orders().mode) {
            Ok(attempt) => (self.executors, self.gauges) = attempt,
            Err(error) => self.gauges.control.fail(error.to_string()),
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
