//! Checkpoints that meet a full lane, a rollback, a kill or the end of input.

use std::collections::BTreeSet;

use gale::testing::TopologyTest;
use gale::{Bolt, Context, Error, Keyed, Next, Output, PerTask, Result, Spout, SpoutOutput, States};
use gale::{Topology, Tuple, json};

use crate::{Journal, SECOND, assert_mentions, from, millis, wait_for};

const BURST: u64 = 64;

/// The first task emits more than a lane holds just after its barrier. The second holds its own back until then.
struct Burster {
    began: Journal<()>,
    is_first: bool,
    has_cut: bool,
}

impl Bolt for Burster {
    fn prepare(&mut self, context: &mut Context) -> Result {
        self.is_first = context.task_index() == 0;
        Ok(())
    }

    fn execute(&mut self, _: &Tuple<'_>, _: &mut Output) -> Result {
        Ok(())
    }

    fn before_checkpoint(&mut self, _: &mut Output) -> Result {
        self.has_cut = true;
        Ok(())
    }

    fn is_busy(&self) -> bool {
        !self.is_first && self.began.read().is_empty()
    }

    fn tick(&mut self, out: &mut Output) -> Result {
        if self.has_cut && self.began.read().is_empty() {
            self.began.note(());
            (0..BURST).for_each(|_| out.emit(["x".repeat(1 << 16)]));
        }
        Ok(())
    }
}

#[test]
fn a_full_lane_does_not_keep_a_barrier_from_a_task_on_the_same_thread() {
    let mut topology = Topology::new("test");
    topology.set("topology.guarantee", "exactly-once").set("topology.state.checkpoint.interval.ms", 10);
    topology.spout_iter("rows", (0u64..).map(|n| [n])).emits(["n"]).rate(100.0);
    let burster = from(&Journal::new(), |began| Burster { began, is_first: false, has_cut: false });
    topology.bolt("burst", burster).emits(["text"]).stateless().tasks(2).tick_every(millis(5)).shuffle_grouping("rows");
    topology.bolt_fn("sink", |_, _| Ok(())).idempotent().shuffle_grouping("burst");
    let cluster = topology.start().unwrap();
    wait_for("the burst has arrived", || cluster.figures("sink").counts.executed, |executed| *executed == BURST);
    cluster.kill().unwrap();
}

/// Emits the keys that have changed, before each checkpoint.
struct Changes(Keyed<()>);

impl Bolt for Changes {
    fn state(&mut self, states: &mut States<'_>) {
        states.add("seen", &mut self.0);
    }

    fn execute(&mut self, input: &Tuple<'_>, _: &mut Output) -> Result {
        self.0.entry(input).map(drop)
    }

    fn before_checkpoint(&mut self, out: &mut Output) -> Result {
        self.0.changed().for_each(|(key, ())| out.emit(&key));
        Ok(())
    }
}

#[test]
fn each_change_is_emitted_once_however_the_topology_ends() {
    for is_killed in [true, false] {
        let mut topology = Topology::new("test");
        topology.spout_iter("rows", (0..200).map(|n| [n])).emits(["n"]).rate(100.0);
        topology.bolt("own", || Changes(Keyed::by(["n"]))).emits(["n"]).shuffle_grouping("rows");
        topology.builtin_bolt("count", "count", json!({ "by": "n" })).shuffle_grouping("own");
        let counts = topology.collect("count");
        let mut test = TopologyTest::new(topology).unwrap();
        test.advance(millis(1500));
        if is_killed {
            test.kill();
        }
        test.advance(SECOND);
        assert!(test.has_ended());
        let mut counts: Vec<(u64, u64)> = counts.take().unwrap();
        counts.sort_unstable();
        assert_eq!(counts, (0..test.figures("rows").counts.emitted).map(|n| (n, 1)).collect::<Vec<_>>());
    }
}

#[test]
fn state_that_was_saved_under_another_key_is_refused() {
    let (mut topology, is_changed) = (Topology::new("test"), Journal::new());
    topology.spout_iter("rows", (0..200).map(|n| [n, n])).emits(["a", "b"]).rate(100.0);
    let bolt = from(&is_changed, |is_changed| Changes(Keyed::by([if is_changed.count(()) > 0 { "b" } else { "a" }])));
    topology.bolt("it", bolt).emits(["key"]).global_grouping("rows");
    let mut test = TopologyTest::new(topology).unwrap();
    test.checkpoint();
    is_changed.note(());
    test.roll_back();
    assert_mentions(&[test.failure().unwrap()], &["`it`", "`seen`", "the key [a]", "the key [b]"]);
}

#[test]
fn a_final_result_that_always_fails_ends_in_failure() {
    let mut topology = Topology::new("test");
    topology.set("topology.guarantee", "exactly-once");
    topology.spout_iter("rows", [[1]]).emits(["n"]);
    topology.builtin_bolt("count", "count", json!({ "by": "n", "emit": "final" })).shuffle_grouping("rows");
    topology.bolt_fn("sink", |_, _| Err(Error::new("refused"))).idempotent().shuffle_grouping("count");
    let failure = TopologyTest::new(topology).unwrap().failure().unwrap();
    assert_mentions(&[failure], &["`sink`", "refused", "rollbacks"]);
}

struct Forgetful(PerTask<u64>);

impl Spout for Forgetful {
    fn state(&mut self, states: &mut States<'_>) {
        states.add("cursor", &mut self.0);
    }

    fn next(&mut self, _: &mut SpoutOutput<'_>) -> Result<Next> {
        Ok(Next::End)
    }
}

#[test]
fn a_spout_whose_state_would_not_be_saved_is_refused() {
    let mut topology = Topology::new("test");
    topology.spout("rows", || Forgetful(PerTask::default())).emits(["n"]);
    assert_mentions(&[topology.check().unwrap_err().to_string()], &["`rows`", "Rewindable"]);
}

/// The times that it has yet to emit, or must emit again.
struct Resender(BTreeSet<u64>);

impl Spout for Resender {
    fn next(&mut self, out: &mut SpoutOutput<'_>) -> Result<Next> {
        let Some(time) = self.0.pop_first() else { return Ok(Next::End) };
        out.emit_with_id(time, [time]);
        Ok(Next::Poll)
    }

    fn fail(&mut self, time: u64, _: &mut SpoutOutput<'_>) -> Result {
        self.0.insert(time);
        Ok(())
    }

    fn may_block(&self) -> bool {
        false
    }
}

#[test]
fn what_a_spout_emits_again_after_a_roll_back_is_not_late() {
    let mut topology = Topology::new("test");
    topology.spout("rows", || Resender((0..200).collect())).emits(["at"]).rate(100.0);
    topology.builtin_bolt("tens", "window", json!({ "time": "at", "length": "10ms" })).shuffle_grouping("rows");
    let windows = topology.collect("tens");
    let mut test = TopologyTest::new(topology).unwrap();
    test.advance(millis(1700));
    test.roll_back();
    test.advance(5 * SECOND);
    assert!(test.has_ended());
    assert_eq!(test.figures("tens").counts.late, 0);
    let windows: BTreeSet<(u64, u64, u64)> = windows.take().unwrap().into_iter().collect();
    assert_eq!(windows, (0..20).map(|n| (n * 10, n * 10 + 10, 10)).collect());
}

/// Emits a time every 10 ms, and a failed one again `delay` calls later, or never.
struct SlowResender {
    next: u64,
    delay: Option<u64>,
    failed: Option<(u64, u64)>,
}

impl Spout for SlowResender {
    fn next(&mut self, out: &mut SpoutOutput<'_>) -> Result<Next> {
        if let Some((time, _)) = self.failed.take_if(|(_, due)| *due == self.next) {
            out.emit_with_id(time, [time]);
        }
        out.emit_with_id(self.next, [self.next]);
        self.next += 1;
        Ok(Next::Sleep(millis(10)))
    }

    fn fail(&mut self, time: u64, _: &mut SpoutOutput<'_>) -> Result {
        self.failed = self.delay.map(|delay| (time, self.next + delay));
        Ok(())
    }

    fn may_block(&self) -> bool {
        false
    }
}

#[test]
fn a_failed_id_holds_the_watermark_until_it_comes_again_or_the_time_out() {
    for (delay, first_count, seconds) in [(Some(200), 10, 3), (None, 9, 6)] {
        let (mut topology, failures) = (Topology::new("test"), Journal::new());
        topology.set("topology.message.timeout.secs", 5);
        topology.spout("rows", move || SlowResender { next: 0, delay, failed: None }).emits(["at"]);
        let relay = topology.bolt_fn("relay", move |input, out| {
            if input.int("at")? == 3 && failures.read().is_empty() {
                failures.note(());
                return Err(Error::reject("not yet"));
            }
            out.emit(input);
            Ok(())
        });
        relay.emits(["at"]).shuffle_grouping("rows");
        topology.builtin_bolt("tens", "window", json!({ "time": "at", "length": "10ms" })).shuffle_grouping("relay");
        let windows = topology.collect("tens");
        let mut test = TopologyTest::new(topology).unwrap();
        test.advance(SECOND);
        assert_eq!(windows.count(), 0);
        test.advance(seconds * SECOND);
        assert_eq!((&windows.take_json()[0], test.figures("tens").counts.late), (&json!([0, 10, first_count]), 0));
    }
}

/// Fails to start this many times.
struct Reluctant(Journal<()>, usize, fn(&'static str) -> Error);

impl Bolt for Reluctant {
    fn prepare(&mut self, _: &mut Context) -> Result {
        self.0.note(());
        if self.0.count(()) <= self.1 { Err(self.2("no database")) } else { Ok(()) }
    }

    fn execute(&mut self, _: &Tuple<'_>, _: &mut Output) -> Result {
        Ok(())
    }
}

#[test]
fn a_task_that_never_starts_ends_in_failure_unless_it_waits_for_a_service() {
    let run = |failures, error: fn(&'static str) -> Error| {
        let (mut topology, starts) = (Topology::new("test"), Journal::new());
        topology.spout_iter("rows", [[1]]).emits(["n"]);
        let sink = topology.bolt("sink", move || Reluctant(starts.clone(), failures, error));
        sink.stateless().idempotent().shuffle_grouping("rows");
        let mut test = TopologyTest::new(topology).unwrap();
        test.advance(300 * SECOND);
        test.failure().ok_or(test.has_ended())
    };
    assert_eq!((run(9, Error::new), run(30, Error::unavailable)), (Err(true), Err(true)));
    assert_mentions(&[run(10, Error::new).unwrap()], &["`sink`", "prepare", "no database", "10 times"]);
}

/// Its commits fail once the journal has an entry.
struct Unwilling(Journal<()>);

impl Bolt for Unwilling {
    fn state(&mut self, states: &mut States<'_>) {
        states.two_phase(self);
    }

    fn execute(&mut self, _: &Tuple<'_>, _: &mut Output) -> Result {
        Ok(())
    }
}

impl gale::TwoPhaseSink for Unwilling {
    type Staged = u64;

    fn stage(&mut self, checkpoint: u64) -> Result<Option<u64>> {
        Ok(Some(checkpoint))
    }

    fn commit(&mut self, _: u64) -> Result {
        if self.0.read().is_empty() { Ok(()) } else { Err(Error::new("no permission")) }
    }
}

#[test]
fn a_commit_that_always_fails_ends_in_failure() {
    let (mut topology, is_broken) = (Topology::new("test"), Journal::new());
    topology.spout_iter("rows", (0u64..).map(|n| [n])).emits(["n"]).rate(10.0);
    topology.bolt("sink", from(&is_broken, Unwilling)).shuffle_grouping("rows");
    let mut test = TopologyTest::new(topology).unwrap();
    test.advance(2 * SECOND);
    is_broken.note(());
    test.advance(30 * SECOND);
    assert_mentions(&[test.failure().unwrap()], &["`sink`", "restore", "no permission"]);
}
