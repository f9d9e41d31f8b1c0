//! The decisions that Raft replicates, and the commands that change them. Nothing here does I/O or reads a clock.

mod apply;
mod change;
mod checkpoint;
mod command;
mod former;
mod history;
mod record;
mod restore;
mod roster;
mod security;
mod steps;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use gale_wire::worker::{Directive, WorkerId};
use serde::{Deserialize, Serialize};

pub use change::{Change, Changes, Intent, Method, Stage, Step, Trial};
pub use checkpoint::{Checkpoint, Facts, KEPT_FOR, Kept, LONGEST_CHAIN, Origin, Piece, Share};
pub use command::{Command, Outcome, Refusal};
pub use former::Former;
pub use history::{History, Version};
pub use record::{
    Blob, Exit, Figures, Listener, PlacedError, Process, Seat, Site, Spec, Status, Submission, TopologyRecord,
};
pub use restore::RestoreStep;
pub use roster::{FIRST_LOG_FORMAT, LOG_FORMAT, Marks, NODE_STOPPED, RosterCommand};
pub use security::{Security, SecurityCommand, SecurityRefusal, StoredSecret};

/// Everything that the nodes agree on. A clone shares the large parts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ClusterState {
    /// The nodes, by name.
    pub members: BTreeMap<String, Member>,
    /// What else is known about them.
    roster: roster::Roster,
    /// The topologies of a restore that is under way, each after its name.
    restoring: Vec<(String, Arc<TopologyRecord>)>,
    /// The topologies, by id.
    pub topologies: BTreeMap<String, Arc<TopologyRecord>>,
    /// The states of killed topologies, by name.
    pub kept: BTreeMap<String, Arc<Kept>>,
    /// Revoked tokens, and topologies' secrets.
    pub security: Arc<Security>,
    /// How many topologies were ever submitted. Each id holds its own number.
    submitted: u64,
    /// The placements that were last given up, newest first.
    former: VecDeque<Arc<Former>>,
    /// The latest topologies to be removed, oldest first.
    removed: VecDeque<Arc<Removed>>,
}

/// A node that has made itself known.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Member {
    /// Unique in the cluster.
    pub name: String,
    /// Its Raft id, which lasts as long as its data folder.
    pub id: u64,
    /// The host name or IP address at which others reach it, an IPv6 address in brackets.
    pub host: String,
    /// The `host:port` of its peer listener.
    pub peer: String,
    /// The port of its HTTP API.
    pub http_port: u16,
}

/// What is remembered of a removed topology, so that its last workers clean up and earlier ones do not.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Removed {
    id: String,
    request: String,
    incarnations: Vec<u64>,
    checkpoint: u64,
}

impl ClusterState {
    /// The topology with this id or, failing that, this name.
    pub fn find(&self, id_or_name: &str) -> Option<&Arc<TopologyRecord>> {
        self.topologies.get(id_or_name).or_else(|| self.named(id_or_name))
    }

    /// The topology with this name.
    pub fn named(&self, name: &str) -> Option<&Arc<TopologyRecord>> {
        self.topologies.values().find(|record| record.topology().name == name)
    }

    /// The topology and the spout that serve a DRPC function.
    pub fn serving(&self, function: &str) -> Option<(&TopologyRecord, &gale_topology::Component)> {
        self.topologies.values().find_map(|record| {
            let (_, spout) = record.topology().functions().find(|(name, _)| *name == function)?;
            Some((&**record, spout))
        })
    }

    /// The id that was given to the submission with this [`Submission::request`], even if it has just been removed.
    pub fn submitted_as(&self, request: &str) -> Option<&str> {
        let present = self
            .topologies
            .values()
            .flat_map(|record| record.changes.history.iter().map(|version| (&version.submission.request, &record.id)));
        let removed = self.removed.iter().map(|removed| (&removed.request, &removed.id));
        present.chain(removed).find(|(known, _)| *known == request).map(|(_, id)| id.as_str())
    }

    /// What a worker should be doing, or `None` while this replica knows too little to say.
    pub fn directive(&self, worker: &WorkerId) -> Option<Directive> {
        let Some(record) = self.topologies.get(&worker.topology) else {
            return self.directive_without_topology(worker);
        };
        if let Some(process) = record.standby().and_then(|next| next.process(worker)) {
            return process.listener.is_some().then_some(Directive::StandBy);
        }
        match record.process(worker) {
            Some(_) if !record.status.wants_workers() => Some(Directive::Stop),
            Some(process) => process.listener.is_some().then(|| Directive::Run(record.plan())),
            None => (worker.incarnation <= record.last_incarnation).then_some(Directive::Fenced),
        }
    }

    fn directive_without_topology(&self, worker: &WorkerId) -> Option<Directive> {
        let was_current = |removed: &&Arc<Removed>| {
            removed.id == worker.topology && removed.incarnations.contains(&worker.incarnation)
        };
        if let Some(removed) = self.removed.iter().find(was_current) {
            return Some(Directive::Removed { checkpoint: removed.checkpoint });
        }
        self.is_gone(&worker.topology).then_some(Directive::Fenced)
    }

    /// Whether this id has been removed, as opposed to being present or not having reached this replica yet.
    pub fn is_gone(&self, id: &str) -> bool {
        let number = id.rsplit('-').nth(1).and_then(|number| number.parse::<u64>().ok());
        !self.topologies.contains_key(id) && number.is_none_or(|number| number <= self.submitted)
    }
}
