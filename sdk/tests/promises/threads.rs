//! What holds on real threads, where components block and queues are full.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread::sleep;
use std::time::Instant;

use gale::{AckListener, AsyncBolt, AsyncOutput, Bolt, Calls, Error, Next, Output, Result, RunError};
use gale::{Spout, SpoutOutput, Topology, Tuple, json};
use parking_lot::Mutex;

use crate::{Journal, PATIENCE, SECOND, from, millis, wait_for};

/// Blocks in `next` until it is told how many tuples to emit, and blocks again in the same call.
#[derive(Clone)]
struct Blocking {
    bursts: Arc<Mutex<Receiver<u64>>>,
    listener: Option<Listener>,
}

impl Blocking {
    fn new(listener: Option<Listener>) -> (SyncSender<u64>, Self) {
        let (sender, bursts) = sync_channel(1);
        (sender, Self { bursts: Arc::new(Mutex::new(bursts)), listener })
    }
}

impl Spout for Blocking {
    fn next(&mut self, out: &mut SpoutOutput<'_>) -> Result<Next> {
        for burst in self.bursts.lock().iter() {
            (0..burst).for_each(|n| out.emit_with_id(n, [n]));
        }
        Ok(Next::End)
    }

    fn listener(&mut self) -> Option<Box<dyn AckListener>> {
        Some(Box::new(self.listener.take()?))
    }
}

#[derive(Clone)]
struct Listener(Journal<(u64, bool)>);

impl AckListener for Listener {
    fn ack(&mut self, id: u64) -> Result {
        self.0.note((id, true));
        Ok(())
    }

    fn fail(&mut self, id: u64) -> Result {
        self.0.note((id, false));
        Ok(())
    }
}

#[test]
fn a_burst_before_a_block_arrives_and_does_not_time_out_during_it() {
    let (bursts, spout) = Blocking::new(None);
    let mut topology = Topology::new("blocking");
    topology.message_timeout(2 * SECOND);
    topology.spout("blocking", from(&spout, |it| it)).emits(["n"]);
    let arrived = topology.collect("blocking");
    // The time-out of a later tuple shows that the burst's would be over too.
    let clock = topology.feed("clock", ["n"]);
    let silent = topology.bolt_fn("silent", |input, out| {
        drop(out.hold(input));
        Ok(())
    });
    silent.shuffle_grouping("clock");
    let cluster = topology.start().unwrap();

    bursts.send(20_000).unwrap();
    wait_for("the burst has arrived", || arrived.count(), |count| *count == 20_000);
    clock.send([0]);
    wait_for("a time-out has passed", || clock.failed(), |failed| !failed.is_empty());
    drop(bursts);
    clock.end();
    cluster.wait_for(PATIENCE).unwrap();
    let counts = cluster.figures("blocking").counts;
    assert_eq!((counts.acked, counts.failed), (20_000, 0));
}

#[test]
fn a_listener_hears_of_acks_and_fails_while_its_spout_blocks() {
    let heard = Journal::new();
    let (bursts, spout) = Blocking::new(Some(Listener(heard.clone())));
    let mut topology = Topology::new("listening");
    topology.spout("blocking", from(&spout, |it| it)).emits(["n"]);
    topology
        .bolt_fn("even", |input, _| if input.int("n")? % 2 == 0 { Ok(()) } else { Err(Error::reject("odd")) })
        .shuffle_grouping("blocking");
    let cluster = topology.start().unwrap();

    bursts.send(4).unwrap();
    let mut outcomes = wait_for("the listener has heard of all four", || heard.read(), |heard| heard.len() == 4);
    outcomes.sort_unstable();
    assert_eq!(outcomes, [(0, true), (1, false), (2, true), (3, false)]);
    drop(bursts);
    cluster.wait_for(PATIENCE).unwrap();
}

/// Takes a millisecond for each tuple, and notes at each tick when it came and how many tuples came before it.
struct Busy(Journal<(Instant, u64)>, u64);

impl Bolt for Busy {
    fn execute(&mut self, _: &Tuple<'_>, _: &mut Output) -> Result {
        sleep(millis(1));
        self.1 += 1;
        Ok(())
    }

    fn tick(&mut self, _: &mut Output) -> Result {
        self.0.note((Instant::now(), std::mem::take(&mut self.1)));
        Ok(())
    }
}

#[test]
fn ticks_keep_their_pace_under_saturation() {
    let ticks = Journal::new();
    let mut topology = Topology::new("saturated");
    topology.spout_iter("flood", std::iter::repeat([0])).emits(["n"]);
    topology.bolt("busy", from(&ticks, |ticks| Busy(ticks, 0))).tick_every(millis(50)).shuffle_grouping("flood");
    let cluster = topology.start().unwrap();
    let ticks = wait_for("it has ticked 21 times", || ticks.read(), |ticks| ticks.len() > 20);
    cluster.kill().unwrap();

    // Medians, since a loaded machine may hold any one tick up.
    let mut gaps: Vec<_> = ticks.windows(2).map(|pair| (pair[1].0 - pair[0].0, pair[1].1)).collect();
    gaps.sort_unstable();
    assert!((millis(35)..millis(70)).contains(&gaps[gaps.len() / 2].0), "{gaps:?}");
    assert!(gaps.iter().filter(|(_, tuples)| *tuples > 0).count() > gaps.len() / 2, "it should be busy: {gaps:?}");
}

#[test]
fn a_local_cluster_pauses_resumes_and_drains_when_killed() {
    let mut topology = Topology::new("endless");
    topology.set("topology.guarantee", "at-least-once");
    topology.spout_iter("numbers", (0u64..).map(|n| [n])).emits(["n"]).rate(2000.0);
    let numbers = topology.collect("numbers");
    let cluster = topology.start().unwrap();
    wait_for("tuples flow", || numbers.count(), |count| *count > 0);

    cluster.deactivate();
    let gained_in_a_while = || {
        let before = numbers.count();
        assert!(matches!(cluster.wait_for(millis(100)), Err(RunError::StillRunning(_))));
        numbers.count() - before
    };
    wait_for("the flow has stopped", gained_in_a_while, |gained| *gained == 0);
    cluster.activate();
    wait_for("tuples flow again", gained_in_a_while, |gained| *gained > 0);

    cluster.kill().unwrap();
    let counts = cluster.figures("numbers").counts;
    assert_eq!([counts.emitted, counts.acked], [numbers.count() as u64; 2]);
}

/// Emits its input, and notes how many this instance has had.
struct Tally(Cell<usize>, Journal<usize>);

impl AsyncBolt for Tally {
    async fn execute(&self, input: &Tuple<'_>, out: &mut AsyncOutput) -> Result {
        self.0.set(self.0.get() + 1);
        self.1.note(self.0.get());
        out.emit(input);
        Ok(())
    }
}

#[test]
fn an_async_bolt_lives_through_a_rollback() {
    let (tallies, results) = (Journal::new(), Journal::new());
    let mut topology = Topology::new("survives");
    topology.spout_iter("numbers", [[7]]).emits(["n"]);
    let tally = topology.async_bolt("tally", Calls::ordered(1), from(&tallies, |noted| Tally(Cell::new(0), noted)));
    tally.emits(["n"]).shuffle_grouping("numbers");
    topology.builtin_bolt("count", "count", json!({ "by": "n" })).shuffle_grouping("tally");
    // No spout can replay a count, so failing one returns the topology to its start.
    let fail_the_first = move |_: &Tuple<'_>, _: &mut Output| {
        results.note(());
        if results.count(()) == 1 { Err(Error::reject("not yet")) } else { Ok(()) }
    };
    topology.bolt_fn("sink", fail_the_first).shuffle_grouping("count");

    let cluster = topology.start().unwrap();
    cluster.wait_for(PATIENCE).unwrap();
    assert_eq!(tallies.read(), [1, 2]);
}

#[test]
fn a_spout_that_blocks_does_not_hold_a_rollback_up() {
    let (told, results) = (Journal::new(), Journal::new());
    let (bursts, spout) = Blocking::new(Some(Listener(told.clone())));
    let mut topology = Topology::new("blocked");
    topology.spout("blocking", from(&spout, |it| it)).emits(["n"]);
    topology.builtin_bolt("count", "count", json!({ "by": "n" })).shuffle_grouping("blocking");
    let fail_the_first = move |_: &Tuple<'_>, _: &mut Output| {
        results.note(());
        if results.count(()) == 1 { Err(Error::reject("not yet")) } else { Ok(()) }
    };
    topology.bolt_fn("sink", fail_the_first).shuffle_grouping("count");
    let cluster = topology.start().unwrap();

    bursts.send(1).unwrap();
    wait_for("the rollback fails what no checkpoint holds", || told.read(), |told| *told == [(0, false)]);
    bursts.send(1).unwrap();
    wait_for("a checkpoint acks its replay", || told.read(), |told| *told == [(0, false), (0, true)]);
    drop(bursts);
    cluster.wait_for(PATIENCE).unwrap();
}
