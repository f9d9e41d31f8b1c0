//! What can be said about one component: its size, settings, streams and promises.

use std::marker::PhantomData;
use std::time::Duration;

use gale_topology::{DEFAULT_STREAM, Description, DraftComponent, Kind, Stream};
use serde_json::Value as Json;

use super::Topology;
use crate::{Bolt, Spout};

/// Describes the component that was just added to a [`Topology`]. `R` says whether it is a spout or a bolt.
///
/// ```
/// # let mut topology = gale::Topology::new("orders");
/// # topology.spout_iter("orders", [("pen", 2)]).emits(["item", "amount"]);
/// topology
///     .bolt_fn("sort", |order, out| {
///         out.emit_on(if order.int("amount")? > 100 { "large" } else { "small" }, order);
///         Ok(())
///     })
///     .emits_on("large", ["item", "amount"])
///     .emits_on("small", ["item", "amount"])
///     .parallelism(2)
///     .tasks(8)
///     .memory(64.0)
///     .fields_grouping("orders", ["item"]);
/// # topology.check().unwrap();
/// ```
pub struct Builder<'t, R> {
    pub(crate) topology: &'t mut Topology,
    index: usize,
    role: PhantomData<R>,
}

/// Describes a spout.
pub type SpoutBuilder<'t> = Builder<'t, Box<dyn Spout>>;

/// Describes a bolt, and subscribes it to streams.
pub type BoltBuilder<'t> = Builder<'t, Box<dyn Bolt>>;

impl<'t, R> Builder<'t, R> {
    pub(super) fn add(topology: &'t mut Topology, component: DraftComponent) -> Self {
        let index = topology.draft.components.len();
        topology.draft.components.push(component);
        Self { topology, index, role: PhantomData }
    }

    pub(crate) fn id(&self) -> &str {
        &self.topology.draft.components[self.index].id
    }

    pub(super) fn change(self, change: impl FnOnce(&mut DraftComponent)) -> Self {
        change(&mut self.topology.draft.components[self.index]);
        self
    }

    /// Everything that a component in code declares to validation goes through here.
    pub(super) fn describe(self, method: &str, change: impl FnOnce(&mut Description)) -> Self {
        let DraftComponent { id, role, kind, .. } = &mut self.topology.draft.components[self.index];
        match kind {
            Kind::Code(description) => change(description),
            Kind::BuiltIn { .. } => self
                .topology
                .mistakes
                .push(format!("{role} `{id}` is a built-in, which describes itself; remove `{method}`")),
        }
        self
    }

    /// Declares the fields of its default stream.
    pub fn emits(self, fields: impl IntoIterator<Item: Into<String>>) -> Self {
        self.emits_on(DEFAULT_STREAM, fields)
    }

    /// Declares a named stream and its fields.
    pub fn emits_on(self, stream: &str, fields: impl IntoIterator<Item: Into<String>>) -> Self {
        let stream = Stream { name: stream.to_owned(), fields: names(fields) };
        self.describe("emits", |description| {
            description.streams.push(stream);
            description.traits.repeats_output = false;
        })
    }

    /// Runs it on this many executors, which are threads. The default is 1.
    pub fn parallelism(self, executors: u32) -> Self {
        self.change(|component| component.parallelism = executors)
    }

    /// Divides this many instances among its executors. The default is one each.
    pub fn tasks(self, tasks: u32) -> Self {
        self.change(|component| component.tasks = Some(tasks))
    }

    /// Has a cluster give it from `least` to `most` executors, as its load calls for.
    pub fn autoscale(self, least: u32, most: u32) -> Self {
        self.set("topology.autoscale.min.parallelism", least).set("topology.autoscale.max.parallelism", most)
    }

    /// Reserves CPU for each executor, where 100 is a core.
    pub fn cpu(self, percent: f64) -> Self {
        self.change(|component| component.cpu = Some(percent))
    }

    /// Reserves memory for each executor.
    pub fn memory(self, mebibytes: f64) -> Self {
        self.change(|component| component.memory = Some(mebibytes))
    }

    /// Sets a key for this component, over the topology's.
    pub fn set(self, key: &str, value: impl Into<Json>) -> Self {
        self.change(|component| drop(component.config.insert(key.to_owned(), value.into())))
    }

    /// JSON has no NaN and would make it a null, which means "not set". As text, it reaches validation.
    pub(super) fn set_number(self, key: &str, number: f64) -> Self {
        self.set(key, number.to_string())
    }
}

impl SpoutBuilder<'_> {
    /// Limits it to this many tuples a second, over all of its tasks: `topology.spout.rate`.
    pub fn rate(self, per_second: f64) -> Self {
        self.set_number("topology.spout.rate", per_second)
    }

    /// Pauses a task while this many of its trees are open: `topology.max.spout.pending`.
    pub fn max_pending(self, trees: u32) -> Self {
        self.set("topology.max.spout.pending", trees)
    }

    /// Replays a failing record this many times, and then sends it to the bolts that read this spout's
    /// [dead letters](BoltBuilder::dead_letters_of): `topology.max.retries`. If none does, it is never given up.
    pub fn max_retries(self, retries: u32) -> Self {
        self.set("topology.max.retries", retries)
    }
}

impl BoltBuilder<'_> {
    /// Has [`tick`](Bolt::tick) called this often: `topology.tick.tuple.freq.secs`.
    pub fn tick_every(self, period: Duration) -> Self {
        self.set_number("topology.tick.tuple.freq.secs", period.as_secs_f64())
    }

    /// Says that tuples which agree on these fields must reach the same task. A grouping that would part them is
    /// then refused. [`Keyed`](crate::Keyed) state says so by itself.
    pub fn keyed_by(self, fields: impl IntoIterator<Item: Into<String>>) -> Self {
        self.describe("keyed_by", |description| description.key = Some(names(fields)))
    }

    /// Promises that a new instance can take its place between any two tuples, which exactly-once needs: what it
    /// keeps is only settings, connections and caches. A bolt that has no fields, captures nothing, or lists
    /// [managed state](Bolt::state) is taken to be so already.
    pub fn stateless(self) -> Self {
        let id = self.id().to_owned();
        if self.topology.manual_bolts.contains(&id) {
            self.topology.mistakes.push(format!("bolt `{id}` acks by hand, so it cannot be `stateless`"));
        }
        self.describe("stateless", |description| description.traits.restorable = true)
    }

    /// Promises that writing a tuple a second time changes nothing outside. Without it, a bolt that emits nothing
    /// limits the topology to at-least-once, unless it is a [`TwoPhaseSink`](crate::TwoPhaseSink).
    pub fn idempotent(self) -> Self {
        self.describe("idempotent", |description| description.traits.repeats_output = false)
    }
}

pub(super) fn names(fields: impl IntoIterator<Item: Into<String>>) -> Vec<String> {
    fields.into_iter().map(Into::into).collect()
}
