//! Writes and read barriers, from any replica through the leader.

use std::time::Duration;

use openraft::ReadPolicy;
use openraft::errors::{ClientWriteError, RaftError};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::link::{CallError, Link, QUICK};
use crate::protocol::{Call, Rejection};
use crate::replica::Core;
use crate::state::{Command, Outcome, Refusal};
use crate::store::record;
use crate::types::Proposal;
use crate::{MAX_COMMAND_BYTES, Peer, RequestError};

/// Long enough for an election. It counts from the loss of the leader, so a lasting outage is refused at once.
const ELECTION_PATIENCE: Duration = Duration::from_secs(5);
const LEAST_PATIENCE: Duration = Duration::from_millis(300);
const RETRY_PAUSE: Duration = Duration::from_millis(25);

/// How long a leader that has just confirmed its majority gets to commit, and this replica to catch up.
const COMMIT_LIMIT: Duration = Duration::from_secs(5);

/// The most connections to the leader that are kept between requests.
const SPARE_LINKS: usize = 8;

/// A way to a leader that has just confirmed its majority.
pub(crate) struct Route {
    pub(crate) leader: u64,
    /// `None` when this replica is the leader.
    pub(crate) link: Option<Link>,
    read_index: u64,
}

impl Core {
    /// The command is only sent after a read barrier has passed, and is never sent again once it may have been
    /// taken. So `NoQuorum` means that nothing was done, and no outcome is that of a repeat.
    pub(crate) async fn write(&self, command: Command) -> Result<Outcome, RequestError> {
        if record::size(&command) > MAX_COMMAND_BYTES {
            return Err(RequestError::TooLarge);
        }
        // The format never falls, so only a copy of the state that refuses has to be brought up to date.
        let is_too_new = || command.log_format() > self.state().log_format();
        if is_too_new() && self.sync().await.map(|()| is_too_new())? {
            return Ok(Outcome::Refused(Refusal::LogFormat(command.log_format())));
        }
        let deadline = self.deadline();
        loop {
            let mut route = self.find_leader(deadline).await?;
            let result = match &mut route.link {
                Some(link) => link.call(route.leader, Call::Write(command.clone()), &[], COMMIT_LIMIT).await,
                None => self.propose(command.clone()).await.map_err(CallError::from),
            };
            match result {
                Ok((index, outcome)) => {
                    self.keep(route);
                    return self.catch_up(index).await.then_some(outcome).ok_or(RequestError::Uncertain);
                }
                Err(CallError::Rejected(Rejection::NotLeader)) => sleep(RETRY_PAUSE).await,
                Err(_) => return Err(RequestError::Uncertain),
            }
        }
    }

    pub(crate) async fn sync(&self) -> Result<(), RequestError> {
        let route = self.find_leader(self.deadline()).await?;
        let index = route.read_index;
        self.keep(route);
        self.catch_up(index).await.then_some(()).ok_or(RequestError::NoQuorum)
    }

    /// The leader's side of a read barrier.
    pub(crate) async fn read_index(&self) -> Result<u64, Rejection> {
        match timeout(QUICK, self.raft.ensure_linearizable(ReadPolicy::ReadIndex)).await {
            Ok(Ok(read)) => Ok(read.index()),
            _ => Err(Rejection::NotLeader),
        }
    }

    /// The leader's side of a write.
    pub(crate) async fn propose(&self, command: Command) -> Result<(u64, Outcome), Rejection> {
        match timeout(COMMIT_LIMIT, self.raft.client_write(Proposal(command))).await.map_err(Rejection::failed)? {
            Ok(written) => Ok((written.log_id.index, written.data)),
            Err(RaftError::APIError(ClientWriteError::ForwardToLeader(_))) => Err(Rejection::NotLeader),
            Err(error) => Err(Rejection::failed(error)),
        }
    }

    pub(crate) fn deadline(&self) -> Instant {
        (*self.last_led.lock() + ELECTION_PATIENCE).max(Instant::now() + LEAST_PATIENCE)
    }

    pub(crate) async fn find_leader(&self, deadline: Instant) -> Result<Route, RequestError> {
        while Instant::now() < deadline {
            if self.stopping.is_cancelled() {
                return Err(RequestError::Stopped);
            }
            if let Some(leader) = self.current_status().leader
                && let Ok(Ok(route)) = timeout_at(deadline, self.confirm(&leader)).await
            {
                return Ok(route);
            }
            sleep(RETRY_PAUSE).await;
        }
        Err(RequestError::NoQuorum)
    }

    async fn confirm(&self, leader: &Peer) -> Result<Route, CallError> {
        if leader.id == self.own.id {
            return Ok(Route { leader: leader.id, link: None, read_index: self.read_index().await? });
        }
        let spare = self.spare_links.lock().pop().filter(|link| link.address() == leader.address);
        let mut link = spare.unwrap_or_else(|| self.dialer.link(&leader.address));
        let read_index = link.call(leader.id, Call::ReadIndex, &[], QUICK).await?;
        Ok(Route { leader: leader.id, link: Some(link), read_index })
    }

    fn keep(&self, route: Route) {
        let mut spare = self.spare_links.lock();
        if spare.len() < SPARE_LINKS {
            spare.extend(route.link);
        }
    }

    async fn catch_up(&self, index: u64) -> bool {
        self.raft.wait(Some(COMMIT_LIMIT)).applied_index_at_least(Some(index), "catching up").await.is_ok()
    }
}
