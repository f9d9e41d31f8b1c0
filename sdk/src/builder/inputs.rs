//! Subscribes a bolt to streams, each with its grouping.

use gale_topology::{DEFAULT_STREAM, ERRORS_STREAM, Edge, Grouping};

use super::component::names;
use super::{BoltBuilder, cloning};
use crate::{TaskId, Value};

/// Names a stream: `"split"` for that component's default stream, or `("split", "rejects")` for a named one.
#[derive(Clone, Copy, Debug)]
pub struct StreamId<'a> {
    pub(crate) component: &'a str,
    pub(crate) stream: &'a str,
}

impl<'a> From<&'a str> for StreamId<'a> {
    fn from(component: &'a str) -> Self {
        Self { component, stream: DEFAULT_STREAM }
    }
}

impl<'a> From<(&'a str, &'a str)> for StreamId<'a> {
    fn from((component, stream): (&'a str, &'a str)) -> Self {
        Self { component, stream }
    }
}

/// Groupings. Each subscribes the bolt to one more stream, and says which of its tasks get each tuple.
impl BoltBuilder<'_> {
    /// Any one task. It prefers tasks in the sender's worker, and steers away from slow ones.
    pub fn shuffle_grouping<'a>(self, from: impl Into<StreamId<'a>>) -> Self {
        self.subscribe(from.into(), Grouping::Shuffle)
    }

    /// Equal values of these fields go to the same task.
    pub fn fields_grouping<'a>(
        self,
        from: impl Into<StreamId<'a>>,
        key: impl IntoIterator<Item: Into<String>>,
    ) -> Self {
        self.subscribe(from.into(), Grouping::Fields(names(key)))
    }

    /// Equal values of these fields go to the less used of the same two tasks, which spreads a hot key.
    pub fn partial_key_grouping<'a>(
        self,
        from: impl Into<StreamId<'a>>,
        key: impl IntoIterator<Item: Into<String>>,
    ) -> Self {
        self.subscribe(from.into(), Grouping::PartialKey(names(key)))
    }

    /// Every task.
    pub fn all_grouping<'a>(self, from: impl Into<StreamId<'a>>) -> Self {
        self.subscribe(from.into(), Grouping::All)
    }

    /// The task with the lowest id.
    pub fn global_grouping<'a>(self, from: impl Into<StreamId<'a>>) -> Self {
        self.subscribe(from.into(), Grouping::Global)
    }

    /// Any one task, near or far.
    pub fn none_grouping<'a>(self, from: impl Into<StreamId<'a>>) -> Self {
        self.subscribe(from.into(), Grouping::None)
    }

    /// The task that the sender names with [`direct`](crate::Emission::direct).
    pub fn direct_grouping<'a>(self, from: impl Into<StreamId<'a>>) -> Self {
        self.subscribe(from.into(), Grouping::Direct)
    }

    /// A task in the sender's worker if there is one, and otherwise any.
    pub fn local_or_shuffle_grouping<'a>(self, from: impl Into<StreamId<'a>>) -> Self {
        self.subscribe(from.into(), Grouping::LocalOrShuffle)
    }

    /// The tasks that `choose` adds to its last argument. It is given the sending task, the tuple's values and this
    /// bolt's tasks in order. Each sending task has its own clone.
    ///
    /// ```
    /// # let mut topology = gale::Topology::new("parity");
    /// # topology.spout_iter("numbers", [[1]]).emits(["n"]);
    /// let sink = topology.bolt_fn("sink", |_, _| Ok(())).parallelism(2);
    /// sink.custom_grouping("numbers", |_sender, values, targets, chosen| {
    ///     let odd = matches!(values[0], gale::Value::Int(n) if n % 2 != 0);
    ///     chosen.push(targets[usize::from(odd)]);
    /// });
    /// # topology.start().unwrap().wait().unwrap();
    /// ```
    pub fn custom_grouping<'a, F>(self, from: impl Into<StreamId<'a>>, choose: F) -> Self
    where
        F: FnMut(TaskId, &[Value<'_>], &[TaskId], &mut Vec<TaskId>) + Clone + Send + 'static,
    {
        let (from, make) = (from.into(), cloning(choose));
        let edge = self.edge(from, Grouping::Custom);
        self.topology.code.groupings.push((edge, Box::new(move || Box::new(make()))));
        self.subscribe(from, Grouping::Custom)
    }

    /// Reads the records that a spout has given up after its [retries](crate::SpoutBuilder::max_retries). Their
    /// fields are `tuple` (a map of the record's own), `stream`, `error`, `attempts` and `position`.
    pub fn dead_letters_of(self, spout: &str) -> Self {
        self.shuffle_grouping((spout, ERRORS_STREAM))
    }

    fn edge(&self, from: StreamId<'_>, grouping: Grouping) -> Edge {
        Edge { from: from.component.to_owned(), stream: from.stream.to_owned(), to: self.id().to_owned(), grouping }
    }

    fn subscribe(self, from: StreamId<'_>, grouping: Grouping) -> Self {
        let edge = self.edge(from, grouping);
        self.topology.draft.edges.push(edge.into());
        self
    }
}
