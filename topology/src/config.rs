//! Reads and validates configuration: `-c key=value`, `storm.yaml`, and the `config` of a topology or component.

use serde_json::Value;

use crate::problems::{Findings, listed, quoted};
use crate::source::Content;
use crate::{Config, Offer, Problems, Source, keys, scheduling};

/// Reads `key=value`. The value is JSON if it can be read as JSON, and otherwise text.
pub fn parse_setting(text: &str) -> Result<(String, Value), Problems> {
    match text.split_once('=') {
        Some((key, value)) if !key.trim().is_empty() => {
            Ok((key.trim().to_owned(), serde_json::from_str(value).unwrap_or_else(|_| value.into())))
        }
        _ => Err(Problems::new(format!("{} is not a setting; write it as key=value", quoted(text)))),
    }
}

/// Reads and validates the text of a `storm.yaml`.
pub fn parse_config(text: &str) -> Result<Config, Problems> {
    let source = Source::parse(text, None)?;
    if !matches!(source.content, Content::Map(_) | Content::Null) {
        return Err(Problems::at(&source, "a configuration file must be a map, such as `topology.workers: 2`"));
    }
    validated(source.to_config(), &source)
}

/// Remarks that list the settings of Storm's that have no effect here.
pub fn config_notes(config: &Config) -> Vec<String> {
    let unknown = config.keys().filter(|key| keys::shape_of(key).is_none());
    let (jvm, mut unread): (Vec<_>, Vec<_>) = unknown.partition(|key| keys::is_among(key, keys::JVM_ONLY));
    unread.retain(|key| keys::is_among(key, keys::UNREAD));
    [(jvm, "there is no JVM or ZooKeeper"), (unread, "Gale does not read them")]
        .into_iter()
        .filter(|(keys, _)| !keys.is_empty())
        .map(|(keys, reason)| {
            let keys: Vec<String> = keys.into_iter().map(|key| quoted(key)).collect();
            format!("these settings have no effect, as {reason}: {}", keys.join(", "))
        })
        .collect()
}

/// What a node offers, where its configuration says so.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeSettings {
    /// `supervisor.slots.ports`: one worker each.
    pub ports: Option<Vec<u16>>,
    /// `supervisor.cpu.capacity`, where 100 is a core.
    pub cpu: Option<f64>,
    /// `supervisor.memory.capacity.mb`.
    pub memory: Option<f64>,
    /// Its other resources, its labels and the like.
    pub offer: Offer,
    /// The opposite of `supervisor.enable.cgroup`.
    pub without_cgroups: bool,
}

impl NodeSettings {
    /// Validates a node's whole config and reads these from it.
    pub fn from_config(config: &Config) -> Result<Self, Problems> {
        let config = validated(config.clone(), &Source::default())?;
        let mut offer = Offer::from_config(&config);
        let mut amount = |key, name| config.get(key).and_then(Value::as_f64).or(offer.resources.remove(name));
        Ok(Self {
            ports: config.get(keys::NODE_PORTS).and_then(|ports| serde_json::from_value(ports.clone()).ok()),
            cpu: amount(keys::NODE_CPU, scheduling::CPU),
            memory: amount(keys::NODE_MEMORY, scheduling::MEMORY),
            offer,
            without_cgroups: config.get(scheduling::keys::NODE_CGROUPS) == Some(&Value::Bool(false)),
        })
    }
}

fn validated(mut config: Config, source: &Source) -> Result<Config, Problems> {
    let mut findings = Findings::default();
    normalise(&mut config, source, &mut findings);
    findings.stop_if_refused().map(|()| config)
}

/// Puts the values of known keys in their plain form, and refuses and removes those that have none.
/// A null stays, since it cancels a setting from a lower level.
pub(crate) fn normalise(config: &mut Config, source: &Source, findings: &mut Findings) {
    config.retain(|key, value| {
        let outcome = normalise_entry(key, value);
        outcome.map_err(|cause| findings.refuse(source.at(key), cause)).is_ok()
    });
}

fn normalise_entry(key: &str, value: &mut Value) -> Result<(), String> {
    if let Some(shape) = keys::shape_of(key) {
        if !value.is_null() {
            *value = shape.normalise(value).ok_or_else(|| shape.complaint(&quoted(key), value))?;
        }
    } else if let Some(known) = keys::misspelt(key).or_else(|| nested_key(key, value)) {
        return Err(format!("unknown setting {}; did you mean `{known}`?", quoted(key)));
    }
    Ok(())
}

/// The dotted key that a nested map such as `topology: { workers: 2 }` was meant to set.
fn nested_key(key: &str, value: &Value) -> Option<&'static str> {
    let inner = value.as_object().filter(|_| key == "topology")?;
    inner.iter().find_map(|(name, _)| keys::misspelt(&format!("{key}.{name}")))
}

/// Removes from a component's config the keys that only a topology has, and says so. Storm ignores them too.
pub(crate) fn keep_overridable(config: &mut Config, owner: &str, findings: &mut Findings) {
    let general = keys::general().map(|(key, _)| *key);
    let removed: Vec<&str> = general.filter(|key| config.remove(*key).is_some()).collect();
    if !removed.is_empty() {
        findings.notes.push(format!("{owner}: these settings have no effect on one component: {}", listed(removed)));
    }
}
