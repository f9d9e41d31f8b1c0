//! The ports that a worker may listen on, given those that users have assigned.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use gale_raft::state::TopologyRecord;

use crate::server::Node;

/// A worker's assigned port, or else the node's ports without those assigned to others there.
pub fn for_worker(node: &Node, record: &TopologyRecord, index: u32) -> Vec<RangeInclusive<u16>> {
    if let Some(port) = record.topology().rules().assigned.get(index as usize).and_then(|assigned| assigned.port) {
        return vec![port..=port];
    }
    let state = node.state();
    let records = state.topologies.values().map(AsRef::as_ref).filter(|record| record.status.wants_workers());
    let assigned = records.chain([record]).flat_map(|record| {
        let workers = record.topology().rules().assigned.into_iter().zip(&record.placement.workers);
        workers.filter(|(_, slot)| slot.node == node.member.name).filter_map(|(assigned, _)| assigned.port)
    });
    without(&node.machine.ports, &assigned.collect())
}

fn without(ranges: &[RangeInclusive<u16>], taken: &BTreeSet<u16>) -> Vec<RangeInclusive<u16>> {
    let free: Vec<u16> = ranges.iter().cloned().flatten().filter(|port| !taken.contains(port)).collect();
    free.chunk_by(|a, b| a.checked_add(1) == Some(*b)).map(|run| run[0]..=run[run.len() - 1]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn assigned_ports_are_cut_out_of_the_ranges() {
        assert_eq!(without(&[6700..=6705, 80..=80], &[80, 6700, 6703].into()), [6701..=6702, 6704..=6705]);
    }
}
