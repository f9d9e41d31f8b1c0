//! One spout under test.

use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::task::Waker;

use gale_topology::{DEFAULT_STREAM, ERRORS_STREAM};
use parking_lot::Mutex;
use serde_json::Value as Json;

use super::bolt::streams_of;
use super::{Collected, TopologyTest};
use crate::{Bolt, Context, Held, Output, Result, SpoutBuilder, StartError, Topology, Tuple};

/// How many unsettled tuples hold an endless spout back.
const MOST_UNSETTLED: usize = 1000;

/// One spout, whose tuples stay open until the test acks or fails them. It is also a [`TopologyTest`].
///
/// Its tuples are numbered from 0 as they arrive, over all of its streams, and a replay has a new number. At most
/// 1000 arrive before some are settled.
///
/// ```
/// use gale::json;
/// use gale::testing::SpoutTest;
///
/// let mut test = SpoutTest::new(|topology| topology.spout_iter("letters", [["a"], ["b"]]).emits(["letter"]))?;
/// assert_eq!(test.emitted(), json!([["a"], ["b"]]));
///
/// test.ack(0);
/// test.fail(1);
/// assert_eq!(test.emitted(), json!([["b"]]));
/// test.ack(2);
/// assert!(test.has_ended());
/// # Ok::<(), gale::Error>(())
/// ```
pub struct SpoutTest {
    test: TopologyTest,
    shared: Arc<Mutex<Shared>>,
}

#[derive(Default)]
struct Shared {
    streams: BTreeMap<String, Collected>,
    verdicts: Vec<(u64, Verdict)>,
    waker: Option<Waker>,
}

enum Verdict {
    Ack,
    Fail,
}

impl SpoutTest {
    /// Tests the spout that `add` adds. Its dead letters are not read.
    pub fn new(add: impl FnOnce(&mut Topology) -> SpoutBuilder<'_>) -> Result<Self, StartError> {
        let mut topology = Topology::new("test");
        let id = add(&mut topology).id().to_owned();
        let streams = streams_of(&topology, &id)?;
        let shared = Arc::<Mutex<Shared>>::default();
        let for_judge = Arc::clone(&shared);
        let mut judge = topology.bolt("test-judge", move || Judge {
            shared: Arc::clone(&for_judge),
            open: BTreeMap::new(),
            arrived: 0,
        });
        for stream in streams.into_iter().filter(|stream| stream != ERRORS_STREAM) {
            judge = judge.global_grouping((id.as_str(), stream.as_str()));
            shared.lock().streams.insert(stream, Collected::default());
        }
        Ok(Self { test: TopologyTest::new(topology)?, shared })
    }

    /// Takes what it has emitted on the default stream, as a list of lists.
    pub fn emitted(&self) -> Json {
        self.emitted_on(DEFAULT_STREAM)
    }

    /// Takes what it has emitted on a stream, as a list of lists; null if it has no such stream.
    pub fn emitted_on(&self, stream: &str) -> Json {
        self.shared.lock().streams.get(stream).map_or(Json::Null, Collected::take_json)
    }

    /// Acks the tuple with this number, if it is open.
    pub fn ack(&mut self, number: u64) {
        self.pass(number, Verdict::Ack);
    }

    /// Fails the tuple with this number, if it is open.
    pub fn fail(&mut self, number: u64) {
        self.pass(number, Verdict::Fail);
    }

    fn pass(&mut self, number: u64, verdict: Verdict) {
        let mut shared = self.shared.lock();
        shared.verdicts.push((number, verdict));
        shared.waker.iter().for_each(Waker::wake_by_ref);
        drop(shared);
        self.settle();
    }
}

impl Deref for SpoutTest {
    type Target = TopologyTest;

    fn deref(&self) -> &TopologyTest {
        &self.test
    }
}

impl DerefMut for SpoutTest {
    fn deref_mut(&mut self) -> &mut TopologyTest {
        &mut self.test
    }
}

/// Holds the spout's tuples until the test gives its verdicts.
struct Judge {
    shared: Arc<Mutex<Shared>>,
    open: BTreeMap<u64, Held>,
    arrived: u64,
}

impl Bolt for Judge {
    fn prepare(&mut self, context: &mut Context) -> Result {
        self.shared.lock().waker = Some(context.waker());
        Ok(())
    }

    fn execute(&mut self, input: &Tuple<'_>, out: &mut Output) -> Result {
        self.shared.lock().streams.get(&input.input().stream).inspect(|collected| collected.keep(input));
        self.open.insert(self.arrived, out.hold(input));
        self.arrived += 1;
        Ok(())
    }

    fn woken(&mut self, out: &mut Output) -> Result {
        for (number, verdict) in self.shared.lock().verdicts.drain(..) {
            match (self.open.remove(&number), verdict) {
                (Some(held), Verdict::Ack) => out.ack(held),
                (Some(held), Verdict::Fail) => out.fail(held, "the test failed it"),
                (None, _) => (),
            }
        }
        Ok(())
    }

    fn is_ready(&self) -> bool {
        self.open.len() < MOST_UNSETTLED
    }
}
