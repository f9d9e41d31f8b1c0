//! Each kind of mistake, with its exact message.

use crate::{WORDCOUNT, accepted, edited, expect_refusals, refusal, with_setting};

const OUT: &str = "{ id: out, type: print }";
const LAST: &str = "{ type: GLOBAL } }";
const SETTING: &str = "topology.workers: 3";

#[test]
#[rustfmt::skip]
fn in_the_shape_of_the_file() {
    expect_refusals(WORDCOUNT, &[
        (WORDCOUNT, "", "line 1: a topology file must be a map with keys such as `name`, `spouts`, `bolts`"),
        (WORDCOUNT, "name: x", "line 1: a topology needs at least one spout"),
        ("name: ", "name:\u{a0}", "line 2: not valid YAML or JSON: mapping values are not allowed in this context (line 1 has a no-break space)"),
        ("name: wordcount\n", "", "line 1: a topology file needs `name`"),
        ("name:", "nmae:", "line 1: a topology file has no key `nmae`; did you mean `name`?"),
        ("bolts:", "bolt:", "line 8: a topology file has no key `bolt`; did you mean `bolts`?"),
        ("config:", "name: again\nconfig:", "line 2: the key `name` is given twice"),
        (SETTING, "- 3", "line 2: `config` must be a map, such as { name: value }"),
        ("  - id: lines", "    id: lines", "line 4: `spouts` must be a list, such as [a, b] or lines that start with `- `"),
        ("    type: file\n", "", "line 5: a spout needs `type`"),
        ("parallelism: 4", "paralelism: 4", "line 9: a bolt has no key `paralelism`; did you mean `parallelism`?"),
        ("id: out", "id: 1.10", "line 11: `id` must be text; put it in quotes"),
        (OUT, "out", "line 11: a bolt must be a map with keys such as `id`, `type`, `options`"),
        (", grouping: { type: SHUFFLE }", "", "line 13: a stream needs `grouping`"),
        ("SHUFFLE", "shuffle", "line 13: unknown grouping `shuffle`; did you mean `SHUFFLE`?"),
        ("args: [word]", "args: word", "line 14: `args` must be a list, such as [a, b] or lines that start with `- `"),
    ]);
    assert!(refusal(&edited(WORDCOUNT, &[("path: book.txt }", "path: book.txt ]")])).starts_with("line 7: not valid YAML"));
}

#[test]
#[rustfmt::skip]
fn in_components() {
    expect_refusals(WORDCOUNT, &[
        ("wordcount", "word/count", "line 1: `word/count` cannot name a topology: use only A-Z, a-z, 0-9, `-` and `_`"),
        ("wordcount", "\"a\\nb\"", "line 1: `a\\nb` cannot name a topology: use only A-Z, a-z, 0-9, `-` and `_`"),
        ("wordcount", "summary", "line 1: `summary` cannot name a topology: it is taken by the route /api/v1/topology/summary"),
        ("bolts:", "  - { id: __x, type: generator }\nbolts:", "line 8: `__x` cannot be an id: it starts with `__`"),
        ("bolts:", "  - { id: .., type: generator }\nbolts:", "line 8: `..` cannot be an id: it starts with `.`"),
        ("streams:", "  - { id: out, type: print }\nstreams:", "line 12: the id `out` is used twice"),
        ("type: split", "type: spilt", "line 9: unknown bolt type `spilt`; did you mean `split`?"),
        ("type: print", "type: kafka", "line 11: unknown bolt type `kafka`; choose from `shell`, `split`, `count`, `print`"),
        ("type: print", "type: generator", "line 11: `generator` is a type of spout; move it under `spouts`"),
        ("path: book", "pth: book", "line 7: spout `lines` has no option `pth`; did you mean `path`?"),
        ("type: print", "type: print, options: { to: x }", "line 11: bolt `out` has no option `to`; there are none"),
        (", as: word", "", "line 9: bolt `split` needs the option `as`"),
        ("book.txt", "''", "line 7: spout `lines`, option `path`: it is empty"),
        ("book.txt", "a, format: cvs", "line 7: spout `lines`: `format` cannot be `cvs`; did you mean `csv`?"),
        ("emit: final", "emit: 1", "line 10: bolt `count`: `emit` cannot be `1`; choose from `changes`, `final`, `each`"),
        ("by: [word]", "by: [word, word]", "line 10: bolt `count` has the field `word` twice in the stream `default`"),
        ("parallelism: 4", "parallelism: 0", "line 9: `parallelism` must be a whole number from 1 to 1024, not `0`"),
        ("parallelism: 4", "numTasks: 1025", "line 9: `numTasks` must be a whole number from 1 to 1024, not `1025`"),
        ("parallelism: 4", "cpuLoad: -1", "line 9: `cpuLoad` must be a number from 0 to 1000000000, not `-1`"),
        ("parallelism: 4", "memoryLoad: 1, onHeapMemoryLoad: 1", "line 9: `memoryLoad` is the whole, so leave out `onHeapMemoryLoad`"),
        ("type: print", "type: shell, options: { command: [x], streams: { __tick: [] } }",
         "line 11: bolt `out` cannot name a stream `__tick`: a name has 1 to 255 bytes and no control characters, and does not start with `__`"),
        ("type: print", "type: shell, options: { command: [x], fields: [a], streams: { default: [] } }",
         "line 11: bolt `out` declares the stream `default` twice"),
        ("bolts:", "  - { id: own, type: shell, options: { command: [x], streams: { errors: [] } }, config: { topology.max.retries: 1 } }\nbolts:",
         "line 8: spout `own` has its own stream `errors`, a name that `topology.max.retries` needs; rename it"),
    ]);
}

#[test]
#[rustfmt::skip]
fn in_streams() {
    expect_refusals(WORDCOUNT, &[
        ("from: lines", "from: line", "line 13: unknown component `line`; did you mean `lines`?"),
        ("to: out", "to: Out", "line 15: unknown component `Out`; did you mean `out`?"),
        ("GLOBAL", "GLOBAL, streamId: defualt", "line 15: bolt `count` has no stream `defualt`; did you mean `default`?"),
        ("from: count", "from: out", "line 15: bolt `out` emits nothing to read"),
        ("field: line", "field: lien", "line 9: the stream `default` of `lines` has no field `lien`; did you mean `line`?"),
        ("GLOBAL", "FIELDS, args: [n]", "line 15: the stream `default` of `count` has no field `n`; choose from `word`, `count`"),
        ("args: [word]", "args: [word, word]", "line 14: the grouping names the field `word` twice"),
        ("GLOBAL", "PARTIAL_KEY", "line 15: PARTIAL_KEY needs the fields of its key in `args`"),
        ("streams:", "  - { id: idle, type: print }\nstreams:", "line 12: bolt `idle` has no input; add a stream to it or remove it"),
        (LAST, "{ type: ALL } }\n  - { from: count, to: lines, grouping: { type: ALL } }", "line 16: spout `lines` cannot read a stream; only bolts do"),
        (LAST, "{ type: ALL } }\n  - { from: count, to: out, grouping: { type: NONE } }", "line 16: `out` reads the stream `default` of `count` twice"),
        (LAST, "{ type: ALL } }\n  - { from: split, to: out, grouping: { type: DIRECT } }",
         "line 16: the stream `default` of `split` is read both with DIRECT and with another grouping; use two streams"),
        ("streams:", "  - { id: ring, type: split, options: { field: a, as: a } }\nstreams:\n  - { from: ring, to: ring, grouping: { type: ALL } }",
         "line 12: bolt `ring` gets no tuples, as no spout leads to it"),
    ]);
}

#[test]
#[rustfmt::skip]
fn in_settings() {
    expect_refusals(WORDCOUNT, &[
        (SETTING, "topology.workers: 1.5", "line 3: `topology.workers` must be a whole number from 1 to 256, not `1.5`"),
        (SETTING, "topology.debug: 1", "line 3: `topology.debug` must be true or false, not `1`"),
        (SETTING, "topology.message.timeout.secs: 30s", "line 3: `topology.message.timeout.secs` must be a number from 0.001 to 31536000, not `30s`"),
        (SETTING, "topology.environment: { A=B: c }", "line 3: `topology.environment` must be a map from names of variables to text"),
        (SETTING, "topology.worker: 3", "line 3: unknown setting `topology.worker`; did you mean `topology.workers`?"),
        (SETTING, "topology: { workers: 3 }", "line 3: unknown setting `topology`; did you mean `topology.workers`?"),
        (SETTING, "topology.max_spout_pending: 3", "line 3: unknown setting `topology.max_spout_pending`; did you mean `topology.max.spout.pending`?"),
        (SETTING, "topology.message.timeout: 3", "line 3: unknown setting `topology.message.timeout`; did you mean `topology.message.timeout.secs`?"),
        (SETTING, "topology.guarantee: exactly-once",
         "line 3: `topology.guarantee: exactly-once` is more than the components offer: bolt `count` may keep state that Gale does not manage"),
        (SETTING, "topology.guarantee: at-least-once\n  topology.acker.executors: 0",
         "line 3: `topology.guarantee: at-least-once` contradicts `topology.acker.executors: 0`; remove one of them"),
        (SETTING, "topology.guarantee: at-most-once\n  topology.acker.executors: 2",
         "line 3: `topology.guarantee: at-most-once` contradicts `topology.acker.executors: 2`; remove one of them"),
        (OUT, "{ id: out, type: print, config: { topology.guarantee: at-most-once } }",
         "line 11: `topology.guarantee` holds for a whole topology; move it to the topology's `config`"),
        (SETTING, "topology.tasks: 512", "line 12: the topology has 786432 pairs of a sending and a receiving task; the limit is 262144"),
    ]);
    let five = edited(&with_setting("topology.tasks: 1024"), &[("bolts:", "  - { id: more, type: generator }\nbolts:")]);
    assert_eq!(refusal(&five), "line 1: the topology has 5120 tasks; the limit is 4096");
}

#[test]
fn several_are_listed_in_the_order_of_their_lines() {
    let text = edited(WORDCOUNT, &[("to: out", "to: ot"), ("type: split", "type: spilt"), ("workers", "wrokers")]);
    let lines: Vec<String> = refusal(&text).lines().map(|line| line.split(':').next().unwrap().to_owned()).collect();
    assert_eq!(lines, ["line 3", "line 9", "line 15"]);
}

#[test]
fn a_keyed_bolt_needs_equal_keys_to_meet() {
    let text = |tasks: u32, one: &str, other: &str| {
        format!(
            "name: t
spouts:
  - {{ id: one, type: shell, options: &o {{ command: [x], fields: [a, b, c] }} }}
  - {{ id: other, type: shell, options: *o }}
bolts: [{{ id: n, type: count, numTasks: {tasks}, options: {{ by: [a, b] }} }}]
streams:
  - {{ from: one, to: n, grouping: {{ type: {one} }} }}
  - {{ from: other, to: n, grouping: {{ type: {other} }} }}"
        )
    };
    let [a, ab, ba, abc] = ["a", "a, b", "b, a", "a, b, c"].map(|args| format!("FIELDS, args: [{args}]"));
    for (tasks, one, other) in [(1, "SHUFFLE", "ALL"), (2, "GLOBAL", "FIELDS"), (2, &a, &a), (2, &ba, &ba)] {
        accepted(&text(tasks, one, other));
    }
    for other in ["SHUFFLE", "ALL", "DIRECT", "PARTIAL_KEY, args: [a, b]", &abc] {
        let expected = "line 8: bolt `n` keeps results by `a`, `b` and has 2 tasks, \
                        so group its input from `other` with FIELDS on `a`, `b`";
        assert_eq!(refusal(&text(2, &ab, other)), expected);
    }
    for other in ["GLOBAL", &a, &ba] {
        let expected = "line 8: bolt `n` has 2 tasks, so its inputs from `one` and `other` need the same grouping, \
                        with the same fields in the same order, for equal keys to meet";
        assert_eq!(refusal(&text(2, &ab, other)), expected);
    }
}
