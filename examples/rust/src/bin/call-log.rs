//! Statistics for each pair of phones in a call log. A record that makes no sense becomes a dead letter.

use gale::{Bolt, Context, Counter, Error, Keyed, Next, Output, Result, Spout, SpoutOutput, States};
use gale::{Topology, Tuple, json};
use serde::{Deserialize, Serialize};

const PHONES: [&str; 3] = ["555-0101", "555-0102", "555-0103"];
const RECORDS: usize = 1200;
const CORRUPT_RECORD: usize = 600;

/// Stands in for a switch that logs calls.
#[derive(Default)]
struct Switch {
    logged: usize,
}

impl Spout for Switch {
    fn next(&mut self, out: &mut SpoutOutput) -> Result<Next> {
        let (from, step) = (self.logged % 3, 1 + self.logged % 2);
        let seconds = if self.logged == CORRUPT_RECORD { -1 } else { 10 * (1 + self.logged as i64 % 5) };
        out.emit((PHONES[from], PHONES[(from + step) % 3], seconds));
        self.logged += 1;
        Ok(if self.logged < RECORDS { Next::Poll } else { Next::End })
    }
}

#[derive(Deserialize)]
struct Call {
    from: String,
    to: String,
    seconds: i64,
}

#[derive(Default, Serialize, Deserialize)]
struct Totals {
    calls: u64,
    seconds: i64,
    longest: i64,
}

struct Statistics {
    pairs: Keyed<Totals>,
    talk_time: Counter,
}

impl Bolt for Statistics {
    fn prepare(&mut self, context: &mut Context) -> Result {
        self.talk_time = context.counter("talk-seconds");
        Ok(())
    }

    fn state(&mut self, states: &mut States) {
        states.add("pairs", &mut self.pairs);
    }

    fn execute(&mut self, input: &Tuple, _: &mut Output) -> Result {
        let Call { from, to, seconds } = input.parse()?;
        if seconds < 0 {
            return Err(Error::reject(format!("a call from {from} to {to} cannot last {seconds} s")));
        }
        let totals = self.pairs.entry(input)?;
        totals.calls += 1;
        totals.seconds += seconds;
        totals.longest = totals.longest.max(seconds);
        self.talk_time.add(seconds.unsigned_abs());
        Ok(())
    }

    fn finish(&mut self, out: &mut Output) -> Result {
        for (pair, totals) in self.pairs.iter() {
            let mut phones = pair.values();
            out.emit((phones.next(), phones.next(), totals.calls, totals.seconds, totals.longest));
        }
        Ok(())
    }
}

fn main() -> std::process::ExitCode {
    let mut topology = Topology::new("call-log");
    topology.spout("calls", Switch::default).emits(["from", "to", "seconds"]).max_retries(2);
    topology
        .bolt("statistics", || Statistics { pairs: Keyed::by(["from", "to"]), talk_time: Counter::default() })
        .emits(["from", "to", "calls", "seconds", "longest"])
        .parallelism(2)
        .fields_grouping("calls", ["from", "to"]);
    topology.builtin_bolt("print", "print", json!({})).global_grouping("statistics").dead_letters_of("calls");
    topology.run()
}
