//! Word count in timely dataflow. Lines are borrowed and stay on their worker; each word crosses the exchange
//! as a `String` of its own, and is counted as soon as it arrives.

use std::cell::RefCell;
use std::hash::BuildHasher;
use std::rc::Rc;

use foldhash::fast::FixedState;
use timely::container::CapacityContainerBuilder;
use timely::dataflow::channels::pact::{Exchange, Pipeline};
use timely::dataflow::operators::{Operator, Probe};
use timely::dataflow::{InputHandle, ProbeHandle};
use timely::worker::Worker;
use timely::{CommunicationConfig, Config, WorkerConfig};

use super::{Part, Tally, share};
use crate::Result;

/// Small enough that a round's words stay in the cache, and large enough to hide the progress messages.
const LINES_PER_ROUND: usize = 256;

/// How far a worker may run ahead of the slowest. It bounds memory without making workers wait for each other.
const ROUNDS_IN_FLIGHT: u64 = 16;

pub(super) fn count(lines: &'static [&'static str], part: &Part) -> Result<Vec<Tally>> {
    let Part { threads, process, passes, addresses, .. } = part.clone();
    let communication = match addresses.len() {
        1 => CommunicationConfig::Process(threads),
        _ => CommunicationConfig::Cluster { threads, process, addresses, report: false, zerocopy: false },
    };
    let config = Config { communication, worker: WorkerConfig::default() };
    let workers = timely::execute(config, move |worker| run_worker(worker, lines, passes))?;
    Ok(workers.join().into_iter().collect::<Result<_, String>>()?)
}

fn run_worker(worker: &mut Worker, lines: &'static [&'static str], passes: u64) -> Tally {
    let counts = Rc::new(RefCell::new(foldhash::HashMap::<String, u64>::default()));
    let mut input = InputHandle::new();
    let probe = ProbeHandle::new();
    worker.dataflow::<u64, _, _>(|scope| {
        let counts = Rc::clone(&counts);
        let by_word = Exchange::new(|word: &String| FixedState::default().hash_one(word));
        input
            .to_stream(scope)
            .container::<Vec<&'static str>>()
            .unary(Pipeline, "split", |_, _| {
                move |input, output| {
                    input.for_each_stamp(|stamp, batches| {
                        let mut session = output.session(&stamp);
                        for line in batches.flat_map(|batch| batch.drain(..)) {
                            session.give_iterator(line.split_ascii_whitespace().map(str::to_owned));
                        }
                    });
                }
            })
            .container::<Vec<String>>()
            .unary::<CapacityContainerBuilder<Vec<()>>, _, _, _>(by_word, "count", |_, _| {
                move |input, _| {
                    let mut counts = counts.borrow_mut();
                    input.for_each(|_, batch| batch.drain(..).for_each(|word| *counts.entry(word).or_default() += 1));
                }
            })
            .probe_with(&probe);
    });

    // An empty round, so that no clock starts until every worker is connected and running.
    input.advance_to(1);
    worker.step_or_park_while(None, || probe.less_than(&1));

    let mine = share(lines, worker.index(), worker.peers());
    Tally::time(|| {
        for (round, lines) in (2..).zip((0..passes).flat_map(|_| mine.chunks(LINES_PER_ROUND))) {
            lines.iter().for_each(|line| input.send(*line));
            input.advance_to(round);
            worker.step();
            worker.step_or_park_while(None, || probe.less_than(&round.saturating_sub(ROUNDS_IN_FLIGHT)));
        }
        input.close();
        worker.step_or_park_while(None, || !probe.done());
        counts.take()
    })
}
