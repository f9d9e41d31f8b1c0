//! A starting node's way into its cluster: found it, join it, or see that it is a member already.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures_util::future::join_all;
use gale_wire::frame::FrameError;
use gale_wire::tls::TlsError;
use openraft::BasicNode;
use openraft::errors::{InitializeError, RaftError};
use tokio::time::{Instant, sleep};

use super::admission::{ADMIT_LIMIT, is_seated};
use super::founding::{Poll, Standing, Step, random_id};
use crate::link::{CallError, Link, QUICK};
use crate::protocol::{Call, Rejection, Request};
use crate::replica::Core;
use crate::{Entry, FatalError};

/// How long founders wait for all of their number before a majority goes ahead. The rest join when they start.
const GRACE: Duration = Duration::from_secs(1);

/// The pause between tries is a tenth of the time spent so far, within these bounds.
const LEAST_PAUSE: Duration = Duration::from_millis(20);
const MOST_PAUSE: Duration = Duration::from_millis(500);

type Answers = Vec<(String, Result<Standing, CallError>)>;

impl Core {
    /// Returns once this node is a member with its present address and role.
    pub(crate) async fn enter(&self, entry: &Entry) -> Result<(), FatalError> {
        let start = Instant::now();
        let mut newcomer = Newcomer { core: self, entry, links: BTreeMap::new(), said: BTreeSet::new() };
        while !newcomer.try_to_enter(start.elapsed() > GRACE).await? {
            sleep((start.elapsed() / 10).clamp(LEAST_PAUSE, MOST_PAUSE)).await;
        }
        Ok(())
    }

    /// This node's answer to a founder, or to any node that asks who it is.
    pub(crate) async fn respond(&self, step: Step) -> Result<Standing, FatalError> {
        Ok(Standing {
            identity: self.identity.update(|identity| identity.pledge.take(step)).await?,
            address: self.own.address.clone(),
            founders: self.founders.clone(),
            leader: self.current_status().leader,
        })
    }

    pub(super) async fn ask(&self, link: &mut Link, step: Step) -> Result<Standing, CallError> {
        if link.address() == self.own.address {
            return Ok(self.respond(step).await.map_err(Rejection::failed)?);
        }
        link.send(&Request::Anyone(step), &[], QUICK).await
    }
}

struct Newcomer<'a> {
    core: &'a Core,
    entry: &'a Entry,
    links: BTreeMap<String, Link>,
    /// What has been logged, so that each try does not repeat it.
    said: BTreeSet<String>,
}

impl Newcomer<'_> {
    async fn try_to_enter(&mut self, grace_is_over: bool) -> Result<bool, FatalError> {
        let core = self.core;
        let known = core.current_status().members.into_iter().filter(|peer| peer.voter).map(|peer| peer.address);
        for address in known.chain(self.entry.addresses().iter().chain(&core.founders).cloned()) {
            self.links.entry(address).or_insert_with_key(|address| core.dialer.link(address));
        }
        let answers = self.poll(Step::Ask).await;
        self.review(&answers)?;

        if core.identity.cluster().is_none() {
            let found = standings(&answers).find_map(|it| it.identity.cluster);
            let cluster = if found.is_some() { found } else { self.found(&answers, !grace_is_over).await? };
            let Some(cluster) = cluster else { return Ok(false) };
            core.identity.adopt(cluster).await?;
        }
        self.start_from_charter().await?;
        if is_seated(&core.committed_membership(), &core.own) {
            return Ok(true);
        }

        let relatives = standings(&answers).filter(|it| it.identity.cluster == core.identity.cluster());
        let leaders = relatives.filter_map(|it| it.leader.clone());
        let Some(leader) = core.current_status().leader.into_iter().chain(leaders).next() else {
            if grace_is_over {
                self.warn("waiting to join the cluster, which needs more than half of its voters to be up".to_owned());
            }
            return Ok(false);
        };
        let admitted = if leader.id == core.own.id {
            core.admit(&core.own).await.map_err(CallError::from)
        } else {
            core.dialer.link(&leader.address).call(leader.id, Call::Admit(core.own.clone()), &[], ADMIT_LIMIT).await
        };
        if let Err(error) = &admitted {
            self.warn(format!("the leader at {} has not taken this node in yet: {error}", leader.address));
        }
        Ok(admitted.is_ok())
    }

    async fn poll(&mut self, step: Step) -> Answers {
        let (core, step) = (self.core, &step);
        let asks = self.links.iter_mut().map(|(address, link)| async move {
            let answer = core.ask(link, step.clone()).await;
            (address.clone(), answer)
        });
        join_all(asks).await
    }

    /// Names mistakes in the set-up. Among founders there is no telling whose they are, so only a joiner gives up.
    fn review(&mut self, answers: &Answers) -> Result<(), FatalError> {
        let (cluster, founders) = (self.core.identity.cluster(), &self.core.founders);
        for (address, answer) in answers {
            let cause = match answer {
                Err(CallError::Connect(
                    error @ (TlsError::SecretMismatch
                    | TlsError::NotAPeer(_)
                    | TlsError::Greeting(FrameError::Version { .. })),
                )) if matches!(self.entry, Entry::Join(_)) => error.to_string(),
                Err(_) => continue,
                Ok(other) => match (cluster, other.identity.cluster) {
                    (Some(own), Some(theirs)) if own != theirs => {
                        "it belongs to another cluster than this node's data folder; a node changes clusters by \
                         starting with an empty --data-dir"
                            .to_owned()
                    }
                    (None, None) if !founders.is_empty() && other.founders != *founders => {
                        format!(
                            "its --peers are {:?} and this node's are {founders:?}; make them alike",
                            other.founders
                        )
                    }
                    _ => continue,
                },
            };
            if matches!(self.entry, Entry::Join(through) if through == address) {
                return Err(FatalError::Join { address: address.clone(), cause });
            }
            self.warn(format!("cannot form a cluster with the node at {address}: {cause}"));
        }
        Ok(())
    }

    /// Returns the new cluster's id if this node got a charter chosen.
    async fn found(&mut self, asked: &Answers, wait_for_all: bool) -> Result<Option<u64>, FatalError> {
        let founders = &self.core.founders;
        if founders.is_empty() {
            return Ok(None);
        }
        let Some(ballot) = Poll::new(founders, standings(asked)).ballot(self.core.own.id, wait_for_all) else {
            if !wait_for_all {
                self.warn(format!("waiting for more than half of the founders: {}", founders.join(", ")));
            }
            return Ok(None);
        };
        // The next steps should neither wait for the absent nor bind a node that has another list.
        let takes_part = |answer: &Result<Standing, _>| answer.as_ref().is_ok_and(|it| it.founders == *founders);
        self.links.retain(|address, _| asked.iter().any(|(asked, answer)| asked == address && takes_part(answer)));
        let prepared = self.poll(Step::Prepare(ballot)).await;
        let Some(charter) = Poll::new(founders, standings(&prepared)).charter(ballot, random_id()?) else {
            return Ok(None);
        };
        let cluster = charter.cluster;
        let accepted = self.poll(Step::Accept(ballot, charter)).await;
        Ok(Poll::new(founders, standings(&accepted)).is_chosen(ballot).then_some(cluster))
    }

    /// Any founder that holds the chosen charter may start Raft from it, since all hold the same one.
    async fn start_from_charter(&self) -> Result<(), FatalError> {
        let (raft, identity) = (&self.core.raft, self.core.identity.get());
        let charter = identity.pledge.charter().filter(|charter| Some(charter.cluster) == identity.cluster);
        let Some(charter) = charter.filter(|charter| charter.voters.contains_key(&identity.id)) else { return Ok(()) };
        if raft.is_initialized().await.map_err(FatalError::raft)? {
            return Ok(());
        }
        let voters: BTreeMap<_, _> =
            charter.voters.iter().map(|(id, address)| (*id, BasicNode::new(address))).collect();
        match raft.initialize(voters).await {
            Ok(()) | Err(RaftError::APIError(InitializeError::NotAllowed(_))) => Ok(()),
            Err(error) => Err(FatalError::raft(error)),
        }
    }

    fn warn(&mut self, message: String) {
        const MOST_REMEMBERED: usize = 100;
        if self.said.len() == MOST_REMEMBERED {
            self.said.clear();
        }
        if self.said.insert(message.clone()) {
            tracing::warn!("{message}");
        }
    }
}

fn standings(answers: &Answers) -> impl Iterator<Item = &Standing> {
    answers.iter().filter_map(|(_, answer)| answer.as_ref().ok())
}
