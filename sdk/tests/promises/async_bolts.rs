//! Async bolts: the bound, the order, and what a failed call takes with it.

use std::sync::Arc;

use gale::testing::BoltTest;
use gale::tokio::sync::Semaphore;
use gale::{AsyncBolt, AsyncOutput, Calls, Context, Error, Result, Topology, Tuple, json};

use crate::{Journal, PATIENCE, assert_mentions, from, millis};

/// The call for `n` waits until the test opens gate `n`, and then does as its tuple says.
#[derive(Clone)]
struct Gated {
    gates: Arc<[Semaphore; 8]>,
    events: Journal<&'static str>,
}

impl AsyncBolt for Gated {
    async fn prepare(&mut self, _: &mut Context) -> Result {
        gale::tokio::time::sleep(millis(1)).await;
        self.events.note("prepare");
        Ok(())
    }

    async fn execute(&self, input: &Tuple<'_>, out: &mut AsyncOutput) -> Result {
        let (n, order): (usize, &str) = input.parse()?;
        self.events.note("call");
        drop(self.gates[n].acquire().await?);
        out.emit([n]);
        match order {
            "reject" => return Err(Error::reject("told to reject")),
            "break" => return Err(Error::new("told to break")),
            "stop" => return Err(Error::fatal("told to stop")),
            "panic" => panic!("told to panic"),
            "misshape" => out.emit_on("nowhere", [n]),
            _ => (),
        }
        Ok(())
    }

    async fn cleanup(&self) -> Result {
        self.events.note("cleanup");
        Ok(())
    }
}

impl Gated {
    fn fed(calls: Calls, orders: &[&str]) -> (Self, BoltTest) {
        let gated = Self { gates: Arc::new([(); 8].map(|()| Semaphore::new(0))), events: Journal::new() };
        let make = from(&gated, |it| it);
        let mut test = BoltTest::new(["n", "order"], |t| t.async_bolt("gated", calls, make).emits(["n"])).unwrap();
        for order in orders.iter().enumerate() {
            test.feed(order);
        }
        (gated, test)
    }

    fn open(&self, gates: &[usize], test: &mut BoltTest) {
        for gate in gates {
            self.gates[*gate].add_permits(1);
            test.settle();
        }
    }
}

#[test]
fn unordered_calls_leave_as_they_end_and_never_pass_their_bound() {
    let (gated, mut test) = Gated::fed(Calls::unordered(3), &[""; 6]);
    assert_eq!(gated.events.count("call"), 3);
    gated.open(&[2, 1], &mut test);
    assert_eq!((test.emitted(), test.acked(), gated.events.count("call")), (json!([[2], [1]]), vec![2, 1], 5));

    gated.open(&[4, 5, 0, 3], &mut test);
    test.finish().unwrap();
    assert_eq!((test.emitted(), gated.events.count("cleanup")), (json!([[4], [5], [0], [3]]), 1));
}

#[test]
fn ordered_calls_wait_for_earlier_ones_within_their_bound() {
    let (gated, mut test) = Gated::fed(Calls::ordered(3), &[""; 5]);
    gated.open(&[2, 1], &mut test);
    assert_eq!((test.emitted(), gated.events.count("call")), (json!([]), 3));
    gated.open(&[0, 4, 3], &mut test);
    assert_eq!(test.emitted(), json!([[0], [1], [2], [3], [4]]));
}

#[test]
fn a_failed_call_emits_nothing_and_spares_the_others() {
    for (order, instances) in [("reject", 1), ("break", 2), ("panic", 2)] {
        let (gated, mut test) = Gated::fed(Calls::unordered(3), &["", order, "", ""]);
        gated.open(&[1], &mut test);
        assert_eq!(test.failed(), [1], "{order}");
        assert_mentions(&test.figures("gated").errors, &["failed in execute", order, "async_bolts.rs:"]);

        gated.open(&[0, 2, 3], &mut test);
        assert_eq!((test.emitted(), test.acked()), (json!([[0], [2], [3]]), vec![0, 2, 3]), "{order}");
        assert_eq!((gated.events.count("prepare"), gated.events.count("call")), (instances, 4), "{order}");
    }
}

#[test]
fn a_call_whose_tuple_is_refused_fails_alone_and_a_fatal_one_stops_the_topology() {
    let (gated, mut test) = Gated::fed(Calls::ordered(4), &["", "misshape", "", "stop"]);
    gated.open(&[2, 1, 0], &mut test);
    assert_eq!((test.acked(), test.failed()), (vec![0, 2], vec![1]));
    assert_mentions(&test.figures("gated").errors, &["nowhere"]);

    gated.open(&[3], &mut test);
    assert!(test.failure().unwrap().contains("told to stop"));
}

#[test]
fn a_call_that_times_out_fails_its_tuple_and_frees_its_place() {
    let (gated, mut test) = Gated::fed(Calls::ordered(1).timeout(millis(20)), &[""]);
    gated.open(&[1], &mut test);
    test.feed((1, ""));
    test.finish().unwrap();
    assert_eq!((test.acked(), test.failed()), (vec![1], vec![0]));
    assert_mentions(&test.figures("gated").errors, &["took longer than 20ms"]);
}

#[test]
fn the_end_of_untracked_input_waits_for_calls_in_flight() {
    let mut topology = Topology::new("untracked");
    topology.set("topology.guarantee", "at-most-once");
    topology.spout_iter("numbers", (0..3000u64).map(|n| [n])).emits(["n"]);
    let offset = Arc::new(1);
    let delay = topology.async_bolt_fn("delay", Calls::ordered(500), async move |input, out| {
        let n: u64 = input.field("n")?;
        gale::tokio::spawn(gale::tokio::time::sleep(millis(n % 7))).await?;
        out.emit([n + *offset]);
        Ok(())
    });
    delay.emits(["n"]).shuffle_grouping("numbers");
    let numbers = topology.collect("delay");
    topology.start().unwrap().wait_for(PATIENCE).unwrap();
    assert_eq!(numbers.take::<(u64,)>().unwrap(), (1..=3000).map(|n| (n,)).collect::<Vec<_>>());
}
