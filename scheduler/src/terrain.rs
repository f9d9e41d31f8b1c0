//! How the nodes look to one topology before any of it is placed: which are closed to it, and which it prefers.

use crate::Condition;
use crate::job::Job;
use crate::ledger::{Ledger, Room};
use crate::reason::Obstacle;

/// The lower is used first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Tier {
    Favoured,
    Plain,
    Unfavoured,
    Avoided,
}

/// The ledger holds nothing of the job's own.
pub(crate) struct Terrain<'a> {
    pub job: &'a Job<'a>,
    pub ledger: &'a Ledger<'a>,
    /// By node: what keeps all of the job's workers off it.
    pub bars: Vec<Option<Obstacle>>,
    pub tiers: Vec<Tier>,
    /// By component and then node. It is empty for a component that may run anywhere.
    exclusions: Vec<Vec<Option<Obstacle>>>,
    /// The components that have exclusions, or a limit for each node.
    pub restricted: Vec<usize>,
}

impl<'a> Terrain<'a> {
    /// With `shuns`, the nodes that the job avoids are closed to it.
    pub fn new(job: &'a Job<'a>, ledger: &'a Ledger<'a>, shuns: bool) -> Self {
        let tiers: Vec<Tier> = ledger.rooms.iter().map(|room| tier(job, room)).collect();
        let has_isolated = ledger.jobs.iter().any(|other| other.rules.isolated.is_some());
        let bar = |(room, tier): (&Room<'_>, &Tier)| {
            let is_isolated = |(tenant, _): &(usize, _)| ledger.jobs[*tenant].rules.isolated.is_some();
            bar(job, room, has_isolated && room.tenants.iter().any(is_isolated))
                .or((shuns && *tier == Tier::Avoided).then_some(Obstacle::Avoided))
        };
        let bars = ledger.rooms.iter().zip(&tiers).map(bar).collect();
        let components = 0..job.spans.len();
        let exclusions: Vec<_> = components.clone().map(|component| exclusions(job, ledger, component)).collect();
        let is_restricted =
            |it: &usize| !exclusions[*it].is_empty() || job.rules.components[*it].most_on_node.is_some();
        Self { job, ledger, bars, tiers, restricted: components.filter(is_restricted).collect(), exclusions }
    }

    /// What keeps a component off a node, however empty that is.
    pub fn exclusion(&self, component: usize, node: usize) -> Option<Obstacle> {
        *self.exclusions[component].get(node)?
    }

    /// How many executors of a component a node could take, if it took no others.
    pub fn capacity(&self, component: usize, node: usize) -> usize {
        if self.bars[node].is_some() || self.exclusion(component, node).is_some() {
            return 0;
        }
        let (job, free) = (self.job, &self.ledger.rooms[node].free);
        let by_load = job.dimensions.iter().filter_map(|it| free[*it].max(0).checked_div(job.loads[component][*it]));
        let by_rule = job.rules.components[component].most_on_node.map(i64::from);
        by_load.chain(by_rule).fold(job.spans[component].len(), |most, limit| most.min(limit as usize))
    }

    /// For a topology that must be on one node: closes those that cannot take all of it.
    pub fn bar_too_small(&mut self, workers: usize) {
        let (job, components) = (self.job, 0..self.job.spans.len());
        for (node, room) in self.ledger.rooms.iter().enumerate() {
            let short = |it: &usize| Obstacle::shortage(*it, job.total[*it], room.free[*it]);
            self.bars[node] = self.bars[node]
                .or_else(|| components.clone().find_map(|component| self.exclusion(component, node)))
                .or_else(|| Obstacle::slots(workers, room.free_slots()))
                .or_else(|| job.dimensions.iter().find_map(short));
        }
    }
}

fn tier(job: &Job<'_>, room: &Room<'_>) -> Tier {
    if job.situation.avoided.contains(&room.node.name) {
        Tier::Avoided
    } else if room.is_among(&job.rules.favoured) || room.node.offer.reserved_for.contains(&job.topology.name) {
        Tier::Favoured
    } else if room.is_among(&job.rules.unfavoured) {
        Tier::Unfavoured
    } else {
        Tier::Plain
    }
}

/// `is_isolated` says that another topology has the node to itself.
fn bar(job: &Job<'_>, room: &Room<'_>, is_isolated: bool) -> Option<Obstacle> {
    let reserved_for = &room.node.offer.reserved_for;
    let is_claimed = room.claims.contains(&job.index);
    Some(match room.node.condition {
        Condition::Silent => Obstacle::Silent,
        Condition::Draining => Obstacle::Draining,
        Condition::Open if !job.rules.reserved.is_empty() && !is_claimed => Obstacle::NotListed,
        Condition::Open if !reserved_for.is_empty() && !reserved_for.contains(&job.topology.name) => Obstacle::Reserved,
        Condition::Open if is_isolated || !room.claims.is_empty() && !is_claimed => Obstacle::Reserved,
        Condition::Open if job.rules.isolated.is_some() && !room.tenants.is_empty() => Obstacle::Shared,
        Condition::Open => return None,
    })
}

fn exclusions(job: &Job<'_>, ledger: &Ledger<'_>, component: usize) -> Vec<Option<Obstacle>> {
    let labels = &job.rules.components[component].labels;
    let pins = job.situation.pins.get(&job.topology.components[component].id);
    if labels.is_empty() && pins.is_none() {
        return Vec::new();
    }
    let exclusion = |room: &Room<'_>| {
        let has = &room.node.offer.labels;
        if !labels.iter().all(|(label, values)| has.get(label).is_some_and(|value| values.contains(value))) {
            return Some(Obstacle::Labels { component });
        }
        pins.is_some_and(|pins| !pins.contains(&room.node.name)).then_some(Obstacle::Files)
    };
    ledger.rooms.iter().map(exclusion).collect()
}
