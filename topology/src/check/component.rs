//! Validates one component, and works out its tasks, resources and streams.

use std::collections::BTreeMap;
use std::mem::take;

use serde_json::Value;

use super::{Describer, names};
use crate::problems::Findings;
use crate::{
    Component, Config, Description, DraftComponent, ERRORS_STREAM, FieldUse, InputUse, Kind, Options, Role, Stream,
    config, config_notes, errors_stream, keys, scheduling,
};

/// A component with what the checks of its subscriptions need.
pub(super) struct Part<'a> {
    pub given: &'a DraftComponent,
    pub component: Component,
    /// False if its type or options were refused, so that its streams are not known.
    pub described: bool,
    /// Its streams, paths and traits have moved to `component`.
    pub description: Description,
}

impl Part<'_> {
    fn uses(&self, from: &str) -> impl Iterator<Item = &InputUse> {
        self.description.inputs.iter().filter(move |input| input.component == from)
    }

    /// The fields that it needs in the tuples from a component.
    pub fn reads(&self, from: &str) -> impl Iterator<Item = &FieldUse> {
        self.description.reads.iter().chain(self.uses(from).flat_map(|input| &input.reads)).chain(self.time(from))
    }

    /// Its key's fields in the tuples from a component.
    pub fn key(&self, from: &str) -> Option<&Vec<String>> {
        self.uses(from).find_map(|input| input.key.as_ref()).or(self.description.key.as_ref())
    }

    /// Its event-time field in the tuples from a component.
    pub fn time(&self, from: &str) -> Option<&FieldUse> {
        self.uses(from).find_map(|input| input.time.as_ref()).or(self.description.time.as_ref())
    }

    pub fn stream(&self, name: &str) -> Option<&Stream> {
        self.component.streams.iter().find(|stream| stream.name == name)
    }
}

pub(super) type Parts<'a> = BTreeMap<&'a str, Part<'a>>;

pub(super) fn resolve<'a>(
    given: &'a DraftComponent,
    topology_config: &Config,
    describer: &Describer<'_>,
    findings: &mut Findings,
) -> Part<'a> {
    names::check_id(given, findings);
    check_numbers(given, findings);
    let config = own_config(given, findings);
    let number = |key: &str| config.get(key).or(topology_config.get(key)).and_then(Value::as_f64);

    let wanted = given.tasks.or(number(keys::TASKS).map(|n| n as u32)).unwrap_or(given.parallelism);
    let tasks = number(keys::MAX_TASKS).map_or(wanted, |most| wanted.min(most as u32));
    let executors = given.parallelism.min(tasks);
    if executors < given.parallelism {
        let (title, parallelism) = (given.title(), given.parallelism);
        findings.notes.push(format!("{title}: parallelism {parallelism} is cut to {tasks}, its number of tasks"));
    }
    let (cpu, memory) = scheduling::cpu_and_memory(&config, topology_config, tasks.div_ceil(executors.max(1)));
    let (cpu, memory) = (given.cpu.unwrap_or(cpu), given.memory.unwrap_or(memory));

    let description = describer.describe(given, findings);
    let described = description.is_some();
    let mut description = description.unwrap_or_default();
    let (mut streams, paths, mut traits) =
        (take(&mut description.streams), take(&mut description.paths), take(&mut description.traits));
    traits.event_time |= description.time.is_some() || description.inputs.iter().any(|input| input.time.is_some());
    if given.role == Role::Spout {
        add_errors_stream(given, &mut streams, number(keys::MAX_RETRIES).is_some(), findings);
    }
    names::check_streams(given, &streams, findings);

    let (type_name, options) = match &given.kind {
        Kind::BuiltIn { type_name, options } => (Some(type_name.clone()), options.clone()),
        Kind::Code(_) => (None, Options::new()),
    };
    let (id, role, (time_fields, times_read)) = (given.id.clone(), given.role, Default::default());
    let component = Component {
        id,
        role,
        type_name,
        options,
        executors,
        tasks,
        cpu,
        memory,
        config,
        streams,
        paths,
        traits,
        time_fields,
        times_read,
    };
    Part { given, component, described, description }
}

fn check_numbers(given: &DraftComponent, findings: &mut Findings) {
    let numbers = [
        ("parallelism", Some(given.parallelism.into()), keys::TASK_COUNT),
        ("numTasks", given.tasks.map(f64::from), keys::TASK_COUNT),
        ("cpuLoad", given.cpu, keys::LOAD),
        ("memoryLoad", given.memory, keys::LOAD),
    ];
    for (key, number, shape) in numbers {
        // As text, since JSON has no number for NaN.
        if let Some(value) = number.map(|n| Value::from(n.to_string()))
            && shape.normalise(&value).is_none()
        {
            findings.refuse(given.source.at(key), shape.complaint(&format!("`{key}` of {}", given.title()), &value));
        }
    }
}

fn own_config(given: &DraftComponent, findings: &mut Findings) -> Config {
    let (title, source) = (given.title(), given.source.at("config"));
    let mut config = given.config.clone();
    config::normalise(&mut config, source, findings);
    if config.remove(keys::GUARANTEE).is_some() {
        let cause = format!("`{}` holds for a whole topology; move it to the topology's `config`", keys::GUARANTEE);
        findings.refuse(source.at(keys::GUARANTEE), cause);
    }
    config::keep_overridable(&mut config, &title, findings);
    findings.notes.extend(config_notes(&config).into_iter().map(|note| format!("{title}: {note}")));
    config
}

fn add_errors_stream(spout: &DraftComponent, streams: &mut Vec<Stream>, limits_retries: bool, findings: &mut Findings) {
    if streams.iter().all(|stream| stream.name != ERRORS_STREAM) {
        streams.push(errors_stream());
    } else if limits_retries {
        let (title, key) = (spout.title(), keys::MAX_RETRIES);
        let cause = format!("{title} has its own stream `{ERRORS_STREAM}`, a name that `{key}` needs; rename it");
        findings.refuse(spout.source.at("config").at(key), cause);
    }
}
