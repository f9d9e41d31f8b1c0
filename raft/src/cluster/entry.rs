//! A node's way into its cluster: found it, join it, or see that it is a member already and stays one.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures_util::future::join_all;
use openraft::BasicNode;
use openraft::errors::{InitializeError, RaftError};
use tokio::time::{Instant, sleep};

use super::admission::{ADMIT_LIMIT, is_seated};
use super::founding::{Poll, Standing, Step, random_id};
use super::survey::{Answers, Survey, check_welcome, standings};
use crate::link::{CallError, Link, QUICK};
use crate::protocol::{Call, Rejection, Request};
use crate::replica::Core;
use crate::{Entry, FatalError, Peer};

/// How long founders wait for all of their number before a majority goes ahead. The rest join when they start.
const GRACE: Duration = Duration::from_secs(1);

/// The pause between tries is a tenth of the time spent so far, within these bounds.
const LEAST_PAUSE: Duration = Duration::from_millis(20);
const MOST_PAUSE: Duration = Duration::from_millis(500);

/// How often a member looks at whether it still is one.
const WATCH_INTERVAL: Duration = Duration::from_millis(250);

impl Core {
    /// Makes this node a member with its present address and role, and then runs for as long as it may be one.
    pub(crate) async fn belong(&self, entry: &Entry) -> Result<(), FatalError> {
        let start = Instant::now();
        let mut newcomer = Newcomer { core: self, entry, links: BTreeMap::new(), said: BTreeSet::new() };
        while !newcomer.try_to_enter(start.elapsed() > GRACE).await? {
            sleep((start.elapsed() / 10).clamp(LEAST_PAUSE, MOST_PAUSE)).await;
        }
        loop {
            let state = self.state();
            check_welcome(state.is_removed(self.own.id), state.log_format())?;
            newcomer.answer_recall().await?;
            sleep(WATCH_INTERVAL).await;
            if self.current_status().leader.is_none() {
                newcomer.look_around(false).await?;
            } else {
                *self.absent_majority.lock() = None;
                newcomer.links.clear();
            }
        }
    }

    /// This node's answer to a founder, or to any node that asks who it is.
    pub(crate) async fn respond(&self, asker: u64, step: Step) -> Result<Standing, FatalError> {
        let state = self.state();
        Ok(Standing {
            identity: self.identity.update(|identity| identity.pledge.take(step)).await?,
            address: self.own.address.clone(),
            founders: self.founders.clone(),
            leader: self.current_status().leader,
            has_removed_asker: state.is_removed(asker),
            log_format: state.log_format(),
        })
    }

    pub(super) async fn ask(&self, link: &mut Link, step: Step) -> Result<Standing, CallError> {
        if link.address() == self.own.address {
            return Ok(self.respond(self.own.id, step).await.map_err(Rejection::failed)?);
        }
        link.send(&Request::Anyone { asker: self.own.id, step }, &[], QUICK).await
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
        // The member that a wiped node first joined through may have gone since.
        if grace_is_over
            && core.founders.is_empty()
            && core.identity.cluster().is_none()
            && let Some(caller) = self.caller_with_majority().await
        {
            self.links.insert(caller.clone(), core.dialer.link(&caller));
        }
        let (answers, their_leader) = self.look_around(true).await?;
        if core.identity.cluster().is_none() {
            let found = standings(&answers).find_map(|it| it.identity.cluster);
            let cluster = if found.is_some() { found } else { self.found(&answers, !grace_is_over).await? };
            let Some(cluster) = cluster else { return Ok(false) };
            core.identity.adopt(cluster).await?;
        }
        self.start_from_charter().await?;
        if is_seated(&core.committed_membership(), &core.state().with_role(&core.own)) {
            return Ok(true);
        }

        let Some(leader) = core.current_status().leader.or(their_leader) else {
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

    /// Asks every node that this one knows of where it stands, and acts on what is wrong.
    async fn look_around(&mut self, is_entering: bool) -> Result<(Answers, Option<Peer>), FatalError> {
        let core = self.core;
        let members = core.current_status().members;
        let known = members.iter().filter(|peer| peer.voter).map(|peer| &peer.address);
        for address in known.chain(self.entry.addresses()).chain(&core.founders) {
            self.links.entry(address.clone()).or_insert_with_key(|address| core.dialer.link(address));
        }
        let answers = self.poll(Step::Ask).await;
        // A node that has no cluster yet is about to take that of whoever answers.
        let cluster = core.identity.cluster().or_else(|| standings(&answers).find_map(|it| it.identity.cluster));
        let (id, founders, entry) = (core.own.id, &core.founders[..], self.entry);
        let survey = Survey { answers: &answers, id, cluster, founders, members: &members, entry };
        survey.check_welcome()?;
        if is_entering {
            survey.check_entry()?;
        }
        for (address, cause) in survey.mistakes() {
            self.warn(format!("cannot form a cluster with the node at {address}: {cause}"));
        }
        *core.absent_majority.lock() = survey.absent_majority();
        let leader = survey.relatives().find_map(|it| it.leader.clone());
        Ok((answers, leader))
    }

    /// A node that began as a cluster of one has no other address on its command line. If its cluster has grown and
    /// it has then lost its data, it only learns of that cluster by being called.
    async fn answer_recall(&mut self) -> Result<(), FatalError> {
        let Some(caller) = self.caller_with_majority().await else { return Ok(()) };
        let is_alone = self.entry.addresses().is_empty() && self.core.current_status().members.len() == 1;
        if is_alone && self.core.state().is_unused() {
            return Err(FatalError::Recalled { through: caller });
        }
        self.warn(format!("refusing the node at {caller}, whose cluster has a member at this node's address"));
        Ok(())
    }

    /// A node of a working cluster that has called this one, and taken it for an earlier node at its address.
    async fn caller_with_majority(&self) -> Option<String> {
        let caller = self.core.foreign_caller.lock().take()?;
        let standing = self.core.ask(&mut self.core.dialer.link(&caller), Step::Ask).await.ok()?;
        (standing.leader.is_some() && standing.identity.cluster != self.core.identity.cluster()).then_some(caller)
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
