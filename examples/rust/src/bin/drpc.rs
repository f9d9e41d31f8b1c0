//! An endless, exactly-once word count that answers `GET /drpc/count/WORD` from its state. Run it with `gale dev`.

use gale::{Bolt, KeyFields, Keyed, Output, Result, States, Topology, Tuple, json};

struct Count(Keyed<u64>);

impl Bolt for Count {
    fn state(&mut self, states: &mut States) {
        states.add("counts", &mut self.0);
    }

    fn execute(&mut self, input: &Tuple, out: &mut Output) -> Result {
        if input.input().component == "calls" {
            let count = self.0.get(input)?.copied().unwrap_or(0);
            out.emit((count, input.text("return-info")?));
        } else {
            *self.0.entry(input)? += 1;
        }
        Ok(())
    }
}

fn main() -> std::process::ExitCode {
    let mut topology = Topology::new("drpc");
    topology.workers(2);
    topology.builtin_spout("sentences", "generator", json!({ "rate": 1000 }));
    topology.builtin_bolt("split", "split", json!({})).shuffle_grouping("sentences");
    topology.builtin_spout("calls", "drpc", json!({ "function": "count", "read_only": true }));
    // A call goes to the task that counts its word.
    topology
        .bolt("count", || Count(Keyed::by(KeyFields::from(["word"]).or_from("calls", ["args"]))))
        .emits(["result", "return-info"])
        .parallelism(4)
        .fields_grouping("split", ["word"])
        .fields_grouping("calls", ["args"]);
    topology.builtin_bolt("answer", "drpc", json!({})).shuffle_grouping("count");
    topology.run()
}
