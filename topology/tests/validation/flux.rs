//! Files written for Storm's Flux: classes, includes and substitution.

use gale_topology::{CheckOptions, Grouping, Topology, flatten};
use serde_json::{Value, json};

use crate::{WORDCOUNT, accepted, edited, expect_refusals, outcome, refusal, with_setting};

const CLASSES: &str = "\
name: classes
components: []
spouts:
  - { id: names, className: org.apache.storm.testing.TestWordSpout, parallelism: 2 }
bolts:
  - id: shout
    className: org.apache.storm.flux.wrappers.bolts.FluxShellBolt
    constructorArgs: [[python3, shout.py]]
    configMethods: [{ name: setDefaultStream, args: [[loud, size]] }]
  - { id: count, className: org.apache.storm.testing.TestWordCounter, parallelism: 2 }
  - { id: log, className: org.apache.storm.flux.wrappers.bolts.LogInfoBolt }
  - { id: idle, className: org.apache.storm.flux.wrappers.bolts.LogInfoBolt }
streams:
  - { name: unused, from: names, to: shout, grouping: { type: SHUFFLE } }
  - { from: shout, to: count, grouping: { type: FIELDS, args: [loud] } }
  - { from: count, to: log, grouping: { type: FIELDS, args: [word] } }
";

fn built_in(topology: &Topology, id: &str) -> Value {
    let component = topology.component(id).unwrap();
    json!([component.type_name, component.options])
}

#[test]
fn classes_become_built_in_types() {
    let checked = accepted(CLASSES);
    let topology = &checked.topology;
    let words = ["nathan", "mike", "jackson", "golda", "bertels"];
    assert_eq!(
        built_in(topology, "names"),
        json!(["generator", { "words": words, "length": 1, "as": "word", "rate": 20 }])
    );
    assert_eq!(
        built_in(topology, "shout"),
        json!(["shell", { "command": ["python3", "shout.py"], "fields": ["loud", "size"] }])
    );
    assert_eq!(built_in(topology, "count"), json!(["count", { "by": ["loud"], "as": ["word"], "emit": "each" }]));
    assert_eq!(built_in(topology, "log"), json!(["print", {}]));
    assert_eq!(topology.component("idle"), None);
    assert_eq!(checked.notes, ["bolt `idle` is left out, as no stream points to it"]);
}

#[test]
fn a_file_from_streamparse_passes() {
    let checked = accepted(include_str!("streamparse.yaml"));
    let topology = &checked.topology;
    let streams = json!({ "totals": ["word", "count"], "rare": ["word"] });
    let options = json!({ "command": ["streamparse_run", "parts.Count"], "streams": streams });
    assert_eq!(built_in(topology, "count_bolt"), json!(["shell", options]));
    assert_eq!(json!(topology.components[0].config), json!({ "topology.tick.tuple.freq.secs": 1, "mine": [1] }));
    assert_eq!(topology.config["pystorm.log.level"], "debug");
    assert_eq!(topology.edges[2].grouping, Grouping::Direct);
    assert_eq!(checked.notes, [""; 0]);
}

#[test]
#[rustfmt::skip]
fn other_java_is_refused_by_name() {
    expect_refusals(CLASSES, &[
        ("org.apache.storm.testing.TestWordSpout", "com.example.Orders",
         "line 4: the Java class `com.example.Orders` cannot run, as there is no JVM; use a built-in `type`, \
          `type: shell` for a program in any language, or a spout in a Rust topology"),
        ("WordSpout", "WordSput", "line 4: unknown class `org.apache.storm.testing.TestWordSput`; did you mean `org.apache.storm.testing.TestWordSpout`?"),
        ("WordSpout", "WordCounter", "line 4: `org.apache.storm.testing.TestWordCounter` is a bolt; move it under `bolts`"),
        ("components: []", "components: [{ id: h, className: a.Hosts }]",
         "line 2: `components` makes Java objects (`a.Hosts`), and there is no JVM; give settings to spouts and bolts in `options` or `config`"),
        ("components: []", "topologySource: { className: a.Main }",
         "line 2: `topologySource` makes Java objects (`a.Main`), and there is no JVM; list the spouts, bolts and streams in this file, or build the topology in Rust"),
        ("SHUFFLE", "CUSTOM, customClass: { className: a.ByHost }",
         "line 14: a CUSTOM grouping needs the Java class `a.ByHost`; use another type, such as PARTIAL_KEY or DIRECT, or a custom grouping in a Rust topology"),
        ("id: log,", "id: log, factory: make,", "line 11: `factory` needs a JVM; use `constructorArgs` and `configMethods`"),
        ("id: log,", "id: log, type: print,", "line 11: `type` does not go with `className`; use one or the other"),
        ("[[python3, shout.py]]", "[]", "line 8: `constructorArgs` must hold the command and then any fields, such as [[python3, split.py], [word]]"),
        ("setDefaultStream", "setDefaultStrem", "line 9: unknown config method `setDefaultStrem`; did you mean `setDefaultStream`?"),
        ("setDefaultStream", "setNamedStream", "line 9: `setNamedStream` takes `args: [name, [field, ...]]`"),
        ("from: shout", "from: shuot", "line 15: unknown component `shuot`; did you mean `shout`?"),
        ("to: log", "to: lgo", "line 16: unknown component `lgo`; did you mean `log`?"),
        ("to: log, grouping: { type: FIELDS, args: [word] } }", "to: log, grouping: { type: ALL } }\n  - { from: names, to: count, grouping: { type: GLOBAL } }",
         "line 10: bolt `count` counts its inputs' first fields, which differ (`loud`, `word`); give them one name"),
    ]);
}

/// Options under which `base.yaml` is the only file.
fn with_base(text: String) -> CheckOptions {
    let read =
        move |name: &str| if name == "base.yaml" { Ok(text.clone()) } else { Err(std::io::ErrorKind::NotFound.into()) };
    CheckOptions { read_include: Some(Box::new(read)), ..CheckOptions::default() }
}

const INCLUDER: &str = "\
name: mine
includes: [{ file: base.yaml, resource: false, override: false }]
config: { topology.workers: 2, own: true }
bolts: [{ id: out, type: print, parallelism: 5 }]
streams: [{ from: count, to: out, grouping: { type: ALL, streamId: default } }]
";

#[test]
fn an_include_replaces_only_with_override() {
    let options = with_base(WORDCOUNT.to_owned());
    let summary = |text: &str| {
        let checked = outcome(text, &options).unwrap();
        assert_eq!(accepted(&flatten(text, &options).unwrap()), checked);
        let topology = checked.topology;
        json!([topology.name, topology.config, topology.components[2].tasks, topology.edges[0].grouping])
    };
    assert_eq!(summary(INCLUDER), json!(["mine", { "topology.workers": 2, "own": true }, 5, "all"]));
    let overriding = edited(INCLUDER, &[("override: false", "override: true")]);
    assert_eq!(summary(&overriding), json!(["wordcount", { "topology.workers": 3, "own": true }, 1, "global"]));
}

#[test]
fn merging_keeps_every_value() {
    let values = r#"odd: ["\x7f\x85\u2028\ufeff\uffff\0", "007", "null", "1_0", "0x1f", "", " a\n b ", [], {}, 1e300, 1.0, { "<<": 1 }]"#;
    let options = with_base(with_setting(values));
    assert_eq!(accepted(&flatten(INCLUDER, &options).unwrap()), outcome(INCLUDER, &options).unwrap());
}

#[test]
fn mistakes_name_the_included_file() {
    let refused = |text: &str, old, new| outcome(text, &with_base(edited(WORDCOUNT, &[(old, new)]))).unwrap_err();
    let expected = "base.yaml, line 9: unknown bolt type `spilt`; did you mean `split`?";
    assert_eq!(refused(INCLUDER, "type: split", "type: spilt"), expected);
    assert_eq!(refused(INCLUDER, "config:", "name:"), "base.yaml, line 2: the key `name` is given twice");
    let expected = "base.yaml, line 1: an included file cannot include others; list them all in the main file";
    assert_eq!(refused(INCLUDER, "", "includes: [{ file: base.yaml }]\n"), expected);
    let missing = INCLUDER.replace("base", "gone");
    assert_eq!(refused(&missing, "", ""), "line 2: cannot include `gone.yaml`: entity not found");
    let expected = "line 2: cannot include `base.yaml`: only this file was sent; \
                    use `gale submit`, which merges the files, or merge them by hand";
    assert_eq!(refusal(INCLUDER), expected);
}

#[test]
fn properties_and_variables_are_substituted_once() {
    let options = CheckOptions {
        properties: Some(
            "\u{feff}n = 2\r\n# note\r\nhosts: [\"a\", \"b\"]\r\ncity=Z\u{fc}\\\r\n  rich\r\nagain=${n}".to_owned(),
        ),
        environment: [("USER".to_owned(), "me".to_owned())].into(),
        ..CheckOptions::default()
    };
    let text = with_setting("topology.workers: ${n}\n  all: ${ENV-USER}@${hosts[1]} ${city} ${again} ${HOME} ${");
    assert_eq!(
        flatten(&text, &options).unwrap(),
        with_setting("topology.workers: 2\n  all: me@b Z\u{fc}rich ${n} ${HOME} ${")
    );
    assert_eq!(outcome(&text, &options).unwrap().topology.settings().workers, 2);
}
