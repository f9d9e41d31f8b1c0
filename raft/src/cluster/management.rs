//! The changes of members and leader that an operator asks for.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use openraft::ChangeMembers;
use openraft::async_runtime::WatchReceiver;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep, timeout};

use super::founding::Step;
use crate::link::CallError;
use crate::protocol::{Call, Rejection};
use crate::replica::Core;
use crate::state::RosterCommand;
use crate::status::peers;
use crate::types::LEASE;
use crate::{Peer, RequestError};

/// The time allowed for a change, through whichever leaders it takes.
const CHANGE_LIMIT: Duration = Duration::from_secs(20);
const RETRY_PAUSE: Duration = Duration::from_millis(50);

/// A voter that lacks more entries than this is not made the leader.
const MOST_LAG: u64 = 100;

/// A change of members or leader. Each names its node by id, and does no harm if it happens twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Change {
    /// Gives a member a vote, or takes it away.
    Vote {
        /// The member.
        id: u64,
        /// Whether it votes.
        voter: bool,
    },
    /// Changes nothing, but is refused if the member could not lose its vote.
    CheckLeaving(u64),
    /// Removes a member for good.
    Remove {
        /// The member.
        id: u64,
        /// Milliseconds since 1970.
        at_millis: u64,
    },
    /// Makes this voter the leader.
    Lead(u64),
    /// Has another voter lead, if this one does.
    StepDown(u64),
}

/// Why a change would be harmful or cannot be made.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Objection {
    /// There is no such member.
    #[error("it is not a member")]
    NoMember,
    /// The cluster would have no voter.
    #[error("it is the only voter; promote or add another first")]
    OnlyVoter,
    /// The cluster would lose its quorum.
    #[error(
        "only {up} of the {voters} voters that would be left are up, which is no majority; start or remove those \
         that are down first"
    )]
    NoMajority {
        /// How many of them answer.
        up: usize,
        /// How many voters there would be.
        voters: usize,
    },
    /// The member is needed, and does not answer.
    #[error("it does not answer")]
    Down,
    /// The member may not lead.
    #[error("only a voter that is up, up to date and not drained can lead")]
    CannotLead,
    /// Nobody else may lead.
    #[error("no other voter is up, up to date and not drained")]
    NoSuccessor,
}

/// Why a change was not made, or may not have been.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ChangeError {
    /// The leader refused, and nothing was done.
    #[error(transparent)]
    Refused(#[from] Objection),
    /// No leader gave an answer.
    #[error(transparent)]
    Request(#[from] RequestError),
}

/// The voters after one member's vote has changed, unless the cluster could not work with them.
fn voters_after(members: &[Peer], up: &BTreeSet<u64>, id: u64, voter: bool) -> Result<BTreeSet<u64>, Objection> {
    let votes = |peer: &&Peer| if peer.id == id { voter } else { peer.voter };
    let voters: BTreeSet<u64> = members.iter().filter(votes).map(|peer| peer.id).collect();
    match voters.intersection(up).count() {
        _ if voters.is_empty() => Err(Objection::OnlyVoter),
        _ if voter && !up.contains(&id) => Err(Objection::Down),
        up if up <= voters.len() / 2 => Err(Objection::NoMajority { up, voters: voters.len() }),
        _ => Ok(voters),
    }
}

impl Core {
    /// Has the leader make a change.
    pub(crate) async fn change(&self, change: Change) -> Result<(), ChangeError> {
        let deadline = Instant::now() + CHANGE_LIMIT;
        let mut route = self.find_leader(self.deadline()).await?;
        loop {
            let result = match &mut route.link {
                Some(link) => link.call(route.leader, Call::Change(change), &[], CHANGE_LIMIT).await,
                None => self.make(change).await.map_err(CallError::from),
            };
            match result {
                Ok(()) => return Ok(()),
                Err(CallError::Rejected(Rejection::Objection(objection))) => return Err(objection.into()),
                Err(_) if Instant::now() >= deadline => return Err(RequestError::Uncertain.into()),
                Err(_) => sleep(RETRY_PAUSE).await,
            }
            route = self.find_leader(deadline).await.map_err(|_| RequestError::Uncertain)?;
        }
    }

    /// The leader's side of a change.
    pub(crate) async fn make(&self, change: Change) -> Result<(), Rejection> {
        let attempt = async {
            let _one_at_a_time = self.admitting.lock().await;
            self.read_index().await?;
            match change {
                Change::Vote { id, voter } => {
                    self.set_vote(id, voter).await?;
                    self.propose(RosterCommand::Role { id, voter }.into()).await.map(drop)
                }
                Change::CheckLeaving(id) => self.plan_vote(id, false).await.map(drop),
                Change::Remove { id, at_millis } => {
                    // It stops as soon as it hears of its removal, so its vote must have gone by then.
                    if peers(&self.committed_membership()).iter().any(|peer| peer.id == id) {
                        self.set_vote(id, false).await?;
                    }
                    self.propose(RosterCommand::Remove { id, at_millis }.into()).await?;
                    self.tidy_members().await
                }
                Change::Lead(id) if id == self.own.id => Ok(()),
                Change::Lead(id) => {
                    self.hand_over(Some(id)).await?;
                    Err(Rejection::NotLeader)
                }
                Change::StepDown(id) if id == self.own.id => self.hand_over(None).await,
                Change::StepDown(_) => Ok(()),
            }
        };
        timeout(CHANGE_LIMIT, attempt).await.map_err(Rejection::failed)?
    }

    /// The member and the new voters, or `None` if it has this role already.
    async fn plan_vote(&self, id: u64, voter: bool) -> Result<Option<(Peer, BTreeSet<u64>)>, Rejection> {
        let members = peers(&self.committed_membership());
        let member = members.iter().find(|peer| peer.id == id).ok_or(Objection::NoMember)?;
        if member.voter == voter {
            return Ok(None);
        }
        let needed = members.iter().filter(|peer| if peer.id == id { voter } else { peer.voter });
        let answers: FuturesUnordered<_> = needed.map(|peer| self.if_up(peer)).collect();
        let up = answers.collect::<Vec<_>>().await.into_iter().flatten().map(|peer| peer.id).collect();
        Ok(Some((member.clone(), voters_after(&members, &up, id, voter)?)))
    }

    async fn set_vote(&self, id: u64, voter: bool) -> Result<(), Rejection> {
        let Some((member, voters)) = self.plan_vote(id, voter).await? else { return Ok(()) };
        if voter {
            self.add_as_learner(&member).await?;
        } else if id == self.own.id {
            self.hand_over(None).await?;
            return Err(Rejection::NotLeader);
        }
        self.change_members(ChangeMembers::ReplaceAllVoters(voters)).await.map(drop)
    }

    /// Passes the lead to this voter, or else to the first fit one that answers. Returns when another leads.
    pub(crate) async fn hand_over(&self, chosen: Option<u64>) -> Result<(), Rejection> {
        let candidates = self.fit_to_lead();
        let candidates = candidates.iter().filter(|peer| chosen.is_none_or(|id| id == peer.id));
        let mut answers: FuturesUnordered<_> = candidates.map(|peer| self.if_up(peer)).collect();
        let successor = loop {
            match answers.next().await {
                Some(Some(peer)) => break peer,
                Some(None) => {}
                None if chosen.is_some() => return Err(Objection::CannotLead.into()),
                None => return Err(Objection::NoSuccessor.into()),
            }
        };
        tracing::info!("handing the lead to the node at {}", successor.address);
        self.raft.trigger().transfer_leader(successor.id).await.map_err(Rejection::failed)?;
        let wait = self.raft.wait(Some(2 * LEASE));
        let moved = wait.metrics(|it| it.current_leader.is_some_and(|id| id != self.own.id), "another node leads");
        moved.await.map(drop).map_err(Rejection::failed)
    }

    fn fit_to_lead(&self) -> Vec<Peer> {
        let (metrics, state) = (self.raft.metrics().borrow_watched().clone(), self.state());
        let is_fit = |peer: &Peer| {
            let matched = metrics.replication.as_ref().and_then(|progress| *progress.get(&peer.id)?);
            // A new leader knows nothing yet about the others' logs.
            let lags = matched.is_some_and(|matched| Some(matched.index + MOST_LAG) < metrics.last_log_index);
            let is_open = state.member(peer.id).is_none_or(|member| state.takes_workers(&member.name));
            peer.voter && peer.id != self.own.id && is_open && !lags
        };
        peers(&metrics.committed_membership_config).into_iter().filter(is_fit).collect()
    }

    async fn if_up<'a>(&self, peer: &'a Peer) -> Option<&'a Peer> {
        let standing = self.ask(&mut self.dialer.link(&peer.address), Step::Ask).await.ok()?;
        (standing.identity.id == peer.id).then_some(peer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Members 1 to 3 vote, and 4 does not.
    fn after(up: &[u64], id: u64, voter: bool) -> Result<Vec<u64>, Objection> {
        let members: Vec<_> = (1..=4).map(|id| Peer { id, address: String::new(), voter: id < 4 }).collect();
        voters_after(&members, &up.iter().copied().collect(), id, voter).map(Vec::from_iter)
    }

    #[test]
    fn a_vote_changes_only_if_a_majority_stays_up() {
        assert_eq!(after(&[1, 2], 3, false), Ok(vec![1, 2]));
        assert_eq!(after(&[1, 2], 2, false), Err(Objection::NoMajority { up: 1, voters: 2 }));
        assert_eq!(after(&[1, 2, 4], 4, true), Ok(vec![1, 2, 3, 4]));
        assert_eq!(after(&[1, 2, 3], 4, true), Err(Objection::Down));
    }
}
