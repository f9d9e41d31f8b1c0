//! Questions to the scheduler that change nothing: where a topology would go, and whether one could be placed better.

use std::collections::BTreeMap;
use std::time::Instant;

use gale_raft::state::{ClusterState, Site, TopologyRecord};
use gale_scheduler::{Advice, Approach, Decision, Request, Situation, Traffic, Unplaced};
use gale_topology::{Placement, Topology};

use super::Nimbus;
use super::survey::{self, Survey};

/// A new topology, or a new version or shape of one.
pub struct Proposal<'a> {
    /// The id of the topology whose place it takes. All that this one holds counts as free.
    pub replaces: Option<&'a str>,
    pub topology: &'a Topology,
    pub sites: &'a BTreeMap<String, Site>,
    pub approach: Approach,
}

impl Nimbus {
    /// Where a topology would go, with all others staying where they are.
    pub fn propose(&self, state: &ClusterState, proposal: &Proposal<'_>, now: Instant) -> Result<Placement, Unplaced> {
        let mut survey = self.survey(state, now);
        let outdated = proposal.replaces.and_then(|id| state.topologies.get(id)?.next_shape());
        survey.retain(|record| outdated.is_none_or(|outdated| !std::ptr::eq(record, outdated.as_ref())));
        self.propose_in(&survey, state, proposal)
    }

    /// For a new topology that has no room: where it would go by evicting others, and their names.
    pub fn propose_eviction(
        &self,
        state: &ClusterState,
        proposal: &Proposal<'_>,
        now: Instant,
    ) -> Option<(Placement, Vec<String>)> {
        let mut survey = self.survey(state, now);
        survey.retain(|record| !record.seats.is_empty());
        let situation = situation(state, proposal, Situation::default());
        let mut requests = survey.requests();
        requests.push(Request { topology: proposal.topology, situation: &situation, traffic: None });
        let Decision::Evict(victims) = gale_scheduler::schedule(&survey.nodes, &requests).pop()? else { return None };
        let names: Vec<String> = victims.iter().map(|victim| requests[*victim].topology.name.clone()).collect();
        survey.retain(|record| !names.contains(&record.topology().name));
        Some((self.propose_in(&survey, state, proposal).ok()?, names))
    }

    /// What a rebalance would do for a topology, if anything worth having.
    pub fn advice(&self, state: &ClusterState, record: &TopologyRecord, now: Instant) -> Option<Advice> {
        let (survey, traffic) = (self.survey(state, now), self.traffic(record));
        let (mut requests, index) = (survey.requests(), survey.index_of(&record.id)?);
        requests[index].traffic = traffic.as_ref();
        gale_scheduler::advise(&survey.nodes, &requests, index)
    }

    /// The nodes that a topology keeps off if it can, with the reasons.
    pub fn avoided(&self, topology: &str) -> BTreeMap<String, String> {
        self.placer.wishes.avoided.get(topology).cloned().unwrap_or_default()
    }

    /// What has flowed through a topology, if enough has.
    pub fn traffic(&self, record: &TopologyRecord) -> Option<Traffic> {
        survey::traffic(record, self.ledger(&record.id)?)
    }

    fn survey(&self, state: &ClusterState, now: Instant) -> Survey {
        let live = self.live_nodes(now).map(|(name, presence)| (name.to_owned(), presence.capacity.clone()));
        Survey::new(state, live.collect(), &self.placer.wishes, true)
    }

    fn propose_in(
        &self,
        survey: &Survey,
        state: &ClusterState,
        proposal: &Proposal<'_>,
    ) -> Result<Placement, Unplaced> {
        let index = proposal.replaces.and_then(|id| survey.index_of(id));
        let situation = situation(state, proposal, index.map(|it| survey.situations[it].clone()).unwrap_or_default());
        let traffic = index.and_then(|index| self.traffic(&survey.records[index]));
        let proposed = Request { topology: proposal.topology, situation: &situation, traffic: traffic.as_ref() };
        gale_scheduler::propose(&survey.nodes, &survey.requests(), index, proposed, proposal.approach)
    }
}

fn situation(state: &ClusterState, proposal: &Proposal<'_>, present: Situation) -> Situation {
    let former = state.former(&proposal.topology.name).map(|former| former.placement.clone());
    Situation { former, pins: survey::pins(proposal.sites), ..present }
}
