//! The leader's part in changes to running topologies: carrying them through, and asking for those that follow load.

mod health;
mod scaler;
mod sizing;
mod steward;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::time::Instant;

use gale_raft::state::{ClusterState, Command, Intent, Method, Step, TopologyRecord};
use gale_topology::Placement;

pub use self::health::holds_checkpoints;
use self::scaler::Scaler;
use self::steward::{Due, Steward};
use super::{Nimbus, Proposal};
use crate::server::changes::approach;

/// What the leader keeps in mind about changes. A new leader starts without it, and only waits a little longer.
#[derive(Default)]
pub struct Pilot {
    topologies: BTreeMap<String, (Steward, Scaler)>,
}

/// What is known of the cluster at one moment.
pub struct Outlook<'a> {
    pub nimbus: &'a Nimbus,
    pub state: &'a ClusterState,
    /// Whether a node that has not been heard from can be taken for dead.
    pub is_judging: bool,
    pub now: Instant,
    pub at_millis: u64,
}

impl Pilot {
    /// The steps that are due. Room that has been given out is not in the state yet, so none is looked for after that.
    pub fn steer(&mut self, outlook: &Outlook<'_>, mut has_given_room: bool) -> Vec<Command> {
        let Outlook { nimbus, state, now, at_millis, .. } = *outlook;
        self.topologies.retain(|id, _| state.topologies.contains_key(id));
        let mut commands = Vec::new();
        for (record, ledger) in state.topologies.values().filter_map(|it| Some((it, nimbus.ledger(&it.id)?))) {
            let (steward, scaler) = self.topologies.entry(record.id.clone()).or_default();
            commands.extend(scaler.decide(record, ledger, now, at_millis));
            let step = match steward.decide(record, ledger, |node| outlook.is_lost(node), now) {
                Some(Due::Step(step)) => Some(step),
                Some(Due::Placement(intent)) if !has_given_room || matches!(intent.method, Method::Given(_)) => {
                    outlook.place(record, intent).inspect(|_| has_given_room = true)
                }
                _ => None,
            };
            commands.extend(step.map(|step| record.step(step)));
        }
        commands
    }
}

impl Outlook<'_> {
    fn is_heard(&self, node: &str) -> bool {
        self.nimbus.live_nodes(self.now).any(|(name, _)| name == node)
    }

    fn is_lost(&self, node: &str) -> bool {
        self.is_judging && !self.is_heard(node)
    }

    fn place(&self, record: &TopologyRecord, intent: &Intent) -> Option<Step> {
        if !self.is_judging && !self.state.members.keys().all(|node| self.is_heard(node)) {
            return None;
        }
        let (topology, sites) = (intent.submission.spec.topology(), &intent.submission.sites);
        let placement = match &intent.method {
            Method::Given(placement) => match placement.workers.iter().find(|slot| self.is_lost(&slot.node)) {
                Some(slot) => Err(format!("node {} stopped answering", slot.node)),
                None => Ok(placement.clone()),
            },
            method => {
                let proposal = Proposal { replaces: Some(&record.id), topology, sites, approach: approach(method) };
                let placement = self.nimbus.propose(self.state, &proposal, self.now);
                placement.map_err(|reason| format!("there is no room for it: {reason}"))
            }
        };
        let has_own_ports = topology.rules().assigned.iter().any(|assigned| assigned.port.is_some());
        Some(match placement {
            Ok(placement) => Step::Place {
                replaces: record.next_shape().map(|next| next.generation),
                on_standby: !has_own_ports && self.has_ports_for(record, &placement),
                placement,
            },
            Err(cause) => Step::Abandon { cause, carried: Default::default() },
        })
    }

    /// A worker on standby runs no task, so a port is all that it needs beyond what the old ones hold.
    fn has_ports_for(&self, record: &TopologyRecord, placement: &Placement) -> bool {
        let is_replaced = |other: &TopologyRecord| other.id == record.id && other.generation != record.generation;
        let running = self.state.generations().filter(|other| other.status.wants_workers() && !is_replaced(other));
        let slots: Vec<_> = running.flat_map(|other| &other.placement.workers).chain(&placement.workers).collect();
        let hosts =
            self.nimbus.live_nodes(self.now).filter(|(name, _)| placement.workers.iter().any(|it| it.node == *name));
        hosts.into_iter().all(|(name, presence)| {
            let ports = &presence.capacity.offer.ports;
            let wanted = slots.iter().filter(|slot| slot.node == name).count();
            ports.is_empty() || wanted <= ports.iter().map(ExactSizeIterator::len).sum()
        })
    }
}
