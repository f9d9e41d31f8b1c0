//! Word count with bolts written on the `gale` crate: `bench-word-count KIND INPUT PASSES OUTPUT`.
//!
//! KIND `bolt` has its own `count`, `both` its own `split` too, and `async` an async `split`. The rest is built in.

use std::process::ExitCode;

use gale::{Bolt, Calls, Context, Field, KeyMap, Output, Result, Topology, Tuple, json};

#[derive(Default)]
struct Count {
    word: [Field; 1],
    scratch: Vec<u8>,
    counts: KeyMap<u64>,
}

impl Bolt for Count {
    fn prepare(&mut self, context: &mut Context) -> Result {
        self.word = [context.field("word")];
        Ok(())
    }

    #[inline]
    fn execute(&mut self, input: &Tuple<'_>, _: &mut Output) -> Result {
        *self.counts.entry(input.key(&self.word, &mut self.scratch)?) += 1;
        Ok(())
    }

    fn finish(&mut self, out: &mut Output) -> Result {
        self.counts.drain(|key, count| key.with_values(|mut word| out.emit((word.next(), count))));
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
    topology.bolt("count", Count::default).emits(["word", "count"]).parallelism(2).fields_grouping("split", ["word"]);
    topology.builtin_bolt("out", "file", json!({ "path": output })).shuffle_grouping("count");
    Ok(topology.run())
}
