//! Validation: turns a [`Draft`] into a [`Topology`], or lists its mistakes.

mod component;
mod event_time;
mod guarantee;
mod inherited;
mod names;
mod options;
mod wiring;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub(crate) use self::options::Describer;
use crate::problems::{Findings, listed, quoted};
use crate::{Catalogue, Config, Draft, Problems, Role, Source, Topology, config, config_notes, keys, limits};

/// Gives the text of an included file, from its name as the topology file has it.
pub type IncludeReader = Box<dyn Fn(&str) -> std::io::Result<String> + Send + Sync>;

/// What the command line adds to a topology.
#[derive(Default)]
pub struct CheckOptions {
    /// Settings that the topology's own override, from `--config`.
    pub defaults: Config,
    /// Settings that override the topology's own, from `-c`.
    pub overrides: Config,
    /// The text of a Java properties file, whose values replace `${key}` in a topology file.
    pub properties: Option<String>,
    /// The variables whose values replace `${ENV-NAME}` in a topology file.
    pub environment: BTreeMap<String, String>,
    /// Without it, a file that has `includes` is refused.
    pub read_include: Option<IncludeReader>,
}

/// A topology that can run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Checked {
    /// The topology.
    pub topology: Topology,
    /// What its author should know, such as the settings that have no effect.
    pub notes: Vec<String>,
}

/// Validates a topology against the types in `catalogue`.
pub fn check(mut draft: Draft, options: &CheckOptions, catalogue: &dyn Catalogue) -> Result<Checked, Problems> {
    let mut findings = Findings::default();
    findings.notes = std::mem::take(&mut draft.notes);
    check_size(&draft.source, "spouts and bolts", draft.components.len() as u64, limits::COMPONENTS as u64)?;
    check_size(&draft.source, "subscriptions", draft.edges.len() as u64, limits::EDGES as u64)?;

    names::check_topology_name(&draft, &mut findings);
    if !draft.components.iter().any(|component| component.role == Role::Spout) {
        findings.refuse(draft.source.at("spouts"), "a topology needs at least one spout");
    }
    let config = layered_config(&draft, options, &mut findings);
    let describer = Describer::new(catalogue);
    let mut parts = BTreeMap::new();
    for given in &draft.components {
        let part = component::resolve(given, &config, &describer, &mut findings);
        if parts.insert(given.id.as_str(), part).is_some() {
            findings.refuse(given.source.at("id"), format!("the id {} is used twice", quoted(&given.id)));
        }
    }
    inherited::add_streams(&draft.edges, &mut parts, &mut findings);
    let edges = wiring::check(&draft.edges, &parts, &mut findings);
    findings.stop_if_refused()?;
    wiring::mark_indivisible(&draft.edges, &mut parts);

    let components = parts.values().map(|part| part.component.clone()).collect();
    let (name, arguments) = (draft.name.clone(), draft.arguments.clone());
    let (recovery, guarantee, limited_by) = Default::default();
    let mut topology = Topology { name, config, components, edges, recovery, guarantee, limited_by, arguments };
    event_time::trace(&mut topology, &parts, &mut findings);
    guarantee::decide(&mut topology, &draft, &mut findings);
    crate::secrets::check(&topology, &draft, &mut findings);
    check_whole(&topology, &draft, &mut findings)?;
    guarantee::note_dead_letters(&topology, &mut findings);
    Ok(Checked { topology, notes: findings.notes })
}

/// The topology's config, between the defaults and the overrides.
fn layered_config(draft: &Draft, options: &CheckOptions, findings: &mut Findings) -> Config {
    let nowhere = Source::default();
    let mut own = draft.config.clone();
    own.retain(|key, _| !options.overrides.contains_key(key));
    let layers =
        [(options.defaults.clone(), &nowhere), (own, draft.source.at("config")), (options.overrides.clone(), &nowhere)];
    let mut config = Config::new();
    for (mut layer, source) in layers {
        config::normalise(&mut layer, source, findings);
        config.extend(layer);
    }
    config.retain(|key, value| !value.is_null() || keys::shape_of(key).is_none());
    findings.notes.extend(config_notes(&config));
    config
}

/// The rules that make sense only once every part is sound.
pub(crate) fn check_whole(topology: &Topology, draft: &Draft, findings: &mut Findings) -> Result<(), Problems> {
    let tasks: BTreeMap<&String, u64> = topology.components.iter().map(|c| (&c.id, c.tasks.into())).collect();
    check_size(&draft.source, "tasks", tasks.values().sum(), limits::TOPOLOGY_TASKS.into())?;
    let pairs = topology.edges.iter().filter_map(|edge| Some(tasks.get(&edge.from)? * tasks.get(&edge.to)?)).sum();
    check_size(draft.source.at("streams"), "pairs of a sending and a receiving task", pairs, limits::TASK_PAIRS)?;

    let reachable = topology.reachable_from(|_| true);
    for bolt in draft.components.iter().filter(|component| !reachable.contains(component.id.as_str())) {
        findings.refuse(&bolt.source, format!("{} gets no tuples, as no spout leads to it", bolt.title()));
    }
    crate::changing::check(topology, &draft.source, findings);
    let mut served = BTreeMap::new();
    for (function, spout) in topology.functions() {
        if let Some(other) = served.insert(function, &spout.id) {
            let cause = format!("spouts `{other}` and `{}` both serve the function {}", spout.id, quoted(function));
            findings.refuse(draft.source.at("spouts"), cause);
        }
    }
    for ids in topology.loops() {
        findings.notes.push(format!("tuples can go round a loop through {}", listed(ids)));
    }
    crate::scheduling::check(topology, draft.source.at("config"), findings);
    let (workers, executors) = (topology.settings().workers, topology.executors().len());
    if workers as usize > executors {
        let key = keys::WORKERS;
        findings.notes.push(format!("`{key}` is {workers}, but there are executors for only {executors}"));
    }
    findings.stop_if_refused()
}

fn check_size(source: &Source, things: &str, count: u64, limit: u64) -> Result<(), Problems> {
    if count > limit {
        return Err(Problems::at(source, format!("the topology has {count} {things}; the limit is {limit}")));
    }
    Ok(())
}
