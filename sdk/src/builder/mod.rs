//! The topology builder.

mod code;
mod component;
mod event_time;
mod inputs;
mod placing;
mod promises;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use gale_connectors::BUILT_INS;
use gale_topology::{CheckOptions, Checked, Config, Description, Draft, DraftComponent, Kind, Role};
use parking_lot::Mutex;
use serde_json::Value as Json;

use self::code::Code;
pub use self::component::{BoltBuilder, Builder, SpoutBuilder};
pub use self::inputs::StreamId;
use crate::asynchronous::{AsyncFnBolt, Driver};
use crate::manual::Manual;
use crate::simple::{FnBolt, FnSpout, IterSpout, KeyedFnBolt};
use crate::{
    AsyncBolt, AsyncOutput, Bolt, Calls, KeyFields, Keyed, ManualBolt, Next, Output, Problems, Result, Row, Spout,
    SpoutOutput, Stored, Tuple,
};

/// A graph of spouts and bolts, as it is being put together.
///
/// A component is given as a function that makes it, such as `Count::default` or `|| Split`. It is called once for
/// each task, again when a task is rebuilt, and once here to see what state it lists, so leave connections to
/// `open` and `prepare`. A closure that *is* the component is cloned instead.
///
/// Mistakes are reported together when the topology is [run](Self::run), [started](Self::start) or
/// [checked](Self::check).
///
/// ```
/// let mut topology = gale::Topology::new("squares");
/// topology.spout_iter("numbers", (1..=3).map(|n| [n])).emits(["n"]);
/// topology.builtin_bolt("print", "print", gale::json!({})).shuffle_grouping("number");
///
/// let mistakes = topology.check().unwrap_err().to_string();
/// assert!(mistakes.contains("did you mean `numbers`?"));
/// ```
pub struct Topology {
    pub(crate) draft: Draft,
    code: Code,
    /// The mistakes that a draft cannot hold.
    mistakes: Vec<String>,
    manual_bolts: BTreeSet<String>,
}

/// Settings.
impl Topology {
    /// An empty topology. Commands such as `gale status` refer to it by this name.
    pub fn new(name: impl Into<String>) -> Self {
        Self { draft: Draft::new(name), code: Code::default(), mistakes: Vec::new(), manual_bolts: BTreeSet::new() }
    }

    /// Sets one of Storm's keys, or one of your own for [`Context::setting`](crate::Context::setting).
    pub fn set(&mut self, key: &str, value: impl Into<Json>) -> &mut Self {
        self.draft.config.insert(key.to_owned(), value.into());
        self
    }

    /// Spreads it over this many processes on a cluster: `topology.workers`.
    pub fn workers(&mut self, workers: u32) -> &mut Self {
        self.set("topology.workers", workers)
    }

    /// Fails a tree that is not complete after this long: `topology.message.timeout.secs`.
    pub fn message_timeout(&mut self, timeout: Duration) -> &mut Self {
        self.set("topology.message.timeout.secs", timeout.as_secs_f64())
    }
}

/// Spouts.
impl Topology {
    /// Adds a [`Spout`].
    pub fn spout<S: Spout>(&mut self, id: &str, make: impl Fn() -> S + Send + Sync + 'static) -> SpoutBuilder<'_> {
        let description = promises::of_spout(&make);
        self.code.spouts.insert(id.to_owned(), Box::new(move || Box::new(make())));
        self.add_code(id, Role::Spout, description)
    }

    /// Adds a spout whose [`next`](Spout::next) is a closure.
    pub fn spout_fn<F>(&mut self, id: &str, next: F) -> SpoutBuilder<'_>
    where
        F: FnMut(&mut SpoutOutput<'_>) -> Result<Next> + Clone + Send + 'static,
    {
        self.spout(id, cloning(FnSpout(next)))
    }

    /// Adds a spout that emits each of these rows once, and then ends. It can rewind.
    ///
    /// Every task walks a clone and emits its own share of it, so clones must give the same rows.
    pub fn spout_iter<I>(&mut self, id: &str, rows: I) -> SpoutBuilder<'_>
    where
        I: IntoIterator<Item: Row, IntoIter: Clone + Send + 'static>,
    {
        self.spout(id, cloning(IterSpout::new(rows.into_iter())))
    }

    /// Adds a built-in spout, with the `type` and `options` that it has in a topology file.
    pub fn builtin_spout(&mut self, id: &str, type_name: &str, options: Json) -> SpoutBuilder<'_> {
        self.add_builtin(id, Role::Spout, type_name, options)
    }
}

/// Bolts.
impl Topology {
    /// Adds a [`Bolt`], which anchors and acks by itself.
    pub fn bolt<B: Bolt>(&mut self, id: &str, make: impl Fn() -> B + Send + Sync + 'static) -> BoltBuilder<'_> {
        let description = promises::of_bolt(&make);
        self.code.bolts.insert(id.to_owned(), Box::new(move || Box::new(make())));
        self.add_code(id, Role::Bolt, description)
    }

    /// Adds a bolt whose [`execute`](Bolt::execute) is a closure. Each task has its own clone of what it captures.
    pub fn bolt_fn<F>(&mut self, id: &str, execute: F) -> BoltBuilder<'_>
    where
        F: FnMut(&Tuple<'_>, &mut Output) -> Result + Clone + Send + 'static,
    {
        self.bolt(id, cloning(FnBolt(execute)))
    }

    /// Adds a bolt whose closure also gets the value for the tuple's key, which is [`Keyed`] state named `state`.
    ///
    /// ```
    /// let mut test = gale::testing::BoltTest::new(["user", "amount"], |topology| {
    ///     let totals = topology.keyed_bolt_fn("totals", ["user"], |total: &mut i64, input, out| {
    ///         *total += input.int("amount")?;
    ///         out.emit((input.text("user")?, *total));
    ///         Ok(())
    ///     });
    ///     totals.emits(["user", "total"])
    /// })?;
    /// test.feed(("ann", 2));
    /// test.feed(("ann", 3));
    /// assert_eq!(test.emitted(), gale::json!([["ann", 2], ["ann", 5]]));
    /// # Ok::<(), gale::Error>(())
    /// ```
    pub fn keyed_bolt_fn<V, F>(&mut self, id: &str, key: impl Into<KeyFields>, execute: F) -> BoltBuilder<'_>
    where
        V: Stored + Default,
        F: Fn(&mut V, &Tuple<'_>, &mut Output) -> Result + Clone + Send + 'static,
    {
        let parts = cloning((key.into(), execute));
        self.bolt(id, move || {
            let (key, execute) = parts();
            KeyedFnBolt { values: Keyed::by(key), execute }
        })
    }

    /// Adds a [`ManualBolt`], which acks by hand.
    pub fn manual_bolt<B, F>(&mut self, id: &str, make: F) -> BoltBuilder<'_>
    where
        B: ManualBolt,
        F: Fn() -> B + Send + Sync + 'static,
    {
        self.manual_bolts.insert(id.to_owned());
        self.bolt(id, move || Manual(make()))
            .describe("manual_bolt", |description| description.traits.restorable = false)
    }

    /// Adds an [`AsyncBolt`], of which each task has many `calls` in flight.
    pub fn async_bolt<B, F>(&mut self, id: &str, calls: Calls, make: F) -> BoltBuilder<'_>
    where
        B: AsyncBolt,
        F: Fn() -> B + Send + Sync + 'static,
    {
        self.mistakes.extend(calls.mistake().map(|mistake| format!("bolt `{id}`: {mistake}")));
        self.bolt(id, move || Driver::new(make(), calls))
    }

    /// Adds an async bolt whose [`execute`](AsyncBolt::execute) is an async closure.
    pub fn async_bolt_fn<F>(&mut self, id: &str, calls: Calls, execute: F) -> BoltBuilder<'_>
    where
        F: AsyncFn(&Tuple<'_>, &mut AsyncOutput) -> Result + Clone + Send + 'static,
    {
        self.async_bolt(id, calls, cloning(AsyncFnBolt(execute)))
    }

    /// Adds a built-in bolt, with the `type` and `options` that it has in a topology file.
    pub fn builtin_bolt(&mut self, id: &str, type_name: &str, options: Json) -> BoltBuilder<'_> {
        self.add_builtin(id, Role::Bolt, type_name, options)
    }
}

impl Topology {
    /// Validates it as `gale validate` would, and returns remarks such as the settings that have no effect.
    pub fn check(&self) -> Result<Vec<String>, Problems> {
        self.checked(Config::new()).map(|checked| checked.notes)
    }

    pub(crate) fn checked(&self, overrides: Config) -> Result<Checked, Problems> {
        let options = CheckOptions { overrides, ..CheckOptions::default() };
        let checked = gale_topology::check(self.draft.clone(), &options, &BUILT_INS);
        if self.mistakes.is_empty() {
            return checked;
        }
        let own =
            self.mistakes.iter().map(|cause| gale_topology::Problem { file: None, line: None, cause: cause.clone() });
        Err(Problems(own.chain(checked.err().into_iter().flat_map(|problems| problems.0)).collect()))
    }

    pub(crate) fn into_factory(self) -> Arc<Code> {
        Arc::new(self.code)
    }

    /// Its [`Builder`] adds to the description.
    fn add_code<R>(&mut self, id: &str, role: Role, description: Result<Description>) -> Builder<'_, R> {
        let description = description.unwrap_or_else(|error| {
            self.mistakes.push(format!("{role} `{id}` cannot be made: {error}"));
            Description::default()
        });
        Builder::add(self, DraftComponent::new(id, role, Kind::Code(description)))
    }

    fn add_builtin<R>(&mut self, id: &str, role: Role, type_name: &str, options: Json) -> Builder<'_, R> {
        let options = serde_json::from_value(options).unwrap_or_else(|error| {
            self.mistakes.push(format!("the options of {role} `{id}` must be a JSON object: {error}"));
            gale_topology::Options::new()
        });
        Builder::add(self, DraftComponent::new(id, role, Kind::BuiltIn { type_name: type_name.to_owned(), options }))
    }
}

/// Makes instances from a prototype, which the lock spares from being `Sync`.
fn cloning<T: Clone + Send>(prototype: T) -> impl Fn() -> T + Send + Sync {
    let prototype = Mutex::new(prototype);
    move || prototype.lock().clone()
}
