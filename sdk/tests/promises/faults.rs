//! A panic or an error in any callback is recorded, and harms only its own task.

use gale::testing::{BoltTest, SpoutTest, TopologyTest};
use gale::{Bolt, Context, Error, Next, Output, Result, Spout, SpoutOutput, Topology, Tuple, json};

use crate::{Journal, SECOND, assert_mentions, from, millis};

/// A bolt or spout that goes wrong the first `times` times that one of its callbacks is called.
#[derive(Clone)]
struct Faulty {
    callback: &'static str,
    panics: bool,
    times: usize,
    calls: Journal<&'static str>,
    emitted: u64,
}

impl Faulty {
    /// One that returns an error once, and one that panics once, in each of these callbacks.
    fn in_each_of(callbacks: &[&'static str]) -> Vec<Self> {
        let both = |callback| [false, true].map(|panics| Self { panics, ..Self::new(callback, 1) });
        callbacks.iter().copied().flat_map(both).collect()
    }

    fn new(callback: &'static str, times: usize) -> Self {
        Self { callback, panics: false, times, calls: Journal::new(), emitted: 0 }
    }

    fn enter(&self, callback: &'static str) -> Result {
        self.calls.note(callback);
        match callback == self.callback && self.calls.count(callback) <= self.times {
            true if self.panics => panic!("no {callback} today"),
            true => Err(Error::new(format!("no {callback} today"))),
            false => Ok(()),
        }
    }

    #[track_caller]
    fn assert_recorded(&self, test: &TopologyTest) {
        let message = format!("no {} today", self.callback);
        assert_mentions(&test.figures("faulty").errors, &["`faulty` failed in", &message, "faults.rs:"]);
    }

    fn as_bolt(&self) -> BoltTest {
        BoltTest::new(["n"], |topology| topology.bolt("faulty", from(self, |it| it)).tick_every(SECOND)).unwrap()
    }

    fn as_spout(&self) -> SpoutTest {
        SpoutTest::new(|topology| topology.spout("faulty", from(self, |it| it)).emits(["n"])).unwrap()
    }
}

impl Bolt for Faulty {
    fn prepare(&mut self, context: &mut Context) -> Result {
        context.waker().wake();
        self.enter("prepare")
    }

    fn execute(&mut self, _: &Tuple<'_>, _: &mut Output) -> Result {
        self.emitted += 1;
        self.enter("execute")
    }

    fn tick(&mut self, _: &mut Output) -> Result {
        self.enter("tick")
    }

    fn woken(&mut self, _: &mut Output) -> Result {
        self.enter("woken")
    }

    fn flush(&mut self) -> Result {
        if self.emitted > 0 { self.enter("flush") } else { Ok(()) }
    }

    fn drain(&mut self, _: &mut Output) -> Result {
        self.enter("drain")
    }

    fn finish(&mut self, _: &mut Output) -> Result {
        self.enter("finish")
    }

    fn cleanup(&mut self) -> Result {
        self.enter("cleanup")
    }
}

impl Spout for Faulty {
    fn open(&mut self, _: &mut Context) -> Result {
        self.enter("open")
    }

    fn next(&mut self, out: &mut SpoutOutput<'_>) -> Result<Next> {
        self.enter("next")?;
        while self.emitted < 2 {
            out.emit_with_id(self.emitted, [self.emitted]);
            self.emitted += 1;
        }
        Ok(Next::Wait)
    }

    fn ack(&mut self, _: u64, _: &mut SpoutOutput<'_>) -> Result {
        self.enter("ack")
    }

    fn fail(&mut self, _: u64, _: &mut SpoutOutput<'_>) -> Result {
        self.enter("fail")
    }

    fn activate(&mut self, _: &mut SpoutOutput<'_>) -> Result {
        self.enter("activate")
    }

    fn deactivate(&mut self, _: &mut SpoutOutput<'_>) -> Result {
        self.enter("deactivate")
    }

    fn close(&mut self) -> Result {
        self.enter("close")
    }
}

#[test]
fn a_fault_in_a_bolt_callback_rebuilds_the_task_and_fails_only_the_tuple_in_hand() {
    for faulty in Faulty::in_each_of(&["prepare", "execute", "tick", "woken", "flush", "drain"]) {
        let mut test = faulty.as_bolt();
        test.feed([0]);
        test.advance(SECOND);
        test.feed([1]);
        test.finish().unwrap();

        faulty.assert_recorded(&test);
        assert_eq!((faulty.calls.count("prepare"), faulty.calls.count("cleanup")), (2, 1), "{}", faulty.callback);
        let had_tuple = ["execute", "flush"].contains(&faulty.callback);
        let expected = if had_tuple { (vec![1], vec![0]) } else { (vec![0, 1], vec![]) };
        assert_eq!((test.acked(), test.failed()), expected, "{}", faulty.callback);
    }
}

#[test]
fn a_fault_in_delivering_final_results_fails_the_topology() {
    for faulty in Faulty::in_each_of(&["finish", "cleanup"]) {
        let mut test = faulty.as_bolt();
        assert_mentions(&[test.finish().unwrap_err().to_string()], &[faulty.callback, "faults.rs:"]);
        faulty.assert_recorded(&test);
    }
}

#[test]
fn a_fault_in_a_spout_callback_rebuilds_the_task() {
    for faulty in Faulty::in_each_of(&["open", "activate", "next", "ack", "fail", "deactivate", "close"]) {
        let mut test = faulty.as_spout();
        test.ack(0);
        test.fail(1);
        if faulty.callback == "fail" {
            test.fail(2);
        }
        test.deactivate();
        test.activate();
        test.advance(SECOND);
        test.kill();
        (2..6).for_each(|number| test.ack(number));

        faulty.assert_recorded(&test);
        assert_eq!(faulty.calls.count("open"), if faulty.callback == "close" { 1 } else { 2 }, "{}", faulty.callback);
        assert!(test.has_ended(), "{}", faulty.callback);
    }
}

#[test]
fn a_task_that_keeps_failing_is_rebuilt_ever_more_slowly_and_recovers() {
    let faulty = Faulty::new("prepare", 12);
    let mut test = faulty.as_bolt();
    test.feed([0]);
    test.advance(SECOND);
    let in_first_second = faulty.calls.count("prepare");
    test.advance(SECOND);
    assert!((4..=9).contains(&in_first_second), "{in_first_second}");
    assert!(faulty.calls.count("prepare") <= in_first_second + 1);

    test.advance(25 * SECOND);
    assert_eq!((faulty.calls.count("prepare"), test.acked()), (13, vec![0]));
}

#[test]
fn a_rejection_keeps_the_instance_and_any_other_error_replaces_it() {
    let mut seen = 0;
    let mut test = BoltTest::new(["order"], |topology| {
        let bolt = topology.bolt_fn("judge", move |input, out| {
            seen += 1;
            match input.text("order")? {
                "reject" => return Err(Error::reject("not this one")),
                "break" => drop("x".parse::<u8>()?),
                "stop" => return Err(Error::fatal("beyond repair")),
                _ => out.emit([seen]),
            }
            Ok(())
        });
        bolt.emits(["seen"])
    })
    .unwrap();
    for order in ["reject", "tell", "break", "tell"] {
        test.feed([order]);
    }
    assert_eq!((test.emitted(), test.failed()), (json!([[2], [1]]), vec![0, 2]));
    assert_mentions(&test.figures("judge").errors, &["invalid digit", "faults.rs:"]);

    test.feed(["stop"]);
    assert!(test.failure().unwrap().contains("beyond repair"));
}

#[test]
fn a_panic_in_making_a_bolt_or_in_a_custom_grouping_is_recorded() {
    let mut topology = Topology::new("test");
    let feed = topology.feed("input", ["n"]);
    let describing = Faulty::new("make", 1);
    let make = move || describing.enter("make").map_or_else(|_| describing.clone(), |()| panic!("no parts"));
    topology.bolt("unmade", make).shuffle_grouping("input");
    let relay = topology.bolt_fn("relay", |input, out| {
        out.emit(input);
        Ok(())
    });
    relay.emits(["n"]).shuffle_grouping("input");
    topology.bolt_fn("sink", |_, _| Ok(())).custom_grouping("relay", |_, _, _, _| panic!("no way"));
    let mut test = TopologyTest::new(topology).unwrap();
    feed.send([0]);
    test.advance(millis(100));

    assert_mentions(&test.figures("unmade").errors, &["no parts", "faults.rs:"]);
    assert_mentions(&test.figures("relay").errors, &["no way", "faults.rs:"]);
    assert_eq!((feed.failed(), test.failure()), (vec![0], None));
}
