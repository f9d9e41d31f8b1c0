//! What sound files, drafts and settings turn into.

use std::time::Duration;

use gale_topology::{
    CheckOptions, Draft, DraftComponent, Edge, Grouping, Guarantee, Kind, NodeSettings, Reshape, Role, check, flatten,
    parse_config, parse_setting,
};
use serde_json::json;

use crate::catalogue::{Types, emitting};
use crate::{WORDCOUNT, accepted, edited, outcome, with_setting};

#[test]
fn word_count() {
    let checked = accepted(WORDCOUNT);
    let topology = &checked.topology;
    let tasks: Vec<_> = topology.task_ranges().map(|(component, tasks)| (component.id.as_str(), tasks)).collect();
    assert_eq!(tasks, [("count", 1..3), ("lines", 3..4), ("out", 4..5), ("split", 5..9)]);
    let streams: Vec<&str> = topology.components[1].streams.iter().map(|stream| stream.name.as_str()).collect();
    assert_eq!(streams, ["default", "errors"]);
    assert_eq!(topology.edges[1].grouping, Grouping::Fields(vec!["word".to_owned()]));
    assert_eq!((topology.guarantee, topology.settings().workers), (Guarantee::AtLeastOnce, 3));
    assert_eq!(checked.notes, [""; 0]);
}

#[test]
fn the_way_a_file_is_saved_changes_nothing() {
    let json: serde_json::Value = serde_saphyr::from_str(WORDCOUNT).unwrap();
    let variants = [
        format!("\u{feff}{}", WORDCOUNT.replace('\n', "\r\n")),
        WORDCOUNT.replace('\n', "\r"),
        format!("# comment\n---\n{}\n...", WORDCOUNT.replace('\n', " \t\n\n")),
        edited(WORDCOUNT, &[("workers: 3", "workers: \"3\""), ("parallelism: 4", "parallelism: '4'")]),
        edited(WORDCOUNT, &[("id: out, type: print", "<<: { id: out }, type: print, options: , parallelism: null")]),
        json.to_string(),
        format!("\u{feff}{json:#}").replace("  ", "\t"),
    ];
    for text in variants {
        assert_eq!(accepted(&flatten(&text, &CheckOptions::default()).unwrap()), accepted(WORDCOUNT), "{text}");
    }
}

#[test]
fn words_that_yaml_once_took_for_other_types_stay_text() {
    let config = accepted(&with_setting("country: no\n  zip: 01234\n  topology.debug: on")).topology.config;
    assert_eq!(json!(config), json!({ "country": "no", "zip": "01234", "topology.debug": true }));
}

#[test]
fn escapes_of_json_are_read() {
    let config = accepted(&with_setting(r#""text": "\ud83d\ude00\/\u0085""#)).topology.config;
    assert_eq!(config["text"], "\u{1f600}/\u{85}");
}

#[test]
fn settings_are_layered() {
    let options = CheckOptions {
        defaults: parse_config("topology.workers: 9\ntopology.max.spout.pending: '7'\ntopology.debug: true").unwrap(),
        overrides: ["topology.message.timeout.secs=0.5", "topology.debug=null", "url=a=b"]
            .map(|text| parse_setting(text).unwrap())
            .into(),
        ..CheckOptions::default()
    };
    let text = with_setting("topology.workers: 2\n  topology.message.timeout.secs: ${unset}");
    let topology = outcome(&text, &options).unwrap().topology;
    let settings = topology.settings();
    assert_eq!((settings.workers, settings.max_spout_pending, settings.debug), (2, Some(7), false));
    assert_eq!(settings.message_timeout, Some(Duration::from_millis(500)));
    assert_eq!(topology.config["url"], "a=b");
    assert_eq!(parse_setting("x").unwrap_err().to_string(), "`x` is not a setting; write it as key=value");
}

#[test]
fn either_setting_turns_tracking_off() {
    for setting in ["topology.acker.executors: 0", "topology.guarantee: at-most-once"] {
        assert_eq!(accepted(&with_setting(setting)).topology.guarantee, Guarantee::AtMostOnce);
    }
}

#[test]
fn tasks_and_loads_follow_storms_rules() {
    let split = |setting: &str, keys: &str| {
        let text = edited(&with_setting(setting), &[("parallelism: 4", &format!("parallelism: 4, {keys}"))]);
        let split = accepted(&text).topology.components.remove(3);
        (split.executors, split.tasks, split.cpu, split.memory)
    };
    assert_eq!(split("topology.tasks: 6", "cpuLoad: 12.5"), (4, 6, 12.5, 0.0));
    assert_eq!(split("topology.tasks: 6", "numTasks: 2, memoryLoad: 64"), (2, 2, 0.0, 64.0));
    assert_eq!(split("topology.tasks: 6", "config: { topology.tasks: 5 }"), (4, 5, 0.0, 0.0));
    assert_eq!(split("topology.max.task.parallelism: 3", "numTasks: 8"), (3, 3, 0.0, 0.0));
    let loads = "topology.component.cpu.pcore.percent: 10\n  topology.component.resources.onheap.memory.mb: 128";
    assert_eq!(split(loads, "offHeapMemoryLoad: 2"), (4, 4, 10.0, 130.0));
}

#[test]
fn notes_say_what_has_no_effect() {
    let settings = "topology.worker.childopts: -Xmx1g\n  topology.stats.sample.rate: 1\n  topology.tags: [mine]\n  \
                    topology.workers: 9\n  topology.max.retries: 3";
    let text = edited(&with_setting(settings), &[("type: print", "type: print, config: { topology.workers: 2 }")]);
    let expected = [
        "these settings have no effect, as there is no JVM or ZooKeeper: `topology.worker.childopts`",
        "these settings have no effect, as Gale does not read them: `topology.stats.sample.rate`",
        "bolt `out`: these settings have no effect on one component: `topology.workers`",
        "`topology.workers` is 9, but there are executors for only 8",
        "spout `lines`: no bolt reads its `errors` stream, so a failing record is retried past `topology.max.retries`",
    ];
    assert_eq!(accepted(&text).notes, expected);
    let reader = format!("{WORDCOUNT}  - {{ from: lines, to: out, grouping: {{ type: ALL, streamId: errors }} }}");
    assert_eq!(
        accepted(&reader).notes,
        ["spout `lines`: its `errors` stream stays empty until `topology.max.retries` is set"]
    );
}

#[test]
fn node_settings() {
    let config = parse_config("supervisor.slots.ports: [6700, '6701']\nsupervisor.cpu.capacity: 400.0").unwrap();
    let expected = NodeSettings { ports: Some(vec![6700, 6701]), cpu: Some(400.0), ..Default::default() };
    assert_eq!(NodeSettings::from_config(&config), Ok(expected));
    let refused = NodeSettings::from_config(&[parse_setting("supervisor.slots.ports=[1,1]").unwrap()].into());
    let expected = "`supervisor.slots.ports` must be a list of different port numbers, not `[1,1]`";
    assert_eq!(refused.unwrap_err().to_string(), expected);
    assert_eq!(parse_config("# nothing\n"), Ok(Default::default()));
}

/// The spout `s` and a bolt for every other name in `links`.
fn draft(links: &[(&str, &str)]) -> Draft {
    let mut draft = Draft::new("coded");
    draft.components.push(DraftComponent::new("s", Role::Spout, Kind::Code(emitting(&["n"]))));
    for (from, to) in links {
        if draft.components.iter().all(|component| component.id != *to) {
            draft.components.push(DraftComponent::new(*to, Role::Bolt, Kind::Code(emitting(&["n"]))));
        }
        let [from, stream, to] = [*from, "default", *to].map(str::to_owned);
        draft.edges.push(Edge { from, stream, to, grouping: Grouping::Custom }.into());
    }
    draft
}

#[test]
fn cycles_are_found_and_noted() {
    let links = [("s", "a"), ("a", "b"), ("b", "c"), ("c", "a"), ("b", "d"), ("d", "d"), ("s", "d")];
    let checked = check(draft(&links), &CheckOptions::default(), &Types).unwrap();
    assert_eq!(json!(checked.topology.back_edges()), json!([["c", "a"], ["d", "d"]]));
    assert_eq!(json!(checked.topology.loops()), json!([["a", "b", "c"], ["d"]]));
    assert_eq!(checked.notes[0], "tuples can go round a loop through `a`, `b`, `c`");
}

#[test]
fn the_longest_chain_is_walked() {
    let ids: Vec<String> = (1..gale_topology::limits::COMPONENTS).map(|n| format!("b{n}")).collect();
    let senders = ["s"].into_iter().chain(ids.iter().map(String::as_str));
    let links: Vec<_> = senders.zip(ids.iter().map(String::as_str)).collect();
    assert!(check(draft(&links), &CheckOptions::default(), &Types).unwrap().topology.back_edges().is_empty());
}

#[test]
fn mistakes_in_code_have_no_line() {
    let mut draft = draft(&[("s", "a")]);
    draft.components[0].parallelism = 0;
    draft.components[1].cpu = Some(f64::NAN);
    let expected = "`parallelism` of spout `s` must be a whole number from 1 to 1024, not `0`\n\
                    `cpuLoad` of bolt `a` must be a number from 0 to 1000000000, not `NaN`";
    assert_eq!(check(draft, &CheckOptions::default(), &Types).unwrap_err().to_string(), expected);
}

#[test]
fn a_rebalance_takes_the_names_that_a_map_of_resources_takes() {
    let checked = accepted(WORDCOUNT);
    let id = checked.topology.components[0].id.clone();
    for (cpu, memory) in [("cpu", "memory"), ("cpu.pcore.percent", "memory.mb")] {
        let mut reshape = Reshape::default();
        reshape.resources.entry(id.clone()).or_default().extend([(cpu.to_owned(), 50.0), (memory.to_owned(), 64.0)]);
        let topology = checked.reshaped(&reshape).unwrap().topology;
        let loads = topology.loads_of(&topology.components[0]);
        assert_eq!((loads["cpu"], loads["memory"]), (50.0, 64.0));
    }
}

#[test]
fn a_topology_file_is_not_taken_for_settings() {
    let reshape = Reshape { settings: parse_config(WORDCOUNT).unwrap(), ..Reshape::default() };
    let refusal = accepted(WORDCOUNT).reshaped(&reshape).err().unwrap().to_string();
    assert_eq!(refusal, "this is a topology file, not settings; run it with `gale update NAME FILE`");
}
