//! The nodes: who they are, what operators have decided about them, and which commands all of them can read.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{ClusterState, Command, Member, Outcome, Refusal};
use crate::Peer;

/// The newest set of commands that this build reads. Raise it with a new command, and say so in
/// [`Command::log_format`].
pub const LOG_FORMAT: u16 = 2;

/// The format that a cluster starts with.
pub const FIRST_LOG_FORMAT: u16 = 1;

/// The exit cause of a worker whose node was stopped or removed on purpose.
pub const NODE_STOPPED: &str = "its node was stopped";

/// What is known about nodes beyond their addresses.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Roster {
    /// By name, so that they outlast a wiped data folder.
    marks: BTreeMap<String, Marks>,
    /// The ids that may never be members again.
    removed: BTreeSet<u64>,
    log_format: u16,
}

/// What is known about one node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Marks {
    /// An operator wants no workers on it.
    pub drained: bool,
    /// It has said that it is stopping, and has not started since.
    pub stopped: bool,
    /// Whether it votes, if an operator has overruled its `--role`.
    pub voter: Option<bool>,
    /// The newest log format that it offers, or 0 until it has said.
    pub log_format: u16,
}

/// A change to what is known about nodes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum RosterCommand {
    /// A node that has registered says how it was started.
    Started {
        /// The node.
        id: u64,
        /// Its `--role`.
        voter: bool,
        /// The newest log format that it offers.
        log_format: u16,
    },
    /// A node is stopping with its workers.
    Stopping {
        /// The node.
        id: u64,
        /// Milliseconds since 1970.
        at_millis: u64,
    },
    /// Closes a node to workers, or opens it again.
    Drain {
        /// The node.
        id: u64,
        /// Whether it is closed.
        drained: bool,
    },
    /// Overrules a node's `--role`, until it is started with this one.
    Role {
        /// The node.
        id: u64,
        /// Whether it votes.
        voter: bool,
    },
    /// Forgets a node that has no vote, and gives up its workers.
    Remove {
        /// The node.
        id: u64,
        /// Milliseconds since 1970.
        at_millis: u64,
    },
    /// More nodes have been seen to share a component's paths.
    Extend {
        /// The topology's id.
        topology: String,
        /// The request that made the version which was looked at.
        request: String,
        /// The component's id.
        component: String,
        /// The nodes' names.
        nodes: BTreeSet<String>,
    },
    /// Moves on to this log format, if every node offers it.
    RaiseFormat(u16),
}

impl From<RosterCommand> for Command {
    fn from(command: RosterCommand) -> Self {
        Self::Roster(command)
    }
}

impl Command {
    /// The log format that brought this command. It is refused until the cluster has that format.
    pub fn log_format(&self) -> u16 {
        if matches!(self, Self::Restore(_)) { 2 } else { FIRST_LOG_FORMAT }
    }
}

impl ClusterState {
    /// What is known about the node with this name.
    pub fn marks(&self, node: &str) -> Marks {
        self.roster.marks.get(node).copied().unwrap_or_default()
    }

    /// Whether the node with this name is neither drained nor stopping.
    pub fn takes_workers(&self, node: &str) -> bool {
        let marks = self.marks(node);
        !marks.drained && !marks.stopped
    }

    /// The node with this id, once it has registered.
    pub fn member(&self, id: u64) -> Option<&Member> {
        self.members.values().find(|member| member.id == id)
    }

    /// Whether this id has been removed or replaced.
    pub fn is_removed(&self, id: u64) -> bool {
        self.roster.removed.contains(&id)
    }

    /// Which commands the log may hold. It never falls.
    pub fn log_format(&self) -> u16 {
        self.roster.log_format.max(FIRST_LOG_FORMAT)
    }

    /// The newest log format that all of these nodes offer.
    pub(crate) fn common_format(&self, ids: impl IntoIterator<Item = u64>) -> u16 {
        let offer = |id| self.member(id).map_or(0, |member| self.marks(&member.name).log_format);
        ids.into_iter().map(offer).min().unwrap_or(0)
    }

    /// A node as it asks to be seated, with the role that an operator has given it.
    pub(crate) fn with_role(&self, peer: &Peer) -> Peer {
        let known = self.member(peer.id).or_else(|| self.members.values().find(|member| member.peer == peer.address));
        Peer { voter: known.and_then(|member| self.marks(&member.name).voter).unwrap_or(peer.voter), ..peer.clone() }
    }

    pub(super) fn register(&mut self, member: Member) -> Result<Outcome, Refusal> {
        // The same id is a renamed or moved node, and the same address a wiped one.
        let is_replaced = |known: &Member| known.id == member.id || known.peer == member.peer;
        if let Some(other) = self.members.get(&member.name).filter(|known| !is_replaced(known)) {
            return Err(Refusal::NodeNameTaken { name: member.name, peer: other.peer.clone() });
        }
        if self.is_removed(member.id) {
            return Err(Refusal::NodeRemoved);
        }
        // A known node at another's address has not been wiped, and that other may only have moved.
        let (is_new, mut marks) = (self.member(member.id).is_none(), Marks::default());
        for (name, known) in self.members.extract_if(.., |_, known| is_replaced(known)) {
            let earlier = self.roster.marks.remove(&name).filter(|_| is_new || known.id == member.id);
            marks = earlier.unwrap_or(marks);
            self.roster.removed.extend(is_new.then_some(known.id));
        }
        self.roster.marks.insert(member.name.clone(), Marks { stopped: false, log_format: 0, ..marks });
        self.members.insert(member.name.clone(), member);
        Ok(Outcome::Done)
    }

    pub(super) fn change_roster(&mut self, command: RosterCommand) -> Result<Outcome, Refusal> {
        match command {
            RosterCommand::Started { id, voter, log_format } => {
                let marks = self.marks_of(id)?;
                (marks.voter, marks.log_format) = (marks.voter.filter(|given| *given != voter), log_format);
            }
            RosterCommand::Stopping { id, at_millis } => {
                self.marks_of(id)?.stopped = true;
                self.give_up_workers(id, at_millis);
            }
            RosterCommand::Drain { id, drained } => self.marks_of(id)?.drained = drained,
            RosterCommand::Role { id, voter } => self.marks_of(id)?.voter = Some(voter),
            RosterCommand::Remove { id, at_millis } => {
                self.give_up_workers(id, at_millis);
                self.members.retain(|_, member| member.id != id);
                self.roster.marks.retain(|name, _| self.members.contains_key(name));
                self.roster.removed.insert(id);
            }
            RosterCommand::Extend { topology, request, component, nodes } => {
                let record = self.running(&topology)?;
                let submission = Some(&mut record.submission).filter(|submission| submission.request == request);
                let site = submission.and_then(|submission| Arc::make_mut(submission).sites.get_mut(&component));
                site.ok_or(Refusal::Stale)?.nodes.extend(nodes);
            }
            RosterCommand::RaiseFormat(format) => {
                let common = self.common_format(self.members.values().map(|member| member.id));
                self.roster.log_format = self.roster.log_format.max(format.min(common));
            }
        }
        Ok(Outcome::Done)
    }

    fn marks_of(&mut self, id: u64) -> Result<&mut Marks, Refusal> {
        let name = self.member(id).ok_or(Refusal::Stale)?.name.clone();
        Ok(self.roster.marks.entry(name).or_default())
    }

    fn give_up_workers(&mut self, id: u64, at_millis: u64) {
        let name = self.member(id).map(|member| member.name.as_str());
        let seats = self.generations().flat_map(|record| record.workers());
        let workers: Vec<_> = seats.filter(|(_, node, _)| Some(*node) == name).filter_map(|seat| seat.2).collect();
        for worker in workers {
            // It is refused for a topology that has ended, whose workers are on their way out already.
            self.apply(Command::Vacate { worker, cause: NODE_STOPPED.to_owned(), at_millis });
        }
    }
}
