//! A record that keeps failing is retried with back-off, and becomes a dead letter only if someone reads it.

use std::time::Instant;

use gale::testing::TopologyTest;
use gale::{Error, Topology, json};

use crate::{Journal, SECOND, assert_mentions};

/// The numbers 0 to 9, one at a time, into a bolt that fails 3. The journal has the time of each attempt at it.
fn poisoned() -> (Topology, Journal<Instant>) {
    let (mut topology, attempts) = (Topology::new("poisoned"), Journal::new());
    topology.spout_iter("numbers", (0..10).map(|n| [n])).emits(["n"]).max_retries(4).max_pending(1);
    let journal = attempts.clone();
    let picky = topology.bolt_fn("picky", move |input, out| {
        if input.int("n")? == 3 {
            journal.note(out.now());
            return Err(Error::new("three is poison"));
        }
        Ok(())
    });
    picky.shuffle_grouping("numbers");
    (topology, attempts)
}

#[test]
fn after_its_retries_a_record_goes_with_its_error_to_the_dead_letters() {
    let (mut topology, attempts) = poisoned();
    let letters = topology.collect(("numbers", gale::ERRORS_STREAM));
    let mut test = TopologyTest::new(topology).unwrap();
    test.advance(10 * SECOND);

    assert!(test.has_ended());
    let pauses: Vec<_> = attempts.read().windows(2).map(|pair| pair[1] - pair[0]).collect();
    assert_eq!(pauses.len(), 4);
    assert!(pauses.is_sorted_by(|shorter, longer| shorter < longer), "{pauses:?}");
    let [(tuple, stream, error, tries)] = &letters.take::<(serde_json::Value, String, String, u32)>().unwrap()[..]
    else {
        panic!("there should be one dead letter");
    };
    assert_eq!((tuple, stream.as_str(), *tries), (&json!({ "n": 3 }), "default", 5));
    assert_mentions(std::slice::from_ref(error), &["`picky`", "three is poison", "retries.rs:"]);
    assert_eq!((test.figures("picky").counts.acked, test.figures("numbers").counts.dead_lettered), (9, 1));
}

#[test]
fn with_no_reader_of_dead_letters_nothing_is_dropped() {
    let (topology, attempts) = poisoned();
    assert_mentions(&topology.check().unwrap(), &["no bolt reads"]);
    let mut test = TopologyTest::new(topology).unwrap();
    test.advance(600 * SECOND);

    let spout = test.figures("numbers");
    assert_eq!((test.has_ended(), spout.pending, spout.counts.dead_lettered), (false, 1, 0));
    assert!((50..100).contains(&attempts.read().len()), "{}", attempts.read().len());
}

#[test]
fn a_spout_with_ids_is_acked_for_its_dead_letter_and_time_outs_count_as_attempts() {
    let mut topology = Topology::new("silent");
    topology.set("topology.max.retries", 1).message_timeout(SECOND);
    let feed = topology.feed("input", ["n"]);
    let silent = topology.bolt_fn("silent", |input, out| {
        drop(out.hold(input));
        Ok(())
    });
    silent.shuffle_grouping("input");
    let letters = topology.collect(("input", gale::ERRORS_STREAM));
    let mut test = TopologyTest::new(topology).unwrap();
    feed.send([7]);
    test.advance(5 * SECOND);

    assert_eq!(letters.take_json(), json!([[{ "n": 7 }, "default", "it was not fully processed within 1 s", 2, null]]));
    assert_eq!((feed.acked(), feed.failed()), (vec![0], vec![]));
}
