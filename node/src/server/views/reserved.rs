//! What workers reserve, added up by node and by topology.

use std::collections::BTreeMap;

use gale_raft::state::{ClusterState, TopologyRecord};
use gale_topology::Resources;

/// What some workers reserve.
#[derive(Default)]
pub(super) struct Reserved {
    pub slots: u32,
    pub resources: Resources,
}

impl Reserved {
    pub(super) fn by_topology(record: &TopologyRecord) -> Self {
        let mut reserved = Self::default();
        workers(record).for_each(|(_, resources)| reserved.add(resources));
        reserved
    }

    pub(super) fn by_node(state: &ClusterState) -> BTreeMap<&str, Self> {
        let mut nodes = BTreeMap::<&str, Self>::new();
        for (node, resources) in state.topologies.values().flat_map(|record| workers(record)) {
            nodes.entry(node).or_default().add(resources);
        }
        nodes
    }

    pub(super) fn of(&self, resource: &str) -> f64 {
        self.resources.get(resource).copied().unwrap_or(0.0)
    }

    fn add(&mut self, worker: Resources) {
        self.slots += 1;
        worker.into_iter().for_each(|(name, amount)| *self.resources.entry(name).or_default() += amount);
    }
}

/// Each worker's node and reservation, unless the topology has freed them.
fn workers(record: &TopologyRecord) -> impl Iterator<Item = (&str, Resources)> {
    let rules = record.topology().rules();
    let slots = record.placement.workers.iter().enumerate().filter(|_| record.status.wants_workers());
    slots.map(move |(index, slot)| (slot.node.as_str(), rules.reserved_by(record.topology(), index, slot)))
}
