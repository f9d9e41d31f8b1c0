//! How founders that have never met agree on exactly one cluster. Nothing here does I/O.
//!
//! Raft cannot start without a list of ids, and ids are random. So the founders first choose that list, the
//! charter, by one round of Paxos: any two majorities share a founder, who remembers what it accepted.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::store::Identity;
use crate::{FatalError, Peer};

/// A random number that JSON readers keep exact.
pub(crate) fn random_id() -> Result<u64, FatalError> {
    Ok(u64::from_be_bytes(gale_wire::secret::random().map_err(FatalError::raft)?) >> (64 - f64::MANTISSA_DIGITS))
}

/// A new cluster's id, and its first voters with their addresses.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Charter {
    pub(crate) cluster: u64,
    pub(crate) voters: BTreeMap<u64, String>,
}

/// Orders attempts at founding.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Ballot {
    round: u64,
    proposer: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Step {
    /// Changes nothing.
    Ask,
    /// Asks for a promise to accept no lower ballot.
    Prepare(Ballot),
    Accept(Ballot, Charter),
}

/// What a founder has promised and accepted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Pledge {
    promised: Ballot,
    accepted: Option<(Ballot, Charter)>,
}

impl Pledge {
    pub(crate) fn take(&mut self, step: Step) {
        match step {
            Step::Ask => {}
            Step::Prepare(ballot) => self.promised = self.promised.max(ballot),
            Step::Accept(ballot, charter) if ballot >= self.promised => {
                *self = Self { promised: ballot, accepted: Some((ballot, charter)) };
            }
            Step::Accept(..) => {}
        }
    }

    pub(crate) fn charter(&self) -> Option<&Charter> {
        self.accepted.as_ref().map(|(_, charter)| charter)
    }
}

/// A node's answer to any step.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Standing {
    pub(crate) identity: Identity,
    pub(crate) address: String,
    /// Its list of founders, in order. Empty if it may not found a cluster.
    pub(crate) founders: Vec<String>,
    pub(crate) leader: Option<Peer>,
    pub(crate) has_removed_asker: bool,
    pub(crate) log_format: u16,
}

/// The answers to one step from founders that have no cluster yet.
pub(crate) struct Poll<'a> {
    /// By id, since two addresses may lead to one node.
    answers: BTreeMap<u64, &'a Standing>,
    founders: usize,
}

impl<'a> Poll<'a> {
    pub(crate) fn new(founders: &[String], answers: impl IntoIterator<Item = &'a Standing>) -> Self {
        let counted = answers.into_iter().filter(|it| it.identity.cluster.is_none() && it.founders == founders);
        Self { answers: counted.map(|it| (it.identity.id, it)).collect(), founders: founders.len() }
    }

    /// After `Ask`: the ballot with which to go ahead. Only the lowest id does, so that attempts rarely collide.
    pub(crate) fn ballot(&self, own: u64, wait_for_all: bool) -> Option<Ballot> {
        let enough = if wait_for_all { self.answers.len() == self.founders } else { self.is_majority(|_| true) };
        let round = self.pledges().map(|pledge| pledge.promised.round).max()? + 1;
        (enough && self.answers.keys().next() == Some(&own)).then_some(Ballot { round, proposer: own })
    }

    /// After `Prepare`: the charter to propose. One that may already have been chosen comes before a new one.
    pub(crate) fn charter(&self, ballot: Ballot, new_cluster: u64) -> Option<Charter> {
        let latest = self.pledges().filter_map(|pledge| pledge.accepted.as_ref()).max_by_key(|(ballot, _)| *ballot);
        self.is_majority(|pledge| pledge.promised == ballot).then(|| match latest {
            Some((_, charter)) => charter.clone(),
            None => Charter {
                cluster: new_cluster,
                voters: self.answers.iter().map(|(id, it)| (*id, it.address.clone())).collect(),
            },
        })
    }

    /// After `Accept`: whether the charter is chosen.
    pub(crate) fn is_chosen(&self, ballot: Ballot) -> bool {
        self.is_majority(|pledge| pledge.accepted.as_ref().is_some_and(|(accepted, _)| *accepted == ballot))
    }

    fn pledges(&self) -> impl Iterator<Item = &'a Pledge> {
        self.answers.values().map(|it| &it.identity.pledge)
    }

    fn is_majority(&self, counts: impl Fn(&Pledge) -> bool) -> bool {
        self.pledges().filter(|pledge| counts(pledge)).count() > self.founders / 2
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn founders(count: u64) -> (Vec<String>, Vec<Standing>) {
        let list: Vec<_> = (0..count).map(|id| format!("host{id}:1")).collect();
        let standing = |id| Standing {
            identity: Identity { id, ..Identity::default() },
            founders: list.clone(),
            ..Standing::default()
        };
        (list.clone(), (0..count).map(standing).collect())
    }

    #[test]
    fn only_a_majority_of_distinct_fresh_founders_with_one_list_goes_ahead() {
        let (list, mut nodes) = founders(3);
        assert!(Poll::new(&list, &nodes).ballot(0, true).is_some());
        assert!(Poll::new(&list, &nodes).ballot(1, true).is_none());
        assert!(Poll::new(&list, &nodes[..2]).ballot(0, true).is_none());
        assert!(Poll::new(&list, &nodes[..2]).ballot(0, false).is_some());
        assert!(Poll::new(&list, [&nodes[0], &nodes[0]]).ballot(0, false).is_none());
        nodes[1].founders.pop();
        nodes[2].identity.cluster = Some(7);
        assert!(Poll::new(&list, &nodes).ballot(0, false).is_none());
    }

    #[test]
    fn racing_founders_with_lost_messages_never_choose_two_charters() {
        let mut contested = 0;
        for seed in 0..300 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (list, mut nodes) = founders(3 + seed % 3);
            let mut next_steps = vec![Step::Ask; nodes.len()];
            let mut chosen = Vec::new();
            for turn in 0..200 {
                let own = random.usize(..nodes.len());
                let step = next_steps[own].clone();
                let mut answers = Vec::new();
                for node in &mut nodes {
                    if random.u8(..4) > 0 {
                        node.identity.pledge.take(step.clone());
                        answers.extend((random.u8(..5) > 0).then(|| node.clone()));
                    }
                }
                let poll = Poll::new(&list, &answers);
                let next = match step {
                    Step::Ask => poll.ballot(own as u64, false).map(Step::Prepare),
                    Step::Prepare(ballot) => poll.charter(ballot, turn).map(|charter| Step::Accept(ballot, charter)),
                    Step::Accept(ballot, charter) => {
                        chosen.extend(poll.is_chosen(ballot).then_some(charter));
                        None
                    }
                };
                next_steps[own] = next.unwrap_or(Step::Ask);
            }
            assert!(chosen.windows(2).all(|pair| pair[0] == pair[1]), "seed {seed}: {chosen:?}");
            contested += usize::from(chosen.len() > 1);
        }
        assert!(contested > 100, "only {contested} runs chose more than once");
    }
}
