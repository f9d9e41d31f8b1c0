//! A cluster inside the calling process.

use std::time::Duration;

use gale_dataplane::Local;
use gale_topology::Config;
use gale_wire::worker::Mode;

use crate::{Figures, Problems, Refusal, RunError, Topology};

/// Why a topology could not be started.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    /// It has mistakes.
    #[error(transparent)]
    Invalid(#[from] Problems),
    /// Its tasks could not be set up.
    #[error(transparent)]
    Run(#[from] RunError),
}

/// A topology running on threads of this process, as one worker. Dropping it stops the topology with no `cleanup`.
///
/// ```
/// let mut topology = gale::Topology::new("totals");
/// topology.spout_iter("words", [["a"], ["b"], ["a"]]).emits(["word"]);
/// topology.builtin_bolt("count", "count", gale::json!({ "by": "word", "emit": "final" })).shuffle_grouping("words");
/// let totals = topology.collect("count");
///
/// let cluster = topology.start()?;
/// cluster.wait()?;
/// assert_eq!(cluster.figures("words").counts.acked, 3);
/// assert!(totals.take::<(String, u64)>()?.contains(&("a".to_owned(), 2)));
/// # Ok::<(), gale::Error>(())
/// ```
pub struct LocalCluster {
    local: Local,
    topology: gale_topology::Topology,
}

impl Topology {
    /// Starts it in this process, and returns at once. Relative paths start at the current folder.
    pub fn start(self) -> Result<LocalCluster, StartError> {
        let topology = self.checked(Config::new())?.topology;
        Ok(LocalCluster { local: Local::start(topology.clone(), self.into_factory(), ".".into(), None)?, topology })
    }
}

impl LocalCluster {
    /// Lets the spouts emit again.
    pub fn activate(&self) {
        self.local.set_mode(Mode::Active);
    }

    /// Pauses the spouts. What they have emitted is still processed.
    pub fn deactivate(&self) {
        self.local.set_mode(Mode::Inactive);
    }

    /// Stops the spouts, waits for what they have emitted for at most the message time-out, and cleans up.
    pub fn kill(&self) -> Result<(), RunError> {
        self.local.set_mode(Mode::Killed);
        self.local.wait(self.topology.settings().message_timeout)
    }

    /// Waits until finite input has been fully processed.
    pub fn wait(&self) -> Result<(), RunError> {
        self.local.wait(None)
    }

    /// Waits as [`Self::wait`] does, but gives [`RunError::StillRunning`] after this long, and lets it run on.
    pub fn wait_for(&self, limit: Duration) -> Result<(), RunError> {
        self.local.wait(Some(limit))
    }

    /// Makes a DRPC call, and blocks until it is answered or `drpc.request.timeout.secs` have passed.
    ///
    /// ```
    /// let mut topology = gale::Topology::new("mirror");
    /// topology.builtin_spout("calls", "drpc", gale::json!({ "function": "echo" }));
    /// topology.builtin_bolt("answer", "drpc", gale::json!({})).shuffle_grouping("calls");
    /// assert_eq!(topology.start()?.call("echo", "hello")?, "hello");
    /// # Ok::<(), gale::Error>(())
    /// ```
    pub fn call(&self, function: &str, args: &str) -> Result<String, Refusal> {
        self.local.call(function, args)
    }

    /// A component's figures. They are a few milliseconds old while it runs, and exact once it has ended.
    pub fn figures(&self, component: &str) -> Figures {
        Figures::of(component, &self.topology, &self.local.tasks())
    }
}
