//! Counts the words of 100,000 sentences. It prints the counts, or writes them into the folder that it is given.
//! The counts are exact whatever crashes, because the spout can rewind and `Count` keeps them in managed state.

use gale::{Bolt, Keyed, Output, Result, States, Topology, Tuple, json};

const SENTENCES: [[&str; 1]; 2] = [["the wind rises in the west"], ["the sea runs before the wind"]];

struct Count(Keyed<u64>);

impl Bolt for Count {
    fn state(&mut self, states: &mut States) {
        states.add("counts", &mut self.0);
    }

    fn execute(&mut self, input: &Tuple, _: &mut Output) -> Result {
        *self.0.entry(input)? += 1;
        Ok(())
    }

    fn finish(&mut self, out: &mut Output) -> Result {
        self.0.iter().for_each(|(word, count)| out.emit((word.values().next(), count)));
        Ok(())
    }
}

fn split(input: &Tuple, out: &mut Output) -> Result {
    input.text("sentence")?.split_whitespace().for_each(|word| out.emit([word]));
    Ok(())
}

fn main() -> std::process::ExitCode {
    let mut topology = Topology::new("wordcount");
    topology.workers(2);
    topology.spout_iter("sentences", SENTENCES.iter().cycle().take(100_000)).emits(["sentence"]).parallelism(5);
    topology.bolt_fn("split", split).emits(["word"]).parallelism(8).shuffle_grouping("sentences");
    let count = topology.bolt("count", || Count(Keyed::by(["word"])));
    count.emits(["word", "count"]).parallelism(12).fields_grouping("split", ["word"]);
    let out = match std::env::args().nth(1) {
        Some(folder) => topology.builtin_bolt("out", "file", json!({ "path": folder })),
        None => topology.builtin_bolt("out", "print", json!({})),
    };
    out.global_grouping("count");
    topology.run()
}
