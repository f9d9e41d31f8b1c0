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
        let caught_up = metrics.last_applied.is_some_and(|applied| applied.leader_id.term == metrics.current_term);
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
