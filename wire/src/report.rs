//! What a worker says about itself. Counts are exact. Each attempt carries on from those in its checkpoint.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::AddAssign;
use std::time::Duration;

use gale_topology::TaskId;
use serde::{Deserialize, Serialize};

/// The cause of a rollback for which the network is to blame, and not the topology.
pub const BROKEN_LINK: &str = "a link between two workers broke";

/// A worker's state at one moment.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct WorkerReport {
    /// The attempt that this describes.
    pub attempt: u64,
    /// How far it has come.
    pub phase: Phase,
    /// Its share of the latest checkpoint that it has saved in this attempt. A change is reported at once.
    pub saved: Option<crate::checkpoint::Part>,
    /// The latest checkpoint whose output all of its sinks have committed. A change is reported at once.
    pub committed: u64,
    /// What its tasks have made of new settings.
    pub uptake: Uptake,
    /// The workers to which its link has been down for a few seconds, by index, with the causes.
    pub unlinked: BTreeMap<u32, String>,
    /// The bolt that has been in one call for longest, if that is long.
    pub stall: Option<Stall>,
    /// What one of its tasks waits for, such as a database that it cannot reach.
    pub obstacle: Option<String>,
    /// Its tasks.
    pub tasks: Vec<TaskReport>,
}

/// What has become of an [`Amendment`](crate::worker::Amendment).
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Uptake {
    /// The number of the latest that has been taken up or refused, or 0.
    pub number: u32,
    /// The error that a component answered it with.
    pub refusal: Option<String>,
}

/// A bolt that does not return from a call.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stall {
    /// The bolt's id.
    pub component: String,
    /// The first task of its executor.
    pub task: TaskId,
    /// How long the call has lasted.
    pub length: Duration,
}

impl fmt::Display for Stall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { component, task, length } = self;
        write!(f, "`{component}` (task {task}) has not returned from a call for {} s", length.as_secs())
    }
}

/// How far a worker has come in its attempt.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Phase {
    /// It waits for a plan, for its links, or for its bolts to be prepared.
    #[default]
    Starting,
    /// Its tasks run.
    Running,
    /// Every task has ended, seen its last checkpoint complete and cleaned up, and the counts are final. When all workers say so for the
    /// plan's current epoch, the topology has finished or, if it was killed, drained.
    Ended {
        /// See [`Plan::epoch`](crate::worker::Plan::epoch).
        epoch: u64,
    },
    /// It lost results that only a new attempt can restore.
    NeedsRollback {
        /// What happened.
        cause: String,
    },
    /// It met an error that no retry can mend, such as bad input.
    Failed {
        /// The component and its error.
        cause: String,
    },
}

/// One task's figures.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TaskReport {
    /// The task.
    pub task: TaskId,
    /// Its totals.
    pub counts: Counts,
    /// A spout's open trees, with the failed ones that await replay.
    pub pending: u64,
    /// What it has read, for each subscription.
    pub inputs: Vec<InputCounts>,
    /// What it has emitted, for each stream.
    pub outputs: Vec<OutputCounts>,
    /// Its latest few errors, oldest first.
    pub errors: Vec<TaskError>,
    /// The component's own metrics, by name.
    pub metrics: BTreeMap<String, Metric>,
}

/// A task's totals, which add up over tasks and over time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    /// Tuples emitted, replays included.
    pub emitted: u64,
    /// Deliveries of those tuples to tasks.
    pub transferred: u64,
    /// Tuples given to a bolt.
    pub executed: u64,
    /// A bolt's acked inputs, or a spout's completed trees.
    pub acked: u64,
    /// A bolt's failed inputs, or a spout's failed trees, time-outs included.
    pub failed: u64,
    /// Trees that timed out.
    pub timed_out: u64,
    /// Tuples that Gale emitted again after a failure.
    pub replayed: u64,
    /// Records sent to the `errors` stream.
    pub dead_lettered: u64,
    /// Tuples that came after their watermark.
    pub late: u64,
    /// Time inside a bolt's `execute`.
    pub execute_nanos: u64,
    /// Time for which a spout waited for its receivers to have room.
    pub held_nanos: u64,
    /// The sum, over `acked`, of the time from a bolt's `execute` or a spout's emit to the ack.
    pub latency_micros: u64,
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.emitted += other.emitted;
        self.transferred += other.transferred;
        self.executed += other.executed;
        self.acked += other.acked;
        self.failed += other.failed;
        self.timed_out += other.timed_out;
        self.replayed += other.replayed;
        self.dead_lettered += other.dead_lettered;
        self.late += other.late;
        self.execute_nanos = self.execute_nanos.saturating_add(other.execute_nanos);
        self.held_nanos = self.held_nanos.saturating_add(other.held_nanos);
        self.latency_micros = self.latency_micros.saturating_add(other.latency_micros);
    }
}

/// What a task has read from one stream.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct InputCounts {
    /// The emitting component.
    pub component: String,
    /// Its stream.
    pub stream: String,
    /// Tuples given to the bolt.
    pub executed: u64,
    /// Those that it acked.
    pub acked: u64,
    /// Those that it failed.
    pub failed: u64,
}

/// What a task has emitted on one stream.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct OutputCounts {
    /// The stream.
    pub stream: String,
    /// Tuples emitted.
    pub emitted: u64,
    /// Deliveries of them.
    pub transferred: u64,
}

/// An error or a panic in a component.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskError {
    /// When, in milliseconds since 1970.
    pub at_millis: u64,
    /// The callback, the message and the place in the source.
    pub message: String,
}

/// The value of a component's own metric.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Metric {
    /// A total.
    Counter(u64),
    /// The latest reading.
    Gauge(f64),
    /// Timed events.
    Timer {
        /// How many.
        count: u64,
        /// Their total time.
        nanos: u64,
    },
}
