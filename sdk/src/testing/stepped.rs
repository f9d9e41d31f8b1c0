//! A whole topology under a test's clock.

use std::marker::PhantomData;
use std::time::{Duration, Instant};

use gale_dataplane::Stepper;
use gale_topology::Config;
use gale_wire::report::Phase;
use gale_wire::worker::Mode;

use crate::{Figures, RunError, StartError, Topology};

/// How much real time a test waits for what runs outside its clock.
const PATIENCE: Duration = Duration::from_secs(30);
const LOOK_AGAIN: Duration = Duration::from_millis(1);

/// A topology that moves only when the test says so. Ticks, timers, checkpoints and time-outs follow the test's clock.
///
/// An endless spout needs a [rate](crate::SpoutBuilder::rate), or there is always more to do.
///
/// ```
/// use std::time::Duration;
///
/// let mut topology = gale::Topology::new("counts");
/// let words = topology.feed("words", ["word"]);
/// topology.builtin_bolt("count", "count", gale::json!({ "by": "word" })).shuffle_grouping("words");
/// let counts = topology.collect("count");
/// let mut test = gale::testing::TopologyTest::new(topology)?;
///
/// words.send(["gale"]);
/// words.send(["gale"]);
/// test.advance(Duration::from_secs(1));
/// assert_eq!(counts.take_json(), gale::json!([["gale", 2]]));
/// assert_eq!(words.acked(), [0, 1]);
/// # Ok::<(), gale::Error>(())
/// ```
pub struct TopologyTest {
    stepper: Stepper,
    topology: gale_topology::Topology,
    /// Async bolts must stay on the thread that made them.
    _not_send: PhantomData<*const ()>,
}

impl TopologyTest {
    /// Starts it, and does all that it can do without time passing.
    pub fn new(topology: Topology) -> Result<Self, StartError> {
        let checked = topology.checked(Config::new())?.topology;
        let mut stepper = Stepper::new(checked.clone(), topology.into_factory(), ".".into())?;
        stepper.settle();
        Ok(Self { stepper, topology: checked, _not_send: PhantomData })
    }

    /// Does all that can be done without time passing, such as processing what a [`Feed`](super::Feed) was sent.
    pub fn settle(&mut self) {
        self.stepper.settle();
    }

    /// Moves the clock, through every tick, timer, checkpoint, replay and time-out on the way.
    pub fn advance(&mut self, by: Duration) {
        self.stepper.advance(by);
    }

    /// Takes a checkpoint now, without waiting for its time.
    pub fn checkpoint(&mut self) {
        self.settle();
        self.stepper.checkpoint();
        self.settle();
    }

    /// Returns all managed state and rewindable spouts to the last checkpoint, in new instances, as the loss of a
    /// worker does.
    pub fn roll_back(&mut self) {
        self.stepper.roll_back();
        self.settle();
    }

    /// Lets the spouts emit again.
    pub fn activate(&mut self) {
        self.enter(Mode::Active);
    }

    /// Pauses the spouts.
    pub fn deactivate(&mut self) {
        self.enter(Mode::Inactive);
    }

    /// Stops the spouts for good. The topology ends once what they have emitted is settled.
    pub fn kill(&mut self) {
        self.enter(Mode::Killed);
    }

    /// Waits in real time for what runs outside the test's clock: async calls, ack listeners and other threads.
    /// It gives up after 30 s, or when the topology fails.
    pub fn wait_until(&mut self, mut condition: impl FnMut(&Self) -> bool) -> Result<(), RunError> {
        let start = Instant::now();
        loop {
            self.settle();
            if condition(self) {
                return Ok(());
            } else if let Some(cause) = self.failure() {
                return Err(RunError::Failed(cause));
            } else if start.elapsed() > PATIENCE {
                return Err(RunError::StillRunning(PATIENCE));
            }
            std::thread::sleep(LOOK_AGAIN);
        }
    }

    /// Whether every task has ended and cleaned up, after finite input or a kill.
    pub fn has_ended(&self) -> bool {
        matches!(self.stepper.phase(), Phase::Ended { .. })
    }

    /// Why the topology has failed, if it has.
    pub fn failure(&self) -> Option<String> {
        match self.stepper.phase() {
            Phase::Failed { cause } | Phase::NeedsRollback { cause } => Some(cause),
            Phase::Starting | Phase::Running | Phase::Ended { .. } => None,
        }
    }

    /// A component's counts, errors and metrics.
    pub fn figures(&self, component: &str) -> Figures {
        Figures::of(component, &self.topology, &self.stepper.tasks())
    }

    fn enter(&mut self, mode: Mode) {
        self.stepper.set_mode(mode);
        self.settle();
    }
}
