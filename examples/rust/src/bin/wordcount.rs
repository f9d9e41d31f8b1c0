//! Prints each word's running count, or writes it into the folder that it is given. Crashes leave the counts exact.

use gale::{Output, Result, Topology, Tuple, json};

const SENTENCES: [[&str; 1]; 2] = [["the wind rises in the west"], ["the sea runs before the wind"]];

fn split(input: &Tuple, out: &mut Output) -> Result {
    input.text("sentence")?.split_whitespace().for_each(|word| out.emit([word]));
    Ok(())
}

fn count(total: &mut u64, input: &Tuple, out: &mut Output) -> Result {
    *total += 1;
    out.emit((input.text("word")?, *total));
    Ok(())
}

fn main() -> std::process::ExitCode {
    let mut topology = Topology::new("wordcount");
    topology.workers(2);
    topology.spout_iter("sentences", SENTENCES.iter().cycle().take(1000)).emits(["sentence"]).parallelism(5);
    topology.bolt_fn("split", split).emits(["word"]).parallelism(8).shuffle_grouping("sentences");
    let counters = topology.keyed_bolt_fn("count", ["word"], count);
    counters.emits(["word", "count"]).parallelism(12).fields_grouping("split", ["word"]);
    let out = match std::env::args().nth(1) {
        Some(folder) => topology.builtin_bolt("out", "file", json!({ "path": folder })),
        None => topology.builtin_bolt("out", "print", json!({})),
    };
    out.global_grouping("count");
    topology.run()
}
