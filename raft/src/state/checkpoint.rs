//! A topology's last checkpoint, and the state that outlives a killed topology.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use gale_topology::{Executor, Placement, Topology};
use serde::{Deserialize, Serialize};

use super::{ClusterState, Refusal, Status, TopologyRecord};

/// The most blobs in one worker's chain.
pub const LONGEST_CHAIN: usize = 512;

/// How long the state of a killed topology is kept.
pub const KEPT_FOR: Duration = Duration::from_secs(7 * 24 * 3600);

/// One blob of a checkpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Piece {
    /// The SHA-256 of its content.
    pub hash: [u8; 32],
    /// Its length in bytes.
    pub size: u64,
}

/// What one worker adds to a checkpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Share {
    /// Its blob.
    pub piece: Piece,
    /// Whether this starts the worker's chain anew.
    pub full: bool,
}

/// What is known about a checkpoint, apart from its blobs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Facts {
    /// Counts from 1. It is 0 for state that another topology made.
    pub number: u64,
    /// The components whose state a later topology must take over.
    pub stateful: BTreeSet<String>,
    /// When it was completed, in milliseconds since 1970.
    pub at_millis: u64,
    /// How long the slowest worker took.
    pub took_micros: u64,
    /// The longest that a task stopped for it.
    pub pause_micros: u64,
}

/// All that is needed to return to one moment.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checkpoint {
    /// Its number, components and timings.
    pub facts: Facts,
    /// For each worker, its last full blob and the changes since.
    pub chains: Vec<Vec<Piece>>,
    /// The executors that saved each chain. It is empty if they were another topology's.
    pub makers: Vec<Vec<Executor>>,
    /// Whether sinks may still have to commit what they staged for it.
    pub commits: bool,
    /// The components whose state in the chains has been given up.
    pub dropped: BTreeSet<String>,
}

/// The last checkpoint of a topology that was killed before it finished.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Kept {
    /// The id that the topology had.
    pub id: String,
    /// Its state.
    pub checkpoint: Arc<Checkpoint>,
    /// When it may be dropped, in milliseconds since 1970.
    pub until_millis: u64,
}

/// The state that a new topology starts from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Origin {
    /// None, and it is refused if state is kept under its name.
    #[default]
    Unstated,
    /// None, and what is kept under its name is dropped.
    Fresh,
    /// What is kept under its name.
    Resume,
    /// A savepoint. What is kept under its name stays until it has a checkpoint of its own.
    Savepoint(Arc<Checkpoint>),
}

impl Checkpoint {
    /// Its blobs, chain by chain.
    pub fn pieces(&self) -> impl Iterator<Item = Piece> {
        self.chains.iter().flatten().copied()
    }

    /// The length of all of its blobs.
    pub fn bytes(&self) -> u64 {
        self.pieces().fold(0, |sum, piece| sum.saturating_add(piece.size))
    }

    /// Whether each worker of this placement saved the chain with its index.
    pub fn is_made_by(&self, placement: &Placement) -> bool {
        self.makers.iter().eq(placement.workers.iter().map(|slot| &slot.executors))
    }

    fn handed_to(&self, topology: &Topology) -> Result<Arc<Self>, Refusal> {
        let missing = self.facts.stateful.iter().filter(|id| topology.component(id).is_none());
        let missing: Vec<String> = missing.map(|id| format!("`{id}`")).collect();
        if !missing.is_empty() {
            return Err(Refusal::StateWithoutComponent(missing.join(", ")));
        }
        if !topology.rolls_back() {
            return Err(Refusal::NoCheckpoints(topology.name.clone()));
        }
        Ok(self.as_origin())
    }

    /// The same state, for a topology with another id to start from.
    pub(super) fn as_origin(&self) -> Arc<Self> {
        let facts = Facts { number: 0, ..self.facts.clone() };
        Arc::new(Self { facts, makers: Vec::new(), ..self.clone() })
    }
}

impl ClusterState {
    /// What a topology would start from if it were submitted now, or why it would be refused.
    pub fn admit(&self, topology: &Topology, origin: &Origin) -> Result<Option<Arc<Checkpoint>>, Refusal> {
        let name = &topology.name;
        if self.named(name).is_some() {
            return Err(Refusal::NameTaken(name.clone()));
        }
        self.security.check_references(topology)?;
        for (function, _) in topology.functions() {
            if let Some((other, _)) = self.serving(function) {
                return Err(Refusal::FunctionTaken { function: function.into(), by: other.topology().name.clone() });
            }
        }
        match (origin, self.kept.get(name)) {
            (Origin::Unstated, Some(_)) => Err(Refusal::StateKept(name.clone())),
            (Origin::Unstated | Origin::Fresh, _) => Ok(None),
            (Origin::Resume, Some(kept)) => kept.checkpoint.handed_to(topology).map(Some),
            (Origin::Resume, None) => Err(Refusal::NothingKept(name.clone())),
            (Origin::Savepoint(checkpoint), _) => checkpoint.handed_to(topology).map(Some),
        }
    }

    /// Every blob that a topology or a kept state needs. One may come more than once.
    pub fn pieces(&self) -> impl Iterator<Item = Piece> {
        let versions = self.topologies.values().flat_map(|record| record.changes.history.sound());
        let files = versions.flat_map(|version| version.submission.blobs());
        let present = self.topologies.values().filter_map(|record| record.checkpoint.as_ref());
        let checkpoints = present.chain(self.kept.values().map(|kept| &kept.checkpoint));
        let files = files.map(|blob| Piece { hash: blob.hash, size: blob.size });
        files.chain(checkpoints.flat_map(|checkpoint| checkpoint.pieces()))
    }

    /// Keeps the state of a topology that is being removed, if anyone could miss it.
    pub(super) fn keep(&mut self, record: &TopologyRecord, at_millis: u64) {
        let Some(checkpoint) = record.checkpoint.clone().filter(|_| record.status != Status::Finished) else { return };
        let traits = || record.topology().components.iter().map(|component| component.traits);
        // Without its spouts' positions, a sink that commits would be given everything again.
        let would_repeat = traits().any(|traits| traits.rewinds) && traits().any(|traits| traits.stateful);
        if checkpoint.facts.number == 0 || !checkpoint.facts.stateful.is_empty() || would_repeat {
            let until_millis = at_millis.saturating_add(KEPT_FOR.as_millis() as u64);
            // An earlier entry is still here only if this topology never got beyond its savepoint.
            let entry = self.kept.entry(record.topology().name.clone());
            entry.or_insert(Arc::new(Kept { id: record.id.clone(), checkpoint, until_millis }));
        }
    }
}

impl TopologyRecord {
    /// The number of the last checkpoint that it completed, or 0.
    pub fn checkpoint_number(&self) -> u64 {
        self.checkpoint.as_ref().map_or(0, |checkpoint| checkpoint.facts.number)
    }

    /// Whether this worker has a chain with room for more changes.
    pub fn can_extend(&self, index: usize) -> bool {
        let own = self.checkpoint.as_ref().filter(|checkpoint| checkpoint.is_made_by(&self.placement));
        own.and_then(|checkpoint| checkpoint.chains.get(index)).is_some_and(|chain| chain.len() < LONGEST_CHAIN)
    }

    pub(super) fn complete(&mut self, facts: Facts, shares: &[Share]) -> Result<(), Refusal> {
        let fits = shares.iter().enumerate().all(|(index, share)| share.full || self.can_extend(index));
        let fits = fits && self.may_checkpoint();
        if !fits || shares.len() != self.seats.len() || facts.number != self.checkpoint_number() + 1 {
            return Err(Refusal::Stale);
        }
        let chain = |(index, share): (usize, &Share)| {
            let earlier = self.checkpoint.as_ref().filter(|_| !share.full).and_then(|last| last.chains.get(index));
            earlier.into_iter().flatten().copied().chain([share.piece]).collect()
        };
        let chains = shares.iter().enumerate().map(chain).collect();
        let makers = self.placement.workers.iter().map(|slot| slot.executors.clone()).collect();
        self.checkpoint = Some(Arc::new(Checkpoint { facts, chains, makers, commits: true, dropped: BTreeSet::new() }));
        self.rollbacks.clear();
        Ok(())
    }

    /// Notes that every sink has committed the output of checkpoints up to this one.
    pub(super) fn note_committed(&mut self, committed: u64) {
        if let Some(last) = self.checkpoint.as_mut().filter(|last| (1..=committed).contains(&last.facts.number)) {
            Arc::make_mut(last).commits = false;
        }
    }
}
