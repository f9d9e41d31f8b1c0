//! Where a topology would be placed, or be placed better, as the leader sees it.

use std::collections::BTreeMap;
use std::sync::Arc;

use gale_raft::state::{Site, Spec, TopologyRecord};
use gale_scheduler::{Approach, crossing};
use gale_topology::{Placement, WorkerSlot};
use gale_wire::api::{Plan, PlannedWorker};
use serde::{Deserialize, Serialize};

use super::{Query, Sources, ViewError};
use crate::server::Node;
use crate::server::nimbus::Proposal;

/// A [`Proposal`] that can be sent to the leader.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Question {
    pub replaces: Option<String>,
    pub spec: Spec,
    pub sites: BTreeMap<String, Site>,
    pub approach: Approach,
}

/// The answer, for acting on and for showing.
#[derive(Serialize, Deserialize)]
pub struct Planned {
    /// `None` if there is no room.
    pub placement: Option<Placement>,
    pub view: Plan,
}

/// Asks the leader. Nothing changes.
pub async fn ask(node: &Arc<Node>, question: Question) -> Result<Planned, ViewError> {
    super::get(node, Query::Plan(Box::new(question))).await
}

pub(super) fn answer(sources: &Sources<'_>, question: &Question) -> Planned {
    let Sources { state, nimbus, now, .. } = *sources;
    let (topology, replaces) = (question.spec.topology(), question.replaces.as_deref());
    let proposal = Proposal { replaces, topology, sites: &question.sites, approach: question.approach };
    let mut view = Plan { name: topology.name.clone(), replaces: question.replaces.clone(), ..Plan::default() };
    let placement = match nimbus.propose(state, &proposal, now) {
        Ok(placement) => placement,
        Err(reason) => match replaces.is_none().then(|| nimbus.propose_eviction(state, &proposal, now)).flatten() {
            Some((placement, victims)) => {
                view.evicts = victims;
                placement
            }
            None => return Planned { placement: None, view: Plan { reason: Some(reason.to_string()), ..view } },
        },
    };

    let present = replaces.and_then(|id| state.topologies.get(id));
    let (rules, traffic) = (topology.rules(), present.and_then(|record| nimbus.traffic(record)));
    let worker = |(index, slot): (usize, &WorkerSlot)| PlannedWorker {
        index: index as u32,
        supervisor_id: slot.node.clone(),
        present_supervisor_id: present.and_then(|record| Some(record.placement.workers.get(index)?.node.clone())),
        port: rules.assigned.get(index).and_then(|assigned| assigned.port),
        component_num_tasks: tasks_by_component(slot),
        assigned_resources: rules.reserved_by(topology, index, slot),
    };
    let crossing = crossing(topology, &placement, traffic.as_ref());
    let [between_workers, between_nodes] = [crossing.workers, crossing.nodes].map(|share| (share * 1e3).round() / 1e3);
    let workers = placement.workers.iter().enumerate().map(worker).collect();
    let view = Plan { fits: true, workers, between_workers, between_nodes, is_measured: traffic.is_some(), ..view };
    Planned { placement: Some(placement), view }
}

/// The rebalance that would help a topology, if one would.
pub(super) fn advice(sources: &Sources<'_>, record: &TopologyRecord) -> Option<String> {
    let advice = sources.is_leader.then(|| sources.nimbus.advice(sources.state, record, sources.now))??;
    let flag = if advice.afresh { " -r" } else { "" };
    Some(format!("`gale rebalance {}{flag}` would {}", record.topology().name, advice.gain))
}

/// Why a topology has no place, led by the news that it was evicted, if it was.
pub(super) fn with_eviction(sources: &Sources<'_>, record: &TopologyRecord, reason: &str) -> String {
    let former =
        sources.state.former(&record.topology().name).filter(|it| it.id == record.id && record.seats.is_empty());
    match former.and_then(|former| former.evicted_for.as_ref()) {
        Some(other) => format!("it was evicted to make room for {other}; {reason}"),
        None => reason.to_owned(),
    }
}

pub(super) fn tasks_by_component(slot: &WorkerSlot) -> BTreeMap<String, u32> {
    let mut tasks = BTreeMap::new();
    for executor in &slot.executors {
        *tasks.entry(executor.component.clone()).or_default() += executor.tasks.len() as u32;
    }
    tasks
}
