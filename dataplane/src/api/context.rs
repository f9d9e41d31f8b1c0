//! What a task knows about itself.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use gale_topology::{Component, Config, Settings, TaskId, Topology};
use serde::de::DeserializeOwned;

use crate::engine::Job;
use crate::task::monitor::Monitor;
use crate::tuple::owned_range;
use crate::{Counter, Error, Field, Gauge, Input, Result, Timer};

/// A task's ids, settings, files and metrics, given to `open` and `prepare`. Clone it to keep it.
///
/// Anything logged with `tracing` from a callback goes to the worker's log, marked with the component and task.
#[derive(Clone)]
pub struct Context {
    pub(crate) job: Arc<Job>,
    pub(crate) seat: Arc<Seat>,
    pub(crate) task: TaskId,
    pub(crate) waker: Waker,
    pub(crate) monitor: Arc<Monitor>,
    pub(crate) tick: Option<Duration>,
    pub(crate) rate: Option<f64>,
}

/// What the tasks of one component share.
pub(crate) struct Seat {
    pub component: Component,
    pub tasks: Range<TaskId>,
    pub config: Config,
    pub settings: Settings,
    pub inputs: Vec<Arc<Input>>,
}

impl Context {
    /// The whole topology.
    pub fn topology(&self) -> &Topology {
        &self.job.topology
    }

    /// The topology's id, which differs for each submit.
    pub fn topology_id(&self) -> &str {
        &self.job.id
    }

    /// Rises each time that the whole topology returns to a checkpoint.
    pub fn attempt(&self) -> u64 {
        self.job.attempt
    }

    /// This task's component.
    pub fn component(&self) -> &Component {
        &self.seat.component
    }

    /// This task's id, which is unique in the topology.
    pub fn task(&self) -> TaskId {
        self.task
    }

    /// This task's place among its component's, from 0.
    pub fn task_index(&self) -> u32 {
        self.task - self.seat.tasks.start
    }

    /// How many tasks its component has.
    pub fn task_count(&self) -> u32 {
        self.seat.component.tasks
    }

    /// The task ids of a component; empty if there is no such component.
    pub fn tasks_of(&self, component: &str) -> Range<TaskId> {
        self.job.tasks_of(component)
    }

    /// Which of a source's `splits` this task reads. Every split belongs to exactly one task.
    pub fn splits(&self, splits: u32) -> Range<u32> {
        owned_range(splits, self.task_index(), self.task_count())
    }

    /// The streams that this bolt reads.
    pub fn inputs(&self) -> impl ExactSizeIterator<Item = &Input> {
        self.seat.inputs.iter().map(Arc::as_ref)
    }

    /// Looks a field up once, so that reading it compares no names.
    pub fn field(&self, name: &str) -> Field {
        Field::find(name, &self.seat.inputs)
    }

    /// The topology's config with this component's own on top.
    pub fn config(&self) -> &Config {
        &self.seat.config
    }

    /// The keys in [`Self::config`] that Gale acts on, with their defaults.
    pub fn settings(&self) -> &Settings {
        &self.seat.settings
    }

    /// One key of [`Self::config`] as a serde type. A value of another type fails the topology.
    pub fn setting<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        let value = self.config().get(key).filter(|value| !value.is_null());
        let parsed = value.map(T::deserialize).transpose();
        parsed.map_err(|error| Error::fatal(format!("the setting `{key}` cannot be used: {error}")))
    }

    /// Where a path leads. A relative one starts among the files that came with the topology.
    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.job.files.join(path)
    }

    /// A folder that outlives the topology and is shared by all workers of this node.
    pub fn cache_folder(&self) -> &Path {
        &self.job.cache
    }

    /// Wakes this task from any thread: a spout's `next` or a bolt's `woken` is then called.
    pub fn waker(&self) -> Waker {
        self.waker.clone()
    }

    /// Sets a bolt's tick period, in place of `topology.tick.tuple.freq.secs`. Call it in `prepare` or `update`.
    pub fn tick_every(&mut self, period: Duration) {
        self.tick = Some(period);
    }

    /// Limits a spout to this many tuples a second over all of its tasks, in place of `topology.spout.rate`.
    /// Call it in `open` or `update`.
    pub fn limit_rate(&mut self, per_second: f64) {
        self.rate = Some(per_second);
    }

    /// Shows an error in the topology's status without failing anything.
    pub fn report_error(&self, message: impl std::fmt::Display) {
        self.monitor.record_error(&message.to_string());
    }

    /// This task's counter of that name.
    pub fn counter(&self, name: &str) -> Counter {
        self.monitor.metrics.counters.get(name)
    }

    /// This task's gauge of that name.
    pub fn gauge(&self, name: &str) -> Gauge {
        self.monitor.metrics.gauges.get(name)
    }

    /// This task's timer of that name.
    pub fn timer(&self, name: &str) -> Timer {
        self.monitor.metrics.timers.get(name)
    }
}
