//! Managed state, timers and positions come back from a checkpoint, in every kind of component.

use std::cell::RefCell;

use gale::testing::{BoltTest, TopologyTest};
use gale::{Alarm, AsyncBolt, AsyncOutput, Bolt, BoltBuilder, Calls, Error, Held, Keyed, ManualBolt, Output, Result};
use gale::{SpoutBuilder, States, TimeDomain, Timers, Topology, Tuple, TwoPhaseSink, json};

use crate::{Journal, SECOND, from, millis};

/// Counts by `key`, and emits the count when the timer that a tuple asks for is due.
struct Counter {
    counts: Keyed<u64>,
    timers: Timers,
}

impl Counter {
    fn new(domain: TimeDomain) -> Self {
        Self { counts: Keyed::by(["key"]), timers: Timers::by(["key"], domain) }
    }

    fn count(&mut self, input: &Tuple<'_>) -> Result {
        *self.counts.entry(input)? += 1;
        self.timers.set(input, input.int("time")? + 10)
    }
}

impl Bolt for Counter {
    fn state(&mut self, states: &mut States<'_>) {
        states.add("counts", &mut self.counts);
        states.add("timers", &mut self.timers);
    }

    fn execute(&mut self, input: &Tuple<'_>, _: &mut Output) -> Result {
        self.count(input)
    }

    fn alarm(&mut self, alarm: &Alarm, out: &mut Output) -> Result {
        out.emit((alarm.key.values().next(), self.counts.get(&alarm.key)?));
        Ok(())
    }
}

struct Manual(Counter);

impl ManualBolt for Manual {
    fn state(&mut self, states: &mut States<'_>) {
        self.0.state(states);
    }

    fn execute(&mut self, input: Held, out: &mut Output) -> Result {
        self.0.count(&input.tuple()).map(|()| out.ack(input))
    }

    fn alarm(&mut self, alarm: &Alarm, out: &mut Output) -> Result {
        self.0.alarm(alarm, out)
    }
}

struct Waiting(RefCell<Counter>);

impl AsyncBolt for Waiting {
    fn state(&self, states: &mut States<'_>) {
        self.0.borrow_mut().state(states);
    }

    async fn execute(&self, input: &Tuple<'_>, _: &mut AsyncOutput) -> Result {
        self.0.borrow_mut().count(input)
    }

    fn alarm(&self, alarm: &Alarm, out: &mut Output) -> Result {
        self.0.borrow_mut().alarm(alarm, out)
    }
}

#[test]
fn counts_and_timers_survive_a_roll_back_in_each_kind_of_bolt() {
    let kinds: [fn(&mut Topology) -> BoltBuilder<'_>; 3] = [
        |t| t.bolt("it", || Counter::new(TimeDomain::Event)),
        |t| t.manual_bolt("it", || Manual(Counter::new(TimeDomain::Event))),
        |t| t.async_bolt("it", Calls::ordered(4), || Waiting(Counter::new(TimeDomain::Event).into())),
    ];
    for add in kinds {
        let mut test = BoltTest::new(["key", "time"], |t| add(t).emits(["key", "count"]).time_field("time")).unwrap();
        test.feed(("a", 100));
        test.feed(("a", 100));
        assert!(test.acked().is_empty(), "an ack waits for its checkpoint");
        test.checkpoint();
        test.feed(("a", 105));
        test.roll_back();
        assert_eq!((test.acked(), test.failed(), test.emitted()), (vec![0, 1], vec![2], json!([])));

        test.feed(("b", 110));
        test.advance(SECOND);
        assert_eq!(test.emitted(), json!([["a", 2]]));
        test.finish().unwrap();
        assert_eq!(test.emitted(), json!([["b", 1]]));
    }
}

#[test]
fn a_rebuilt_bolt_keeps_its_managed_state() {
    let mut test = BoltTest::new(["key", "breaks"], |topology| {
        let bolt = topology.keyed_bolt_fn("it", ["key"], |count: &mut u64, input, out| {
            if input.bool("breaks")? {
                return Err(Error::new("broken"));
            }
            *count += 1;
            out.emit([*count]);
            Ok(())
        });
        bolt.emits(["count"])
    })
    .unwrap();
    for breaks in [false, true, false] {
        test.feed(("a", breaks));
    }
    test.finish().unwrap();
    assert_eq!((test.emitted(), test.failed()), (json!([[1], [2]]), vec![1]));
}

/// Commits its rows to a journal, under the checkpoint's number.
struct Ledger {
    open: Vec<String>,
    book: Journal<(u64, Vec<String>)>,
}

impl Bolt for Ledger {
    fn state(&mut self, states: &mut States<'_>) {
        states.two_phase(self);
    }

    fn execute(&mut self, input: &Tuple<'_>, _: &mut Output) -> Result {
        self.open.push(serde_json::to_string(input)?);
        Ok(())
    }
}

impl TwoPhaseSink for Ledger {
    type Staged = (u64, Vec<String>);

    fn stage(&mut self, checkpoint: u64) -> Result<Option<Self::Staged>> {
        Ok(Some((checkpoint, std::mem::take(&mut self.open))))
    }

    fn commit(&mut self, staged: Self::Staged) -> Result {
        if self.book.read().iter().all(|(checkpoint, _)| *checkpoint != staged.0) {
            self.book.note(staged);
        }
        Ok(())
    }
}

/// The sorted rows of a spout with this many tasks, when the topology is rolled back so many times.
fn rows(add: impl Fn(&mut Topology) -> SpoutBuilder<'_>, tasks: u32, roll_backs: u64) -> Vec<String> {
    let (mut topology, book) = (Topology::new("test"), Journal::new());
    topology.set("topology.guarantee", "exactly-once");
    add(&mut topology).rate(100.0).parallelism(tasks);
    topology.bolt("ledger", from(&book, |book| Ledger { open: Vec::new(), book })).global_grouping("rows");
    let mut test = TopologyTest::new(topology).unwrap();
    for round in 0..roll_backs {
        test.advance(millis(700 + 170 * round));
        assert!(!test.has_ended());
        test.roll_back();
    }
    test.advance(30 * SECOND);
    assert!(test.has_ended(), "{:?}", test.failure());
    let mut rows: Vec<_> = book.read().into_iter().flat_map(|(_, rows)| rows).collect();
    rows.sort();
    rows
}

#[test]
fn rewindable_spouts_and_a_two_phase_sink_give_each_row_once() {
    let spouts: [fn(&mut Topology) -> SpoutBuilder<'_>; 2] = [
        |t| t.spout_iter("rows", (0..1500).map(|n| [n])).emits(["n"]),
        |t| t.builtin_spout("rows", "generator", json!({ "limit": 1500 })),
    ];
    for add in spouts {
        let undisturbed = rows(add, 1, 0);
        assert_eq!(undisturbed.len(), 1500);
        assert!(rows(add, 3, 6) == undisturbed);
    }
}

#[test]
fn the_file_spout_reads_json_lines_and_names_a_bad_one() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("in.jsonl");
    std::fs::write(&path, "\u{feff}{\"a\": 1, \"b\": [{\"c\": 2}]}\r\n\r\n  \n{\"b\": \"x\"}\n").unwrap();
    let run = || {
        let mut topology = Topology::new("test");
        topology.builtin_spout("rows", "file", json!({ "path": path, "format": "jsonl", "fields": ["a", "b"] }));
        let rows = topology.collect("rows");
        (TopologyTest::new(topology).unwrap().failure(), rows.take_json())
    };
    assert_eq!(run(), (None, json!([[1, [{ "c": 2 }]], [null, "x"]])));

    std::fs::write(&path, "{}\n\n{\"a\": oops}\n{}").unwrap();
    let failure = run().0.unwrap();
    assert!(failure.contains("in.jsonl, line 3: it is not a JSON object: expected value (column 7)"), "{failure}");
}
