//! What must hold at every step, checked against all that has been committed, saved and acknowledged.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use gale_raft::simulated::Reign;
use gale_raft::state::{ClusterState, TopologyRecord};
use gale_wire::checkpoint::Receipt;
use gale_wire::worker::WorkerId;

use super::world::World;

/// Whole states are compared after every entry in a small cluster, and after this many in a large one.
const ENTRIES_BETWEEN_COMPARISONS: u64 = 1000;
const SMALL: usize = 10;

#[derive(Default)]
pub struct History {
    /// Who wrote each committed entry.
    reigns: Vec<Reign>,
    states: BTreeMap<u64, ClusterState>,
    /// The state after the last committed entry.
    pub latest: ClusterState,
    saved: Vec<Saved>,
    /// The topologies whose submission was acknowledged.
    pub submitted: BTreeSet<String>,
    /// Those that a client has tried to kill, and those whose kill was acknowledged.
    pub doomed: BTreeSet<String>,
    pub killed: BTreeSet<String>,
}

/// Who saved a blob, and for what.
#[derive(Debug, PartialEq)]
pub struct Saved {
    pub worker: WorkerId,
    pub attempt: u64,
    pub checkpoint: u64,
}

impl History {
    pub fn entries(&self) -> u64 {
        self.reigns.len() as u64
    }

    /// Stands in for the blob store. A blob's hash is its place in the list.
    pub fn save(&mut self, saved: Saved) -> Receipt {
        self.saved.push(saved);
        Receipt { blob: format!("{:064x}", self.saved.len() - 1), holders: Vec::new() }
    }

    /// One of the acknowledged topologies that this state lacks, and does not know to have been killed.
    pub fn missing<'a>(&self, acknowledged: &'a BTreeSet<String>, state: &ClusterState) -> Option<&'a String> {
        let was_killed = |id: &String| self.doomed.contains(id) && state.is_gone(id);
        acknowledged.iter().find(|id| !state.topologies.contains_key(*id) && !was_killed(id))
    }

    fn check_checkpoint(&self, before: &TopologyRecord, after: &TopologyRecord) {
        let (id, checkpoint) = (&after.id, after.checkpoint_number());
        assert_eq!(checkpoint, before.checkpoint_number() + 1, "the checkpoints of {id} do not rise by one");
        let chains = after.checkpoint.iter().flat_map(|checkpoint| &checkpoint.chains);
        let place = |hash: [u8; 32]| u64::from_be_bytes(*hash.last_chunk().unwrap()) as usize;
        let found: Vec<_> = chains.map(|chain| Some(&self.saved[place(chain.last()?.hash)])).collect();
        let due =
            |(_, _, worker): (_, _, Option<_>)| Some(Saved { worker: worker?, attempt: before.attempt, checkpoint });
        let due: Vec<_> = before.workers().map(due).collect();
        assert!(
            found.iter().copied().eq(due.iter().map(Option::as_ref)),
            "a stale worker or attempt has completed a checkpoint: it holds {found:?} where {due:?} were due"
        );
    }
}

impl World {
    /// Called by every replica, with its state after each entry that it applies.
    pub fn applied(&mut self, index: u64, reign: Reign, state: &ClusterState) {
        if let Some(known) = self.history.reigns.get(index as usize) {
            assert_eq!(reign, *known, "two different entries were committed at index {index}");
            let agrees = self.history.states.get(&index).is_none_or(|known| known == state);
            return assert!(agrees, "two replicas have different states at index {index}");
        }
        assert_eq!(index, self.history.entries(), "a replica has skipped an entry");
        assert!(self.history.reigns.last() <= Some(&reign), "a replaced leader has committed entry {index}");
        self.absorb((index, reign));
        self.history.reigns.push(reign);
        if self.scenario.machines <= SMALL || index.is_multiple_of(ENTRIES_BETWEEN_COMPARISONS) {
            self.history.states.insert(index, state.clone());
        }
        let earlier = std::mem::replace(&mut self.history.latest, state.clone());
        for (id, before) in &earlier.topologies {
            match state.topologies.get(id) {
                None => assert!(self.history.doomed.contains(id), "{id} is gone, and nobody killed it"),
                // Each replica has its own copy, which is another one if it was not the first last time.
                Some(after) if Arc::ptr_eq(before, after) || before == after => {}
                Some(after) => self.check_change(before, after),
            }
        }
    }

    fn check_change(&mut self, before: &TopologyRecord, after: &TopologyRecord) {
        let (id, attempt, checkpoint) = (&after.id, after.attempt, after.checkpoint_number());
        self.absorb((id, attempt, checkpoint, after.last_incarnation));
        assert!(attempt >= before.attempt, "the attempt of {id} has fallen");
        assert!(after.last_incarnation >= before.last_incarnation, "the incarnations of {id} have fallen");
        if checkpoint != before.checkpoint_number() {
            self.history.check_checkpoint(before, after);
        }
        let mut peers = before.plan().peers.into_iter().zip(after.plan().peers);
        if after.topology().rolls_back() && peers.any(|(earlier, later)| earlier.is_some() && earlier != later) {
            assert!(attempt > before.attempt, "{id} has lost a worker, and has not rolled back");
        }
        if after.placement != before.placement {
            self.check_capacity();
        }
        if self.scenario.is_gentle && after.status.wants_workers() {
            for worker in before.workers().filter_map(|(_, _, worker)| worker) {
                let is_given_up = after.process(&worker).is_none() && self.processes.find(&worker).is_some();
                assert!(!is_given_up, "{worker:?} was given up, though only a node's process died");
            }
        }
    }

    fn check_capacity(&self) {
        for (node, taken) in slots_taken(&self.history.latest) {
            assert!(taken <= self.scenario.slots, "{node} has {taken} workers for {} slots", self.scenario.slots);
        }
    }

    /// Called after each step.
    pub fn check_leaders(&mut self) {
        for node in self.machines.iter().filter_map(|machine| machine.node.as_ref()) {
            let status = node.replica.status();
            let status = status.borrow();
            let has_committed = || self.history.reigns.binary_search(&(status.term, status.id)).is_ok();
            assert!(!status.leading || has_committed(), "{} acts as leader before it has committed", node.member.name);
        }
    }
}

/// How many workers are placed on each node.
pub fn slots_taken(state: &ClusterState) -> BTreeMap<&str, u32> {
    let mut taken = BTreeMap::new();
    for record in state.topologies.values().filter(|record| record.status.wants_workers()) {
        for (_, node, _) in record.workers().filter(|(_, node, _)| !node.is_empty()) {
            *taken.entry(node).or_default() += 1;
        }
    }
    taken
}
