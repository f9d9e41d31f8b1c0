//! Maps Flux's Java classes to built-in types, and refuses the Java that has no equivalent.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::read::refuse_any;
use crate::check::Describer;
use crate::problems::{Findings, listed, quoted};
use crate::{
    Catalogue, Config, DEFAULT_STREAM, Draft, DraftComponent, Edge, Kind, Options, Role, Source, keys, limits,
};

#[derive(Clone, Copy, PartialEq)]
enum Class {
    Shell,
    WordSpout,
    WordCounter,
    Log,
}

const CLASSES: [(&str, Role, Class); 5] = [
    ("flux.wrappers.spouts.FluxShellSpout", Role::Spout, Class::Shell),
    ("flux.wrappers.bolts.FluxShellBolt", Role::Bolt, Class::Shell),
    ("flux.wrappers.bolts.LogInfoBolt", Role::Bolt, Class::Log),
    ("testing.TestWordSpout", Role::Spout, Class::WordSpout),
    ("testing.TestWordCounter", Role::Bolt, Class::WordCounter),
];

const PACKAGE: &str = "org.apache.storm.";

/// The package that JStorm and Storm before 1.0 use.
const OLD_PACKAGE: &str = "backtype.storm.";

fn class_named(name: &str) -> Option<(Role, Class)> {
    let short = name.strip_prefix(PACKAGE).or(name.strip_prefix(OLD_PACKAGE))?;
    CLASSES.iter().find(|(known, ..)| *known == short).map(|(_, role, class)| (*role, *class))
}

fn class_of(component: &DraftComponent) -> Option<Class> {
    Some(class_named(component.source.get("className")?.to_value().as_str()?)?.1)
}

pub(super) fn refuse_java_sections(root: &Source, findings: &mut Findings) {
    let sections = [
        ("components", "give settings to spouts and bolts in `options` or `config`"),
        ("topologySource", "list the spouts, bolts and streams in this file, or build the topology in Rust"),
        ("workerHooks", "do that work when a spout or bolt starts and stops"),
    ];
    for (key, advice) in sections {
        let Some(section) = root.get(key) else { continue };
        let classes = section.items().iter().chain([section]).filter_map(|object| object.get("className"));
        let classes = listed(classes.map(|class| keys::text_of(&class.to_value())));
        let named = if classes.is_empty() { classes } else { format!(" ({classes})") };
        refuse_any(root, &[key], &format!("makes Java objects{named}, and there is no JVM; {advice}"), findings);
    }
}

/// The built-in type that stands for a component with a `className`. Its config methods add to `config`.
pub(super) fn kind(
    source: &Source,
    role: Role,
    tasks: u32,
    config: &mut Config,
    findings: &mut Findings,
) -> Option<Kind> {
    let class = find_class(source.at("className"), role, findings)?;
    let reason = "needs a JVM; use `constructorArgs` and `configMethods`";
    refuse_any(source, &["properties", "factory", "factoryArgs"], reason, findings);
    let unused: &[&str] = match class {
        Class::Shell => &[],
        Class::WordSpout => &["configMethods"],
        Class::WordCounter | Class::Log => &["constructorArgs", "configMethods"],
    };
    refuse_any(source, unused, "must be empty for this class", findings);
    let (type_name, options) = match class {
        Class::Shell => ("shell", shell_options(source, config, findings)?),
        Class::WordSpout => ("generator", word_spout_options(source, tasks, config, findings)),
        Class::WordCounter => ("count", options([("by", json!(["word"])), ("emit", json!("each"))])),
        Class::Log => ("print", Options::new()),
    };
    Some(Kind::BuiltIn { type_name: type_name.to_owned(), options })
}

fn options<const N: usize>(entries: [(&str, Value); N]) -> Options {
    entries.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}

fn find_class(source: &Source, role: Role, findings: &mut Findings) -> Option<Class> {
    let name = findings.text(source, "`className`")?;
    let class = quoted(&name);
    let mut known = CLASSES.iter().map(|(short, ..)| format!("{PACKAGE}{short}"));
    let cause = match class_named(&name) {
        Some((its_role, class)) if its_role == role => return Some(class),
        Some((other, _)) => format!("{class} is a {other}; move it under `{other}s`"),
        None => match known.find(|known| strsim::osa_distance(known, &name) <= 2) {
            Some(near) => format!("unknown class {class}; did you mean `{near}`?"),
            None => format!(
                "the Java class {class} cannot run, as there is no JVM; use a built-in `type`, \
                 `type: shell` for a program in any language, or a {role} in a Rust topology"
            ),
        },
    };
    findings.refuse(source, cause);
    None
}

/// Each task of Storm's class emits ten of these five names a second. Its one argument says if it may have several.
fn word_spout_options(source: &Source, mut tasks: u32, config: &mut Config, findings: &mut Findings) -> Options {
    let arguments: Vec<Value> = findings.list_at(source, "constructorArgs").iter().map(Source::to_value).collect();
    match arguments.as_slice() {
        [] | [Value::Bool(true)] => {}
        [Value::Bool(false)] => {
            tasks = 1;
            config.insert(keys::MAX_TASKS.to_owned(), tasks.into());
        }
        _ => {
            findings.refuse(source.at("constructorArgs"), "`constructorArgs` of this class is [true], [false] or empty")
        }
    }
    let words = json!(["nathan", "mike", "jackson", "golda", "bertels"]);
    options([("words", words), ("length", json!(1)), ("as", json!("word")), ("rate", json!(10 * tasks))])
}

fn shell_options(source: &Source, config: &mut Config, findings: &mut Findings) -> Option<Options> {
    let mut streams = Options::new();
    let command = match source.get("constructorArgs").map_or(&[][..], Source::items) {
        [command, fields @ ..] if fields.len() <= 1 => {
            streams.extend(fields.iter().map(|fields| (DEFAULT_STREAM.to_owned(), field_names(fields, findings))));
            findings.texts(command, "the command")
        }
        _ => {
            let cause =
                "`constructorArgs` must hold the command and then any fields, such as [[python3, split.py], [word]]";
            findings.refuse(source.at("constructorArgs"), cause);
            return None;
        }
    };
    for method in findings.list_at(source, "configMethods") {
        call_method(method, &mut streams, config, findings);
    }
    let mut options = options([("command", command.into())]);
    options.extend(streams.remove(DEFAULT_STREAM).map(|fields| ("fields".to_owned(), fields)));
    if !streams.is_empty() {
        options.insert("streams".to_owned(), streams.into());
    }
    Some(options)
}

fn field_names(source: &Source, findings: &mut Findings) -> Value {
    findings.texts(source, "the fields").into()
}

fn call_method(method: &Source, streams: &mut Options, config: &mut Config, findings: &mut Findings) -> Option<()> {
    const METHODS: [(&str, &str); 4] = [
        ("setDefaultStream", "[[field, ...]]"),
        ("setNamedStream", "[name, [field, ...]]"),
        ("addComponentConfig", "[key, value]"),
        ("setComponentConfig", "[{ key: value, ... }]"),
    ];
    findings.record(method, "a config method", &["name", "args"]).then_some(())?;
    let name = findings.required_text(method, "a config method", "name")?;
    match (name.as_str(), findings.list_at(method, "args")) {
        ("setDefaultStream", [fields]) => {
            drop(streams.insert(DEFAULT_STREAM.to_owned(), field_names(fields, findings)))
        }
        ("setNamedStream", [stream, fields]) => {
            streams.insert(findings.text(stream, "a stream's name")?, field_names(fields, findings));
        }
        ("addComponentConfig", [key, value]) => drop(config.insert(findings.text(key, "a key")?, value.to_value())),
        ("setComponentConfig", [map]) if map.to_value().is_object() => config.extend(map.to_config()),
        _ => match METHODS.iter().find(|(known, _)| *known == name) {
            Some((_, args)) => findings.refuse(method.at("args"), format!("`{name}` takes `args: {args}`")),
            None => findings.unknown(method.at("name"), "unknown config method", &name, METHODS.map(|(name, _)| name)),
        },
    }
    Some(())
}

/// Applies the rules of Flux that depend on the whole graph, if any component has a `className`.
pub(super) fn adapt(draft: &mut Draft, catalogue: &dyn Catalogue, findings: &mut Findings) {
    // Validation refuses a larger one, so the work below is spared.
    let within_limits = draft.components.len() <= limits::COMPONENTS && draft.edges.len() <= limits::EDGES;
    if within_limits && draft.components.iter().any(|component| class_of(component).is_some()) {
        leave_out_idle_bolts(draft, findings);
        point_counters_at_first_fields(draft, &Describer::new(catalogue), findings);
    }
}

fn leave_out_idle_bolts(draft: &mut Draft, findings: &mut Findings) {
    let ends: BTreeSet<&String> = draft.edges.iter().flat_map(|given| [&given.edge.from, &given.edge.to]).collect();
    // A bolt that a misspelt stream was meant for has to stay, to be suggested.
    if draft.edges.iter().all(|given| draft.components.iter().any(|component| component.id == given.edge.to)) {
        let idle = |component: &mut DraftComponent| component.role == Role::Bolt && !ends.contains(&component.id);
        for bolt in draft.components.extract_if(.., idle) {
            findings.notes.push(format!("{} is left out, as no stream points to it", bolt.title()));
        }
    }
}

/// Storm's `TestWordCounter` counts the first field of its input, whatever its name, and emits it as `word`.
fn point_counters_at_first_fields(draft: &mut Draft, describer: &Describer<'_>, findings: &mut Findings) {
    for index in 0..draft.components.len() {
        let counter = &draft.components[index];
        if class_of(counter) != Some(Class::WordCounter) {
            continue;
        }
        let inputs = draft.edges.iter().filter(|given| given.edge.to == counter.id);
        let mut fields: BTreeSet<String> =
            inputs.filter_map(|given| first_field(draft, &given.edge, describer)).collect();
        if fields.len() > 1 {
            let (title, fields) = (counter.title(), listed(&fields));
            let cause = format!("{title} counts its inputs' first fields, which differ ({fields}); give them one name");
            findings.refuse(&counter.source, cause);
        } else if let Some(field) = fields.pop_first().filter(|field| field != "word")
            && let Kind::BuiltIn { options: given, .. } = &mut draft.components[index].kind
        {
            given.extend(options([("by", json!([field])), ("as", json!(["word"]))]));
        }
    }
}

/// Any mistake met on the way is left for validation to report.
fn first_field(draft: &Draft, edge: &Edge, describer: &Describer<'_>) -> Option<String> {
    let sender = draft.components.iter().find(|component| component.id == edge.from)?;
    let streams = describer.describe(sender, &mut Findings::default())?.streams;
    streams.into_iter().find(|stream| stream.name == edge.stream)?.fields.into_iter().next()
}
