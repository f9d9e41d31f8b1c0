//! What other nodes' answers mean for this one. Nothing here does I/O.

use gale_wire::frame::FrameError;
use gale_wire::tls::TlsError;

use super::founding::Standing;
use crate::link::CallError;
use crate::state::LOG_FORMAT;
use crate::{Entry, FatalError, Peer};

const OTHER_CLUSTER: &str = "it belongs to another cluster than this node's data folder; a node changes clusters by \
                             starting with an empty --data-dir";

/// Each address that was asked, with what came back.
pub(super) type Answers = Vec<(String, Result<Standing, CallError>)>;

/// One round of answers, and the node that asked.
pub(super) struct Survey<'a> {
    pub(super) answers: &'a Answers,
    pub(super) id: u64,
    pub(super) cluster: Option<u64>,
    pub(super) founders: &'a [String],
    pub(super) members: &'a [Peer],
    pub(super) entry: &'a Entry,
}

pub(super) fn standings(answers: &Answers) -> impl Iterator<Item = &Standing> {
    answers.iter().filter_map(|(_, answer)| answer.as_ref().ok())
}

impl Survey<'_> {
    /// The other nodes of this one's cluster that answered.
    pub(super) fn relatives(&self) -> impl Iterator<Item = &Standing> {
        let is_relative = |it: &&Standing| it.identity.cluster == self.cluster && it.identity.id != self.id;
        standings(self.answers).filter(|_| self.cluster.is_some()).filter(is_relative)
    }

    /// Fails if this node's own cluster cannot have it.
    pub(super) fn check_welcome(&self) -> Result<(), FatalError> {
        self.relatives().try_for_each(|relative| check_welcome(relative.has_removed_asker, relative.log_format))
    }

    /// The addresses of the voters that did not answer, if the others are no majority.
    pub(super) fn absent_majority(&self) -> Option<Vec<String>> {
        let voters = || self.members.iter().filter(|peer| peer.voter);
        let is_absent = |peer: &&Peer| standings(self.answers).all(|it| it.identity.id != peer.id);
        let absent: Vec<String> = voters().filter(is_absent).map(|peer| peer.address.clone()).collect();
        (!absent.is_empty() && 2 * absent.len() >= voters().count()).then_some(absent)
    }

    /// The mistakes in the set-up, each with the address at which it shows.
    pub(super) fn mistakes(&self) -> impl Iterator<Item = (&String, String)> {
        self.answers.iter().filter_map(|(address, answer)| Some((address, self.mistake(answer)?)))
    }

    /// Fails if a mistake is known to be this node's. Among founders, that takes a majority against it.
    pub(super) fn check_entry(&self) -> Result<(), FatalError> {
        let is_alone = self.relatives().next().is_none();
        let refusal = match self.entry {
            // A member's address may be in other hands for a while, as when that member has lost its data.
            Entry::Join(through) if !is_alone && self.members.iter().any(|peer| peer.address == *through) => None,
            Entry::Join(through) => self.mistakes().find(|(address, _)| *address == through),
            Entry::Found(list) => {
                let foreign =
                    self.mistakes().filter(|(address, cause)| list.contains(address) && cause == OTHER_CLUSTER);
                foreign.into_iter().nth(list.len() / 2).filter(|_| is_alone)
            }
        };
        refusal.map_or(Ok(()), |(address, cause)| Err(FatalError::Join { address: address.clone(), cause }))
    }

    fn mistake(&self, answer: &Result<Standing, CallError>) -> Option<String> {
        match answer {
            Err(CallError::Connect(
                error @ (TlsError::SecretMismatch
                | TlsError::NotAPeer(_)
                | TlsError::Greeting(FrameError::Version { .. })),
            )) if matches!(self.entry, Entry::Join(_)) => Some(error.to_string()),
            Err(_) => None,
            Ok(other) => match (self.cluster, other.identity.cluster) {
                (Some(own), Some(theirs)) if own != theirs => Some(OTHER_CLUSTER.to_owned()),
                (None, None) if !self.founders.is_empty() && other.founders != self.founders => Some(format!(
                    "its --peers are {:?} and this node's are {:?}; make them alike",
                    other.founders, self.founders
                )),
                _ => None,
            },
        }
    }
}

/// Fails if a cluster has removed this node, or has a log format that this build cannot read.
pub(super) fn check_welcome(is_removed: bool, log_format: u16) -> Result<(), FatalError> {
    match log_format {
        _ if is_removed => Err(FatalError::Removed),
        needed if needed > LOG_FORMAT => Err(FatalError::Outdated { needed }),
        _ => Ok(()),
    }
}
