//! One bolt under test.

use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};

use gale_topology::{Config, DEFAULT_STREAM};
use serde_json::Value as Json;

use super::{Collected, Feed, TopologyTest};
use crate::{BoltBuilder, Problems, Row, RunError, StartError, Topology};

const INPUT: &str = "test-input";

/// One bolt of any kind, between a feed and a collector for each of its streams. It is also a [`TopologyTest`].
///
/// ```
/// use gale::testing::BoltTest;
/// use gale::{Output, Result, Tuple, json};
///
/// fn halve(input: &Tuple, out: &mut Output) -> Result {
///     out.emit([input.int("n")? / 2]);
///     Ok(())
/// }
///
/// let mut test = BoltTest::new(["n"], |topology| topology.bolt_fn("halve", halve).emits(["half"]))?;
/// let (good, bad) = (test.feed([8]), test.feed(["eight"]));
/// assert_eq!(test.emitted(), json!([[4]]));
/// assert_eq!((test.acked(), test.failed()), (vec![good], vec![bad]));
/// assert!(test.figures("halve").errors[0].contains("holds text, not an integer"));
/// # Ok::<(), gale::Error>(())
/// ```
pub struct BoltTest {
    test: TopologyTest,
    feed: Feed,
    streams: BTreeMap<String, Collected>,
}

/// The names of a component's streams, which for a built-in only validation knows.
pub(super) fn streams_of(topology: &Topology, id: &str) -> Result<Vec<String>, Problems> {
    let checked = topology.checked(Config::new())?.topology;
    Ok(checked
        .component(id)
        .iter()
        .flat_map(|component| &component.streams)
        .map(|stream| stream.name.clone())
        .collect())
}

impl BoltTest {
    /// Tests the bolt that `add` adds, on tuples with these fields.
    pub fn new(
        fields: impl IntoIterator<Item: Into<String>>,
        add: impl FnOnce(&mut Topology) -> BoltBuilder<'_>,
    ) -> Result<Self, StartError> {
        let mut topology = Topology::new("test");
        let feed = topology.feed(INPUT, fields);
        let id = add(&mut topology).global_grouping(INPUT).id().to_owned();
        let mut streams = BTreeMap::new();
        for stream in streams_of(&topology, &id)? {
            let collected = topology.collect((id.as_str(), stream.as_str()));
            streams.insert(stream, collected);
        }
        Ok(Self { test: TopologyTest::new(topology)?, feed, streams })
    }

    /// Gives the bolt a tuple, and returns the tuple's number. They count from 0.
    pub fn feed(&mut self, row: impl Row) -> u64 {
        let number = self.feed.send(row);
        self.settle();
        number
    }

    /// Ends the input, and [waits](TopologyTest::wait_until) for the bolt to drain, finish and clean up.
    pub fn finish(&mut self) -> Result<(), RunError> {
        self.feed.end();
        self.wait_until(TopologyTest::has_ended)
    }

    /// Takes what it has emitted on the default stream, as a list of lists.
    pub fn emitted(&self) -> Json {
        self.emitted_on(DEFAULT_STREAM)
    }

    /// Takes what it has emitted on a stream, as a list of lists; null if it has no such stream.
    pub fn emitted_on(&self, stream: &str) -> Json {
        self.streams.get(stream).map_or(Json::Null, Collected::take_json)
    }

    /// The numbers of the tuples that have been acked, in that order.
    pub fn acked(&self) -> Vec<u64> {
        self.feed.acked()
    }

    /// The numbers of the tuples that have failed or timed out, in that order. They are not replayed.
    pub fn failed(&self) -> Vec<u64> {
        self.feed.failed()
    }
}

impl Deref for BoltTest {
    type Target = TopologyTest;

    fn deref(&self) -> &TopologyTest {
        &self.test
    }
}

impl DerefMut for BoltTest {
    fn deref_mut(&mut self) -> &mut TopologyTest {
        &mut self.test
    }
}
