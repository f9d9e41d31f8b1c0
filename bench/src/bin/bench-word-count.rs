//! Word count with bolts written on the `gale` crate: `bench-word-count KIND INPUT PASSES OUTPUT`.
//!
//! KIND `bolt` has its own `count`, `both` its own `split` too, and `async` an async `split`. The rest is built in.

use std::process::ExitCode;

use gale::{Bolt, Calls, Keyed, Output, Result, States, Topology, Tuple, json};

struct Count(Keyed<u64>);

impl Bolt for Count {
    fn state(&mut self, states: &mut States<'_>) {
        states.add("counts", &mut self.0);
    }

    #[inline]
    fn execute(&mut self, input: &Tuple<'_>, _: &mut Output) -> Result {
        *self.0.entry(input)? += 1;
        Ok(())
    }

    fn finish(&mut self, out: &mut Output) -> Result {
        self.0.iter().for_each(|(word, count)| out.emit((word.values().next(), count)));
        Ok(())
    }
}

fn main() -> Result<ExitCode> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [kind, input, passes, output] = &arguments[..] else {
        return Err(gale::Error::fatal("the arguments are KIND INPUT PASSES OUTPUT"));
    };
    let mut topology = Topology::new("bench");
    topology.builtin_spout("lines", "file", json!({ "path": input, "repeat": passes.parse::<u64>()? })).parallelism(2);
    let split = match kind.as_str() {
        "both" => topology
            .bolt_fn("split", |input, out| {
                input.text("line")?.split_ascii_whitespace().for_each(|word| out.emit([word]));
                Ok(())
            })
            .emits(["word"]),
        "async" => topology
            .async_bolt_fn("split", Calls::unordered(1024), async |input, out| {
                gale::tokio::task::yield_now().await;
                input.text("line")?.split_ascii_whitespace().for_each(|word| out.emit([word]));
                Ok(())
            })
            .emits(["word"]),
        _ => topology.builtin_bolt("split", "split", json!({})),
    };
    split.parallelism(2).shuffle_grouping("lines");
    let count = topology.bolt("count", || Count(Keyed::by(["word"])));
    count.emits(["word", "count"]).parallelism(2).fields_grouping("split", ["word"]);
    topology.builtin_bolt("out", "file", json!({ "path": output })).shuffle_grouping("count");
    Ok(topology.run())
}
