//! What DRPC calls can and cannot do to a topology.

use gale::{Bolt, Keyed, LocalCluster, Output, Refusal, Result, States, Topology, Tuple, json};

/// Counts every word, answers calls with the total, and panics if asked to.
struct Total(Keyed<u64>);

impl Bolt for Total {
    fn state(&mut self, states: &mut States) {
        states.add("total", &mut self.0);
    }

    fn execute(&mut self, input: &Tuple, out: &mut Output) -> Result {
        let total = self.0.entry(input)?;
        match (input.input().component.as_str(), input.text(0)?) {
            ("calls", "panic") => panic!("as asked"),
            ("calls", "misfit") => drop(out.on("default").emit([1])),
            ("calls", "astray") => out.emit((0, "nowhere")),
            ("calls", _) => out.emit((*total, input.text(1)?)),
            _ => *total += 1,
        }
        Ok(())
    }
}

fn totals(guarantee: &str) -> LocalCluster {
    let mut topology = Topology::new("totals");
    // With no checkpoint to return to, a rollback would lose the figures.
    topology.set("topology.guarantee", guarantee).set("topology.state.checkpoint.interval.ms", 3_600_000);
    topology.builtin_spout("words", "generator", json!({ "limit": 100 }));
    topology.builtin_spout("calls", "drpc", json!({ "function": "total" }));
    let total = topology.bolt("total", || Total(Keyed::by([""; 0]))).emits(["result", "return-info"]);
    total.global_grouping("words").global_grouping("calls");
    topology.builtin_bolt("answer", "drpc", json!({})).shuffle_grouping("total");
    topology.start().unwrap()
}

#[test]
fn a_bad_call_fails_only_itself_under_every_guarantee() {
    for guarantee in ["exactly-once", "at-least-once", "at-most-once"] {
        let cluster = totals(guarantee);
        while cluster.call("total", "").unwrap() != "100" {}
        for (args, cause) in [("panic", "as asked"), ("misfit", "fields"), ("astray", "return-info")].repeat(3) {
            let outcome = cluster.call("total", args);
            assert!(matches!(&outcome, Err(Refusal::Failed(why)) if why.contains(cause)), "{guarantee}: {outcome:?}");
            assert_eq!(cluster.call("total", "").unwrap(), "100", "{guarantee}");
        }
        cluster.kill().unwrap();
        assert_eq!(cluster.figures("calls").counts.failed, 9, "{guarantee}");
        assert!(matches!(cluster.call("total", ""), Err(Refusal::Unavailable(_))));
    }
}

#[test]
fn calls_alone_are_at_most_once_and_a_function_has_one_spout() {
    let serving = |spouts: &[&str]| {
        let mut topology = Topology::new("calls");
        spouts.iter().for_each(|id| _ = topology.builtin_spout(id, "drpc", json!({ "function": "f" })));
        topology
    };
    assert!(serving(&["a", "b"]).check().unwrap_err().to_string().contains("both serve the function `f`"));
    let mut topology = serving(&["a"]);
    topology.set("topology.guarantee", "exactly-once");
    assert!(topology.check().unwrap_err().to_string().contains("its only input is calls"));
}
