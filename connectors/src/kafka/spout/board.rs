//! What a spout task and its scout tell each other.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI64};

use parking_lot::Mutex;
use rdkafka::error::KafkaResult;
use rdkafka::{Offset, TopicPartitionList};

/// A topic, and one of its partitions.
pub(super) type Place = (String, i32);

pub(super) type Offsets = BTreeMap<Place, i64>;

#[derive(Default)]
pub(super) struct Board {
    /// The task's partitions. They are only ever added.
    pub tracks: Mutex<Vec<Arc<Track>>>,
    /// Whether the partitions that existed at the start have been found. Later ones are read from their beginning.
    /// It is set after they are in `tracks`.
    pub has_begun: AtomicBool,
    /// Whether the partitions' ends are recent. If not, any of them may have a backlog.
    pub is_current: AtomicBool,
    /// Whether the scout has been round since the task last looked.
    pub has_news: AtomicBool,
    /// The offsets that the group should have.
    pub to_commit: Mutex<Offsets>,
}

/// How far one partition goes, and how far it has been dealt with.
pub(super) struct Track {
    pub place: Place,
    /// Every record before this offset has been emitted and, where trees are tracked, acked.
    pub done: AtomicI64,
    /// The offsets of its first record and after its last committed one. They are equal if it is gone.
    pub first: AtomicI64,
    pub end: AtomicI64,
}

impl Track {
    pub fn new((place, offset): (Place, i64)) -> Arc<Self> {
        Arc::new(Self { place, done: offset.into(), first: 0.into(), end: 0.into() })
    }

    /// How many offsets are left from this one on.
    pub fn left_from(&self, offset: i64) -> i64 {
        (self.end.load(Relaxed) - offset.max(self.first.load(Relaxed))).max(0)
    }
}

pub(super) fn list<'a>(offsets: impl IntoIterator<Item = (&'a Place, Offset)>) -> KafkaResult<TopicPartitionList> {
    let mut list = TopicPartitionList::new();
    for ((topic, partition), offset) in offsets {
        list.add_partition(topic, *partition).set_offset(offset)?;
    }
    Ok(list)
}
