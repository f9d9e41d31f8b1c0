//! Turns a parsed topology file into a [`Draft`].

use super::flux;
use crate::problems::{Findings, quoted};
use crate::{
    Catalogue, DEFAULT_STREAM, Draft, DraftComponent, DraftEdge, Edge, Grouping, Kind, Problems, Role, Source, keys,
    scheduling,
};

pub(super) const FILE_KEYS: &[&str] =
    &["name", "spouts", "bolts", "streams", "config", "includes", "components", "topologySource", "workerHooks"];

pub(super) const COMPONENT_KEYS: &[&str] = &[
    "id",
    "type",
    "options",
    "parallelism",
    "numTasks",
    "cpuLoad",
    "memoryLoad",
    "minParallelism",
    "maxParallelism",
    "diskLoad",
    "networkLoad",
    "config",
    "className",
    "constructorArgs",
    "configMethods",
    "onHeapMemoryLoad",
    "offHeapMemoryLoad",
    "properties",
    "factory",
    "factoryArgs",
];

pub(super) const GROUPINGS: [&str; 8] =
    ["SHUFFLE", "FIELDS", "PARTIAL_KEY", "ALL", "GLOBAL", "NONE", "DIRECT", "LOCAL_OR_SHUFFLE"];

pub(super) fn draft(root: Source, catalogue: &dyn Catalogue) -> Result<Draft, Problems> {
    let mut findings = Findings::default();
    let mut draft = Draft::default();
    if findings.record(&root, "a topology file", FILE_KEYS) {
        flux::refuse_java_sections(&root, &mut findings);
        draft.name = findings.required_text(&root, "a topology file", "name").unwrap_or_default();
        draft.config = findings.map_at(&root, "config");
        for (key, role) in [("spouts", Role::Spout), ("bolts", Role::Bolt)] {
            let entries = findings.list_at(&root, key).iter();
            draft.components.extend(entries.filter_map(|entry| component(entry, role, &mut findings)));
        }
        let entries = findings.list_at(&root, "streams").iter();
        draft.edges = entries.filter_map(|entry| edge(entry, &mut findings)).collect();
    }
    findings.stop_if_refused()?;
    flux::adapt(&mut draft, catalogue, &mut findings);
    findings.stop_if_refused()?;
    Ok(Draft { notes: findings.notes, source: root, ..draft })
}

fn component(source: &Source, role: Role, findings: &mut Findings) -> Option<DraftComponent> {
    let what = format!("a {role}");
    findings.record(source, &what, COMPONENT_KEYS).then_some(())?;
    let id = findings.required_text(source, &what, "id");
    let mut config = findings.map_at(source, "config");
    let [parallelism, tasks] = ["parallelism", "numTasks"]
        .map(|key| findings.shaped_at(source, key, keys::TASK_COUNT)?.as_u64()?.try_into().ok());
    let parallelism = parallelism.unwrap_or(1);
    let [cpu, memory] = ["cpuLoad", "memoryLoad"].map(|key| findings.shaped_at(source, key, keys::LOAD)?.as_f64());
    for (key, setting) in [("onHeapMemoryLoad", keys::ON_HEAP), ("offHeapMemoryLoad", keys::OFF_HEAP)] {
        if let Some(load) = findings.shaped_at(source, key, keys::LOAD) {
            config.insert(setting.to_owned(), load);
            if memory.is_some() {
                findings.refuse(source.at(key), format!("`memoryLoad` is the whole, so leave out `{key}`"));
            }
        }
    }
    for (key, setting) in [("minParallelism", crate::changing::LEAST), ("maxParallelism", crate::changing::MOST)] {
        config.extend(findings.shaped_at(source, key, keys::TASK_COUNT).map(|count| (setting.to_owned(), count)));
    }
    for (key, setting) in [("diskLoad", scheduling::keys::DISK), ("networkLoad", scheduling::keys::NETWORK)] {
        config.extend(findings.shaped_at(source, key, keys::LOAD).map(|load| (setting.to_owned(), load)));
    }
    let kind = if source.get("className").is_some() {
        refuse_any(source, &["type", "options"], "does not go with `className`; use one or the other", findings);
        flux::kind(source, role, tasks.unwrap_or(parallelism), &mut config, findings)
    } else {
        let flux_keys = ["constructorArgs", "configMethods", "properties", "factory", "factoryArgs"];
        refuse_any(source, &flux_keys, "goes only with `className`; a `type` takes `options`", findings);
        let options = findings.map_at(source, "options").into_iter().collect();
        findings.required_text(source, &what, "type").map(|type_name| Kind::BuiltIn { type_name, options })
    };
    Some(DraftComponent { id: id?, role, kind: kind?, parallelism, tasks, cpu, memory, config, source: source.clone() })
}

/// Refuses each of `keys` that holds anything.
pub(super) fn refuse_any(source: &Source, keys: &[&str], reason: &str, findings: &mut Findings) {
    for key in keys {
        if let Some(entry) = source.get(key).filter(|entry| !entry.is_empty()) {
            findings.refuse(entry, format!("`{key}` {reason}"));
        }
    }
}

fn edge(source: &Source, findings: &mut Findings) -> Option<DraftEdge> {
    findings.record(source, "a stream", &["from", "to", "grouping", "name"]).then_some(())?;
    let [from, to] = ["from", "to"].map(|key| findings.required_text(source, "a stream", key));
    let entry = findings.required(source, "a stream", "grouping")?;
    findings.record(entry, "`grouping`", &["type", "args", "streamId", "customClass"]).then_some(())?;
    let stream = entry.get("streamId").map_or(Some(DEFAULT_STREAM.to_owned()), |id| findings.text(id, "`streamId`"));
    let grouping = grouping(entry, findings)?;
    Some(DraftEdge { edge: Edge { from: from?, stream: stream?, to: to?, grouping }, source: source.clone() })
}

fn grouping(source: &Source, findings: &mut Findings) -> Option<Grouping> {
    let args = source.get("args").map(|args| findings.texts(args, "`args`")).unwrap_or_default();
    let name = findings.required_text(source, "`grouping`", "type")?;
    let grouping = match name.as_str() {
        "FIELDS" => return Some(Grouping::Fields(args)),
        "PARTIAL_KEY" => return Some(Grouping::PartialKey(args)),
        "SHUFFLE" => Grouping::Shuffle,
        "ALL" => Grouping::All,
        "GLOBAL" => Grouping::Global,
        "NONE" => Grouping::None,
        "DIRECT" => Grouping::Direct,
        "LOCAL_OR_SHUFFLE" => Grouping::LocalOrShuffle,
        "CUSTOM" => {
            let class = source.at("customClass").get("className").and_then(|class| findings.text(class, "`className`"));
            let class =
                class.map_or_else(|| "a Java class".to_owned(), |name| format!("the Java class {}", quoted(&name)));
            let advice = "use another type, such as PARTIAL_KEY or DIRECT, or a custom grouping in a Rust topology";
            findings.refuse(source.at("type"), format!("a CUSTOM grouping needs {class}; {advice}"));
            return None;
        }
        _ => {
            findings.unknown(source.at("type"), "unknown grouping", &name, GROUPINGS);
            return None;
        }
    };
    if !args.is_empty() {
        let cause = format!("`args` has no effect on a {name} grouping; FIELDS groups by them");
        findings.notes.push(source.at("args").problem(cause).to_string());
    }
    Some(grouping)
}
