//! How far a task has come in each of its partitions, and what that means for watermarks.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use gale_dataplane::{SplitState, SpoutOutput};

use super::board::Track;
use super::unacked::Unacked;

/// A split with no records, which is behind whenever the others do not tell the whole story.
const UNKNOWN: u64 = u64::MAX;

pub(super) struct Partition {
    pub track: Arc<Track>,
    /// The offset after the last that has been read.
    pub next: i64,
    unacked: Unacked,
}

impl Partition {
    #[inline]
    fn publish(&self) {
        self.track.done.store(self.unacked.oldest().unwrap_or(self.next), Relaxed);
    }
}

/// A partition's index here is also its split, and the upper half of its tuples' ids.
#[derive(Default)]
pub(super) struct Partitions {
    pub all: Vec<Partition>,
    indexes: BTreeMap<String, BTreeMap<i32, usize>>,
    /// The partition of the last record. Records come in runs.
    current: Option<usize>,
    /// Records from each partition's oldest unacked one on.
    pub remembered: usize,
}

impl Partitions {
    pub fn add(&mut self, track: Arc<Track>) {
        self.indexes.entry(track.place.0.clone()).or_default().insert(track.place.1, self.all.len());
        self.all.push(Partition { next: track.done.load(Relaxed), track, unacked: Unacked::default() });
    }

    pub fn find(&self, topic: &str, partition: i32) -> Option<usize> {
        self.indexes.get(topic)?.get(&partition).copied()
    }

    /// Finds the partition of the record that is about to be emitted.
    #[inline]
    pub fn select(&mut self, topic: &str, partition: i32, out: &mut SpoutOutput<'_>) -> Option<usize> {
        let is_it = |index: &usize| matches!(&self.all[*index].track.place, (t, p) if *p == partition && t == topic);
        if !self.current.as_ref().is_some_and(is_it) {
            self.current = self.find(topic, partition).inspect(|index| out.read_split(*index as u64));
        }
        self.current
    }

    #[inline]
    pub fn next_id(&self, index: usize) -> u64 {
        (index as u64) << 32 | u64::from(self.all[index].unacked.next_number())
    }

    /// Moves past an offset. One that `awaits_ack` has been emitted with [`Self::next_id`].
    #[inline]
    pub fn pass(&mut self, index: usize, offset: i64, awaits_ack: bool) {
        let partition = &mut self.all[index];
        if awaits_ack {
            partition.unacked.push(offset);
            self.remembered += 1;
        }
        partition.next = offset + 1;
        partition.publish();
    }

    pub fn ack(&mut self, id: u64) {
        if let Some(partition) = self.all.get_mut((id >> 32) as usize) {
            self.remembered -= partition.unacked.ack(id as u32);
            partition.publish();
        }
    }

    /// Says how each split stands, and returns whether any is known to be behind.
    ///
    /// A backlog is read a partition at a time. A later bolt that `finds_times` cannot tell the partitions apart, so
    /// then two splits must be behind, which keeps watermarks back altogether.
    pub fn report(&self, is_current: bool, finds_times: bool, out: &mut SpoutOutput<'_>) -> bool {
        let mut any_behind = false;
        for (index, Partition { track, next, .. }) in self.all.iter().enumerate() {
            let is_behind = track.left_from(*next) > 0;
            any_behind |= is_behind;
            out.set_split(
                index as u64,
                if is_behind || !is_current { SplitState::Behind } else { SplitState::CaughtUp },
            );
        }
        let is_mixed = (any_behind || !is_current) && finds_times && self.all.len() > 1;
        let is_blind = !is_current && self.all.is_empty();
        out.set_split(UNKNOWN, if is_mixed || is_blind { SplitState::Behind } else { SplitState::Ended });
        any_behind
    }
}
