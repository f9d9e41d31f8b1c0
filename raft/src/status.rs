//! What a replica knows of the cluster's members and leader, without openraft's types.

use openraft::{Instant, RaftMetrics, ServerState};
use serde::{Deserialize, Serialize};

use crate::types::{LEASE, Membership, Types};

/// A member of the cluster.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Peer {
    /// Lasts as long as its data folder, and is never used again.
    pub id: u64,
    /// The `host:port` of its peer listener.
    pub address: String,
    /// Whether it votes, or only keeps a copy of the state.
    pub voter: bool,
}

/// One replica's view of the cluster.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Status {
    /// This replica's id.
    pub id: u64,
    /// The leader, if this replica has heard from it lately or is one that a majority has lately answered.
    pub leader: Option<Peer>,
    /// Whether this replica is that leader, and has applied all that earlier leaders decided.
    pub leading: bool,
    /// The members, by id. Empty until this replica has been taken in.
    pub members: Vec<Peer>,
    /// Rises with each election.
    pub term: u64,
    /// The index of the last log entry that the state reflects.
    pub applied: Option<u64>,
}

impl Status {
    pub(crate) fn new(metrics: &RaftMetrics<Types>) -> Self {
        let members = peers(&metrics.membership_config);
        // A leader that is cut off still calls itself the leader.
        let claims_lead = metrics.state == ServerState::Leader;
        let contact = if claims_lead { metrics.last_quorum_acked } else { metrics.last_leader_contact };
        let is_own_majority = claims_lead && members.iter().all(|peer| peer.voter == (peer.id == metrics.id));
        let fresh = is_own_majority || contact.is_some_and(|contact| contact.into_inner().elapsed() < LEASE);
        // openraft lets a node with a higher id take over within a term, so the term alone does not name a leader.
        let last_writer = metrics.last_applied.map(|applied| (applied.leader_id.term, applied.leader_id.node_id));
        let caught_up = last_writer == Some((metrics.current_term, metrics.id));
        Self {
            id: metrics.id,
            leader: members.iter().find(|peer| fresh && Some(peer.id) == metrics.current_leader).cloned(),
            leading: claims_lead && fresh && caught_up && metrics.running_state.is_ok(),
            members,
            term: metrics.current_term,
            applied: metrics.last_applied.map(|applied| applied.index),
        }
    }
}

pub(crate) fn peers(membership: &Membership) -> Vec<Peer> {
    let votes = |id| membership.voter_ids().any(|voter| voter == id);
    membership.nodes().map(|(&id, node)| Peer { id, address: node.addr.clone(), voter: votes(id) }).collect()
}

#[cfg(test)]
mod tests {
    use std::collections::{BTreeMap, BTreeSet};

    use openraft::BasicNode;
    use openraft::vote::leader_id_adv::LeaderId;

    use super::*;
    use crate::types::LogId;

    #[test]
    fn another_leaders_entry_of_the_same_term_does_not_make_a_leader_caught_up() {
        let members = openraft::Membership::new(vec![BTreeSet::from([2])], BTreeMap::from([(2, BasicNode::new("a"))]));
        let mut metrics = RaftMetrics::<Types>::new_initial(2);
        (metrics.state, metrics.current_term) = (ServerState::Leader, 7);
        metrics.membership_config = Membership::new(None, members.unwrap()).into();
        for (node_id, leading) in [(1, false), (2, true)] {
            metrics.last_applied = Some(LogId::new(LeaderId { term: 7, node_id }, 10));
            assert_eq!(Status::new(&metrics).leading, leading);
        }
    }
}
