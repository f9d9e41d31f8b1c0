//! Gives a checked topology other sizes or settings, without the file or the code that it came from.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::check::check_whole;
use crate::problems::{Findings, quoted};
use crate::{Checked, Component, Config, Draft, Problems, Role, Source, config, config_notes, keys, unknown};

/// JStorm's keys for the sizes of spouts and of bolts, each a map from ids to numbers.
const PARALLELISM: [(&str, Role); 2] =
    [("topology.spout.parallelism", Role::Spout), ("topology.bolt.parallelism", Role::Bolt)];

/// The keys from which validation works out the guarantee, the tasks and what they reserve.
const FORMATIVE: &[&str] =
    &[keys::GUARANTEE, keys::TASKS, keys::MAX_TASKS, keys::CPU, keys::ON_HEAP, keys::OFF_HEAP, "*.slots.per.task"];

/// What to change. The maps are by component.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reshape {
    /// Threads. A component gets more tasks if it has too few for them.
    pub executors: BTreeMap<String, u32>,
    /// Instances. A component that had a thread for each keeps that, unless `executors` names it.
    pub tasks: BTreeMap<String, u32>,
    /// What each executor reserves, by Storm's names.
    pub resources: BTreeMap<String, BTreeMap<String, f64>>,
    /// Keys to set in the topology's config. A null removes one.
    pub settings: Config,
}

impl Reshape {
    /// Gives a component this many executors. Its tasks follow, unless it was given more of them than executors.
    pub fn resize(&mut self, component: &Component, executors: u32) {
        self.executors.insert(component.id.clone(), executors);
        if component.tasks == component.executors {
            self.tasks.insert(component.id.clone(), executors);
        }
    }
}

impl Checked {
    /// The same topology, changed and checked again.
    pub fn reshaped(&self, reshape: &Reshape) -> Result<Self, Problems> {
        let (mut topology, mut findings) = (self.topology.clone(), Findings::default());
        let Reshape { mut executors, mut tasks, resources, mut settings } = reshape.clone();
        if settings.contains_key("name") && settings.get("spouts").is_some_and(Value::is_array) {
            return Err(Problems::new("this is a topology file, not settings; run it with `gale update NAME FILE`"));
        }
        for (key, role) in PARALLELISM {
            for (id, count) in self.sizes_in(key, role, settings.remove(key))? {
                executors.entry(id.clone()).or_insert(count);
                tasks.entry(id).or_insert(count);
            }
        }
        config::normalise(&mut settings, &Source::default(), &mut findings);
        for (key, value) in settings {
            let before =
                if value.is_null() { topology.config.remove(&key) } else { topology.config.insert(key.clone(), value) };
            if is_formative(&key, before.as_ref(), topology.config.get(&key)) {
                let cause = format!(
                    "{} decides how the topology is built; change it with `gale update NAME FILE -c {key}=VALUE`",
                    quoted(&key)
                );
                findings.refuse(&Source::default(), cause);
            }
        }
        let ids = || self.topology.components.iter().map(|component| component.id.as_str());
        for id in executors.keys().chain(tasks.keys()).chain(resources.keys()) {
            if self.topology.component(id).is_none() {
                findings.unknown(&Source::default(), "there is no component", id, ids());
            }
        }
        for component in &mut topology.components {
            let (id, most) = (component.id.clone(), self.topology.most_tasks(component));
            let resized = resize(component, executors.get(&id).copied(), tasks.get(&id).copied(), most);
            let reserved = resources.get(&id).map_or(Ok(()), |amounts| reserve(component, amounts));
            for cause in [resized, reserved].into_iter().filter_map(Result::err) {
                findings.refuse(&Source::default(), format!("{} {}: {cause}", component.role, quoted(&id)));
            }
        }
        findings.stop_if_refused()?;

        // The remarks that depend on sizes and settings are made anew.
        let mut outdated = Findings::default();
        check_whole(&self.topology, &Draft::default(), &mut outdated)?;
        outdated.notes.extend(config_notes(&self.topology.config));
        findings.notes.extend(self.notes.iter().filter(|note| !outdated.notes.contains(note)).cloned());
        findings.notes.extend(config_notes(&topology.config));
        check_whole(&topology, &Draft::default(), &mut findings)?;
        Ok(Self { topology, notes: findings.notes })
    }

    fn sizes_in(&self, key: &str, role: Role, value: Option<Value>) -> Result<BTreeMap<String, u32>, Problems> {
        let sizes: BTreeMap<String, u32> = match value.filter(|value| !value.is_null()) {
            Some(value) => serde_json::from_value(value).map_err(|_| {
                Problems::new(format!("`{key}` must be a map from ids to numbers, such as {{ count: 4 }}"))
            })?,
            None => BTreeMap::new(),
        };
        let ids = || self.topology.components.iter().filter(|it| it.role == role).map(|it| it.id.as_str());
        match sizes.keys().find(|id| ids().all(|known| known != *id)) {
            Some(id) => Err(Problems::new(unknown(&format!("`{key}`: there is no {role}"), id, ids()))),
            None => Ok(sizes),
        }
    }
}

fn is_formative(key: &str, before: Option<&Value>, after: Option<&Value>) -> bool {
    match key {
        keys::ACKERS => before.is_some_and(|count| *count == 0) != after.is_some_and(|count| *count == 0),
        keys::MAX_RETRIES => before.is_some() != after.is_some(),
        _ => before != after && keys::is_among(key, FORMATIVE),
    }
}

fn resize(component: &mut Component, executors: Option<u32>, tasks: Option<u32>, most: u32) -> Result<(), String> {
    let (executors, tasks) = match (executors, tasks) {
        (None, None) => return Ok(()),
        (Some(executors), None) => (executors, executors.max(component.tasks)),
        (None, Some(tasks)) if component.executors == component.tasks => (tasks, tasks),
        (None, Some(tasks)) => (tasks.min(component.executors), tasks),
        (Some(executors), Some(tasks)) => (executors, tasks),
    };
    if executors == 0 || tasks == 0 {
        return Err("it needs at least one executor and one task".into());
    }
    if executors > tasks {
        return Err(format!("{executors} executors need at least as many tasks, not {tasks}"));
    }
    if tasks > most {
        return Err(match component.traits.indivisible {
            true => INDIVISIBLE.into(),
            false => format!("{tasks} tasks are more than its limit of {most}; see `{}`", keys::MAX_TASKS),
        });
    }
    (component.executors, component.tasks) = (executors, tasks);
    Ok(())
}

/// Why a component that is [indivisible](crate::Traits::indivisible) cannot grow.
pub(crate) const INDIVISIBLE: &str =
    "it can have only one task, as its input is not grouped by its key; change that with `gale update NAME FILE`";

/// Takes the keys of a component's config, and the shorter names that Storm's scheduler has for them.
fn reserve(component: &mut Component, amounts: &BTreeMap<String, f64>) -> Result<(), String> {
    let mut memory = None;
    for (name, &amount) in amounts {
        if keys::LOAD.normalise(&amount.into()).is_none() {
            return Err(keys::LOAD.complaint(&quoted(name), &amount.into()));
        }
        let short = name.strip_prefix("topology.component.").unwrap_or(name);
        match short.strip_prefix("resources.").unwrap_or(short) {
            "cpu" | "cpu.pcore.percent" => component.cpu = amount,
            "memory" | "memory.mb" | "onheap.memory.mb" | "offheap.memory.mb" => *memory.get_or_insert(0.0) += amount,
            "disk.mb" | "network.mbps" => {
                drop(component.config.insert(format!("topology.component.{short}"), amount.into()))
            }
            _ => {
                let named = component.config.entry("topology.component.resources.map".to_owned()).or_default();
                named[name] = amount.into();
            }
        }
    }
    component.memory = memory.unwrap_or(component.memory);
    Ok(())
}
