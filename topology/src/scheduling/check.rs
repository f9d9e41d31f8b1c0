//! Refuses rules that name what the topology lacks, or that no cluster could keep.

use std::collections::{BTreeMap, BTreeSet};

use super::rules::constraints;
use super::{Assigned, Rules, keys, read};
use crate::problems::{Findings, quoted};
use crate::{Source, Topology, limits};

/// JStorm lets users place its ackers, which are no tasks here.
const ACKER: &str = "__acker";

/// `source` is the topology's `config`.
pub(crate) fn check(topology: &Topology, source: &Source, findings: &mut Findings) {
    let ids = || topology.components.iter().map(|component| component.id.as_str());
    let mut expect = |key: &str, id: &str| {
        if id != ACKER && topology.component(id).is_none() {
            findings.unknown(source.at(key), &format!("`{key}` names the unknown component"), id, ids());
        }
    };
    let spread: BTreeSet<String> = read(&topology.config, keys::SPREAD).unwrap_or_default();
    for (id, constraint) in constraints(&topology.config) {
        expect(if spread.contains(&id) { keys::SPREAD } else { keys::CONSTRAINTS }, &id);
        constraint.incompatible_components.iter().for_each(|other| expect(keys::CONSTRAINTS, other));
    }
    let mut assigned = BTreeMap::<String, u32>::new();
    for worker in read::<Vec<Assigned>>(&topology.config, keys::ASSIGNMENT).unwrap_or_default() {
        for (id, count) in worker.component_to_num {
            expect(keys::ASSIGNMENT, &id);
            *assigned.entry(id).or_default() += count;
        }
    }
    for component in &topology.components {
        if let Some(count) = assigned.get(&component.id).filter(|count| **count > component.executors) {
            let (key, id, executors) = (keys::ASSIGNMENT, quoted(&component.id), component.executors);
            findings.refuse(source.at(key), format!("`{key}` places {count} executors of {id}, which has {executors}"));
        }
    }
    check_rules(topology, &topology.rules(), source, findings);
}

fn check_rules(topology: &Topology, rules: &Rules, source: &Source, findings: &mut Findings) {
    let resources: BTreeSet<&String> = rules.components.iter().flat_map(|rules| rules.loads.keys()).collect();
    let executors = topology.components.iter().map(|component| component.executors as usize).sum();
    let assigned: u32 = rules.assigned.iter().flat_map(|worker| worker.component_to_num.values()).sum();
    let workers = limits::WORKERS as usize;
    for (key, count, things, limit) in [
        (keys::RESOURCES, resources.len(), "kinds of resource", limits::RESOURCES),
        (keys::ASSIGNMENT, rules.assigned.len() + usize::from((assigned as usize) < executors), "workers", workers),
        (keys::ONE_EXECUTOR, if rules.one_executor_a_worker { executors } else { 0 }, "workers", workers),
        (
            keys::ONE_COMPONENT,
            if rules.one_component_a_worker { rules.components.len() } else { 0 },
            "workers",
            workers,
        ),
    ] {
        if count > limit {
            findings.refuse(source.at(key), format!("`{key}` makes for {count} {things}; the limit is {limit}"));
        }
    }
    for (component, own) in topology.components.iter().zip(&rules.components) {
        let (id, executors) = (quoted(&component.id), component.executors);
        let Some(most) = own.most_on_node.filter(|most| *most < executors) else { continue };
        let (nodes, key) = (executors.div_ceil(most), keys::SINGLE_NODE);
        if rules.single_node {
            findings.refuse(source.at(key), format!("`{key}` allows one node, but the executors of {id} need {nodes}"));
        } else if let Some(workers) = rules.workers.filter(|workers| *workers < nodes && rules.assigned.is_empty())
            && !(rules.one_executor_a_worker || rules.one_component_a_worker)
        {
            let key = crate::keys::WORKERS;
            let cause =
                format!("the executors of {id} need {nodes} nodes, but `{key}` is {workers}; raise or remove it");
            findings.refuse(source.at(key), cause);
        }
    }
}
