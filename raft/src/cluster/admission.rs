//! The leader's side of joining: a new node, a wiped one, or one with a new address or role.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use openraft::{BasicNode, ChangeMembers};
use tokio::time::timeout;

use super::founding::Step;
use crate::protocol::Rejection;
use crate::replica::Core;
use crate::status::peers;
use crate::types::Membership;
use crate::{FatalError, Peer};

/// The time allowed for one try. Catching up goes on between tries.
pub(super) const ADMIT_LIMIT: Duration = Duration::from_secs(10);

/// Whether `peer` is a member just as it asks, alone at its address, with no change left half done.
pub(super) fn is_seated(membership: &Membership, peer: &Peer) -> bool {
    let at_address = peers(membership).into_iter().filter(|member| member.address == peer.address);
    membership.get_joint_config().len() == 1 && at_address.eq([peer.clone()])
}

impl Core {
    /// Each step may be repeated, so a try that is cut short is finished by the next.
    pub(crate) async fn admit(&self, peer: &Peer) -> Result<(), Rejection> {
        let attempt = async {
            let _one_at_a_time = self.admitting.lock().await;
            self.read_index().await?;
            let state = self.state();
            if state.is_removed(peer.id) {
                return Err(Rejection::failed(FatalError::Removed));
            }
            let peer = &state.with_role(peer);
            if is_seated(&self.committed_membership(), peer) {
                return Ok(());
            }
            self.check_address(peer).await?;
            self.add_as_learner(peer).await?;
            let gains_vote = peer.voter && !self.committed_membership().voter_ids().any(|id| id == peer.id);
            if let Some(prepare) = self.before_vote.as_ref().filter(|_| gains_vote) {
                prepare(peer.address.clone()).await.map_err(Rejection::Failed)?;
            }
            self.seat(peer).await
        };
        timeout(ADMIT_LIMIT, attempt).await.map_err(|_| Rejection::failed("it is still catching up"))?
    }

    async fn check_address(&self, peer: &Peer) -> Result<(), Rejection> {
        let cause = match self.ask(&mut self.dialer.link(&peer.address), Step::Ask).await {
            Ok(standing) if standing.identity.id == peer.id => return Ok(()),
            Ok(_) => "another node answers there".to_owned(),
            Err(error) => error.to_string(),
        };
        Err(Rejection::Failed(format!("it cannot be reached at {} ({cause}); check --advertise", peer.address)))
    }

    /// Returns once it holds the log, so that its vote does not stall the others.
    pub(super) async fn add_as_learner(&self, peer: &Peer) -> Result<(), Rejection> {
        // Replacing an address is safe because every call names the id that it is meant for.
        let node = BTreeMap::from([(peer.id, BasicNode::new(&peer.address))]);
        let added = self.change_members(ChangeMembers::SetNodes(node)).await?;
        let wait = self.raft.wait(Some(ADMIT_LIMIT));
        let caught_up = wait.metrics(
            |metrics| {
                let matched = metrics.replication.as_ref().and_then(|progress| *progress.get(&peer.id)?);
                matched.is_some_and(|matched| matched.index >= added)
            },
            "a new member catches up",
        );
        caught_up.await.map(drop).map_err(|_| Rejection::NotLeader)
    }

    /// Gives it its role, and removes whoever had its address before: that was the same node, since wiped.
    async fn seat(&self, peer: &Peer) -> Result<(), Rejection> {
        let membership = self.committed_membership();
        let others = peers(&membership).into_iter().filter(|member| member.id != peer.id);
        let (replaced, staying): (Vec<_>, Vec<_>) = others.partition(|member| member.address == peer.address);
        let voters: BTreeSet<_> = staying.iter().chain([peer]).filter(|it| it.voter).map(|it| it.id).collect();
        if voters.is_empty() {
            return Err(Rejection::failed("it is the only voter, so it cannot have --role supervisor"));
        }
        if membership.get_joint_config().as_slice() != [voters.clone()] {
            self.change_members(ChangeMembers::ReplaceAllVoters(voters)).await?;
        }
        if !replaced.is_empty() {
            self.change_members(ChangeMembers::RemoveNodes(replaced.iter().map(|it| it.id).collect())).await?;
            tracing::warn!("the node at {} has lost its data, and has rejoined as a new member", peer.address);
        }
        tracing::info!(voter = peer.voter, "the node at {} has joined", peer.address);
        Ok(())
    }

    /// Returns the index of the change. A voter that loses its vote stays as a learner.
    pub(super) async fn change_members(&self, change: ChangeMembers<u64, BasicNode>) -> Result<u64, Rejection> {
        Ok(self.raft.change_membership(change, true).await.map_err(Rejection::failed)?.log_id.index)
    }
}
