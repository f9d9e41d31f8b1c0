//! A slow and obvious statement of the rules, and a search that tries every placement against it.

use std::collections::{BTreeMap, BTreeSet};

use gale_topology::{Executor, Placement, Resources, Rules, Topology, WorkerSlot};

use crate::{Condition, Node, Situation};

/// A topology as the judge sees it.
pub struct Case<'a> {
    pub topology: &'a Topology,
    pub situation: &'a Situation,
    pub rules: Rules,
}

impl<'a> Case<'a> {
    pub fn new(topology: &'a Topology, situation: &'a Situation) -> Self {
        Self { topology, situation, rules: topology.rules() }
    }

    fn index(&self, executor: &Executor) -> usize {
        self.topology.components.iter().position(|component| component.id == executor.component).unwrap()
    }

    pub fn may_have(&self, workers: usize) -> bool {
        let (rules, executors) = (&self.rules, self.topology.executors().len());
        let assigned = rules.assigned.len();
        let loose = executors - rules.assigned.iter().flat_map(|it| it.component_to_num.values()).sum::<u32>() as usize;
        let asked = (rules.workers.unwrap_or(1) as usize).max(assigned + 1).min(assigned + loose);
        let is_open = rules.one_executor_a_worker || rules.one_component_a_worker || rules.packing_limit.is_some();
        workers == asked || workers > asked && (rules.workers.is_none() || is_open)
    }

    /// The rules that do not depend on nodes.
    fn judge_division(&self, placement: &Placement) -> Result<(), &'static str> {
        let mut executors: Vec<_> = placement.workers.iter().flat_map(|worker| worker.executors.clone()).collect();
        executors.sort_by_key(|executor| executor.tasks.start);
        require(executors == self.topology.executors(), "every executor once")?;
        require(self.may_have(placement.workers.len()), "the number of workers")?;
        for (index, worker) in placement.workers.iter().enumerate() {
            let own: Vec<usize> = worker.executors.iter().map(|executor| self.index(executor)).collect();
            require(!own.is_empty(), "no empty worker")?;
            for (a, b) in (0..own.len()).flat_map(|a| (0..a).map(move |b| (a, b))).map(|(a, b)| (own[a], own[b])) {
                require(!self.rules.one_executor_a_worker, "one executor")?;
                require(!self.rules.one_component_a_worker || a == b, "one component")?;
                require(!self.rules.components[a].apart.contains(&b), "apart")?;
            }
            let memory: f64 = own.iter().map(|component| self.topology.components[*component].memory).sum();
            require(own.len() == 1 || self.rules.packing_limit.is_none_or(|limit| memory <= limit), "packing")?;
            let mut counts = BTreeMap::new();
            worker.executors.iter().for_each(|executor| *counts.entry(executor.component.clone()).or_insert(0) += 1);
            require(
                self.rules.assigned.get(index).is_none_or(|it| it.component_to_num == counts),
                "assigned executors",
            )?;
        }
        Ok(())
    }

    fn judge_nodes(&self, nodes: &[Node], placement: &Placement) -> Result<(), &'static str> {
        let rules = &self.rules;
        let used: BTreeSet<&String> = placement.workers.iter().map(|worker| &worker.node).collect();
        require(!rules.single_node || used.len() == 1, "a single node")?;
        require(rules.isolated.is_none_or(|most| used.len() <= most as usize), "the number of isolated nodes")?;
        for (index, worker) in placement.workers.iter().enumerate() {
            let node = nodes.iter().find(|node| node.name == worker.node).ok_or("a known node")?;
            require(node.condition == Condition::Open, "an open node")?;
            require(rules.reserved.is_empty() || rules.reserved.contains(&node.name), "a listed node")?;
            let only_for = &node.offer.reserved_for;
            require(only_for.is_empty() || only_for.contains(&self.topology.name), "a node's reservation")?;
            let host = rules.assigned.get(index).and_then(|assigned| assigned.host_name.as_ref());
            require(host.is_none_or(|host| *host == node.name), "the assigned node")?;
            let here = placement.workers.iter().filter(|other| other.node == worker.node).flat_map(|it| &it.executors);
            for executor in &worker.executors {
                let own = &rules.components[self.index(executor)];
                let alike = here.clone().filter(|other| other.component == executor.component).count();
                require(own.most_on_node.is_none_or(|most| alike <= most as usize), "executors on a node")?;
                let has = |(label, values): (&String, &BTreeSet<_>)| {
                    node.offer.labels.get(label).is_some_and(|it| values.contains(it))
                };
                require(own.labels.iter().all(has), "labels")?;
                require(
                    self.situation.pins.get(&executor.component).is_none_or(|pins| pins.contains(&node.name)),
                    "pins",
                )?;
            }
        }
        Ok(())
    }

    /// Tries every worker for each executor, and every node for each worker.
    pub fn fits_somehow(&self, nodes: &[Node]) -> bool {
        let executors = self.topology.executors();
        let divisions = (1..=executors.len()).filter(|count| self.may_have(*count)).flat_map(|count| {
            let slot = |owners: &[usize], worker| {
                let own = executors.iter().zip(owners).filter(|(_, owner)| **owner == worker);
                WorkerSlot { node: String::new(), executors: own.map(|(executor, _)| executor.clone()).collect() }
            };
            let placement =
                move |owners: Vec<usize>| Placement { workers: (0..count).map(|it| slot(&owners, it)).collect() };
            all_lists(count, executors.len()).map(placement)
        });
        divisions.filter(|division| self.judge_division(division).is_ok()).any(|mut placement| {
            all_lists(nodes.len(), placement.workers.len()).any(|hosts| {
                placement
                    .workers
                    .iter_mut()
                    .zip(hosts)
                    .for_each(|(worker, host)| worker.node.clone_from(&nodes[host].name));
                self.judge_nodes(nodes, &placement).and_then(|()| judge_sharing(nodes, &[(self, &placement)])).is_ok()
            })
        })
    }
}

/// Fails with the name of a rule or capacity that is broken.
pub fn judge(nodes: &[Node], placed: &[(&Case<'_>, &Placement)]) -> Result<(), &'static str> {
    for (case, placement) in placed {
        case.judge_division(placement)?;
        case.judge_nodes(nodes, placement)?;
    }
    judge_sharing(nodes, placed)
}

fn judge_sharing(nodes: &[Node], placed: &[(&Case<'_>, &Placement)]) -> Result<(), &'static str> {
    for node in nodes {
        let mut left: Resources = node.offer.resources.clone();
        left.extend(
            [("cpu", node.cpu), ("memory", node.memory), ("slots", node.slots.into())].map(|(k, v)| (k.into(), v)),
        );
        let (mut ports, mut tenants) = (BTreeSet::new(), BTreeMap::new());
        for (case, placement) in placed {
            for (index, worker) in placement.workers.iter().enumerate().filter(|(_, it)| it.node == node.name) {
                for (name, amount) in
                    case.rules.reserved_by(case.topology, index, worker).into_iter().chain([("slots".into(), 1.0)])
                {
                    *left.entry(name).or_default() -= amount;
                }
                require(
                    case.rules.assigned.get(index).and_then(|it| it.port).is_none_or(|port| ports.insert(port)),
                    "ports",
                )?;
                tenants.insert(&case.topology.name, &case.rules);
            }
        }
        require(left.values().all(|left| *left >= 0.0), "capacity")?;
        require(tenants.len() == 1 || tenants.values().all(|rules| rules.isolated.is_none()), "isolation")?;
        let is_claimed = placed.iter().any(|(case, _)| case.rules.reserved.contains(&node.name));
        require(!is_claimed || tenants.values().all(|rules| rules.reserved.contains(&node.name)), "a claim")?;
    }
    Ok(())
}

fn require(holds: bool, rule: &'static str) -> Result<(), &'static str> {
    if holds { Ok(()) } else { Err(rule) }
}

/// Every list of `length` numbers below `base`.
fn all_lists(base: usize, length: usize) -> impl Iterator<Item = Vec<usize>> {
    (0..base.pow(length as u32)).map(move |code| (0..length).map(|i| code / base.pow(i as u32) % base).collect())
}
