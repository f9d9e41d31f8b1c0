//! How two versions of a topology differ.

use std::collections::BTreeSet;

use crate::problems::{listed, quoted};
use crate::{Component, Topology, keys, limits};

/// The keys of Gale's own that workers follow while they run. They follow all of the user's.
const LIVE: &[&str] = &[
    "topology.autoscale.*",
    "topology.enable.message.timeouts",
    "topology.max.spout.pending",
    "topology.message.timeout.secs",
    "topology.priority",
    "topology.scheduler.even.out",
    "topology.scheduler.evict",
    "topology.spout.rate",
    "topology.tick.tuple.freq.secs",
    "topology.update.*",
    keys::ACKERS,
    keys::DRPC_TIMEOUT,
];

impl Component {
    /// Whether checkpoints hold anything of its own: state, staged output or positions.
    pub fn keeps_state(&self) -> bool {
        self.traits.stateful || self.traits.rewinds
    }
}

impl Topology {
    /// The most tasks that one of its components may have.
    pub fn most_tasks(&self, component: &Component) -> u32 {
        let set = component.config.get(keys::MAX_TASKS).or(self.config.get(keys::MAX_TASKS));
        let most = set.and_then(|most| u32::try_from(most.as_u64()?).ok()).unwrap_or(u32::MAX);
        if component.traits.indivisible { 1 } else { most.min(limits::COMPONENT_TASKS) }
    }

    /// Whether it has a component that could take over the state of one in another version.
    pub fn has_heir_for(&self, other: &Component) -> bool {
        self.component(&other.id).is_some_and(|heir| {
            let types = heir.type_name.as_ref().zip(other.type_name.as_ref());
            heir.role == other.role && heir.keeps_state() && types.is_none_or(|(ours, theirs)| ours == theirs)
        })
    }

    /// The settings that differ in another version, and that workers read only when they start.
    pub fn fixed_settings_changed_in<'a>(&'a self, next: &'a Self) -> impl Iterator<Item = &'a str> {
        self.settings_changed_in(next).filter(|key| keys::shape_of(key).is_some() && !keys::is_among(key, LIVE))
    }

    /// Whether workers could go over to another version while they run, if its files are the same.
    pub fn can_be_amended_to(&self, next: &Self) -> bool {
        *self == Self { config: self.config.clone(), ..next.clone() }
            && self.fixed_settings_changed_in(next).count() == 0
    }

    /// What differs in another version, each in a few words. Settings' values are left out, as they may be secret.
    pub fn differences(&self, next: &Self) -> Vec<String> {
        let mut found = Vec::new();
        let (workers, next_workers) = (self.settings().workers, next.settings().workers);
        found.extend((workers != next_workers).then(|| format!("workers {workers} to {next_workers}")));
        for (old, new) in self.components.iter().filter_map(|old| Some((old, next.component(&old.id)?))) {
            let id = quoted(&old.id);
            for (what, from, to) in [("executors", old.executors, new.executors), ("tasks", old.tasks, new.tasks)] {
                found.extend((from != to).then(|| format!("{id} {what} {from} to {to}")));
            }
            let resized = Component { executors: new.executors, tasks: new.tasks, ..old.clone() };
            found.extend((resized != *new).then(|| format!("{id} changed")));
        }
        for (verb, one, other) in [("added", next, self), ("removed", self, next)] {
            let ids = one.components.iter().map(|component| &component.id);
            let ids = listed(ids.filter(|id| other.component(id).is_none()));
            found.extend((!ids.is_empty()).then(|| format!("{ids} {verb}")));
        }
        found.extend((self.edges != next.edges).then(|| "streams changed".to_owned()));
        found.extend((self.arguments != next.arguments).then(|| "arguments changed".to_owned()));
        let settings = listed(self.settings_changed_in(next).filter(|key| *key != keys::WORKERS));
        found.extend((!settings.is_empty()).then(|| format!("{settings} set")));
        found
    }

    fn settings_changed_in<'a>(&'a self, next: &'a Self) -> impl Iterator<Item = &'a str> {
        let keys: BTreeSet<&String> = self.config.keys().chain(next.config.keys()).collect();
        keys.into_iter().filter(|key| self.config.get(*key) != next.config.get(*key)).map(String::as_str)
    }
}
