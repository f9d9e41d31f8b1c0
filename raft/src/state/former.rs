//! Placements that topologies have given up, and eviction, which makes them give one up.

use std::sync::Arc;

use gale_topology::Placement;
use serde::{Deserialize, Serialize};

use super::{ClusterState, Outcome, Refusal, Status, TopologyRecord};

/// How many names' placements are remembered.
const REMEMBERED: usize = 64;

/// Where a topology ran before it was killed, evicted, revived or changed.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Former {
    name: String,
    /// The id that it had.
    pub id: String,
    /// Its last placement.
    pub placement: Placement,
    /// The name of the topology that it made room for.
    pub evicted_for: Option<String>,
}

impl ClusterState {
    /// The last placement that a topology with this name gave up.
    pub fn former(&self, name: &str) -> Option<&Former> {
        self.former.iter().map(AsRef::as_ref).find(|former| former.name == name)
    }

    /// Whether a topology has no place only because the version that replaced it was given up.
    pub fn is_returning(&self, record: &TopologyRecord) -> bool {
        let last = record.changes.history.iter().next_back();
        let former = self.former(&record.topology().name);
        record.seats.is_empty()
            && last.is_some_and(|version| version.failure.is_some())
            && former.is_some_and(|former| former.id == record.id && former.evicted_for.is_none())
    }

    /// Notes the placement of a topology that is about to lose it.
    pub(super) fn note_former(&mut self, id: &str, evicted_for: Option<&str>) {
        let Some(record) = self.topologies.get(id).filter(|record| !record.seats.is_empty()) else { return };
        let (name, placement) = (record.topology().name.clone(), record.placement.clone());
        self.former.retain(|former| former.name != name);
        let evicted_for = evicted_for.map(str::to_owned);
        self.former.push_front(Arc::new(Former { name, id: id.to_owned(), placement, evicted_for }));
        self.former.truncate(REMEMBERED);
    }

    /// Takes the places of all of the victims, or of none. They keep their checkpoints, and wait to be placed anew.
    pub(super) fn evict(&mut self, topology: &str, victims: &[(String, u64)]) -> Result<Outcome, Refusal> {
        let runs = |record: &&Arc<TopologyRecord>| matches!(record.status, Status::Active | Status::Inactive);
        let name = self.topologies.get(topology).filter(runs).ok_or(Refusal::Stale)?.topology().name.clone();
        for (id, revision) in victims {
            self.topologies.get(id).filter(runs).filter(|record| record.revision == *revision).ok_or(Refusal::Stale)?;
        }
        for (id, _) in victims {
            self.note_former(id, Some(&name));
            if let Some(record) = self.topologies.get_mut(id).map(Arc::make_mut) {
                record.attempt += u64::from(record.topology().rolls_back());
                record.revision += 1;
                (record.placement, record.seats) = Default::default();
            }
        }
        Ok(Outcome::Done)
    }
}
