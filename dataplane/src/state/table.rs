//! A hash table that can save a consistent copy of itself a little at a time, while it is being changed.
//!
//! Each entry has a stamp: even for the period in which it last changed, odd once that change is saved. A cut
//! only starts a new period. Entries are then written in the background, or just before they change again.

use std::borrow::Borrow;
use std::hash::{BuildHasher, Hash};
use std::sync::Arc;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::{Stored, codec};
use crate::tuple::Key;
use crate::{Error, Result};

/// Takes a value's place in a segment, for a key that was removed. MessagePack never uses it.
pub(super) const REMOVED: u8 = 0xc1;
const RESTORED: u32 = 1;

pub(super) trait TableKey: Clone + Hash {
    fn key(&self) -> Key<'_>;
}

impl TableKey for (u64, u64) {
    fn key(&self) -> Key<'_> {
        Key { short: *self, long: None }
    }
}

impl TableKey for Arc<[u8]> {
    fn key(&self) -> Key<'_> {
        Key { short: (0, 0), long: Some(self) }
    }
}

#[derive(Clone)]
struct Entry<K, V> {
    key: K,
    value: V,
    stamp: u32,
}

/// What a state's two tables share: the period, and the segments being written.
#[derive(Clone)]
pub(super) struct Journal {
    period: u32,
    /// While a cut is being saved, the lowest stamp that it takes. The highest is the last period's.
    saving_from: Option<u32>,
    pub segment: Vec<u8>,
    /// The keys removed in this period, as the start of its segment.
    pub removals: Vec<u8>,
    /// Changes are no longer listed, so the next segment must hold everything.
    pub overflowed: bool,
    error: Option<String>,
}

impl Default for Journal {
    fn default() -> Self {
        Self { period: 2, saving_from: None, segment: Vec::new(), removals: Vec::new(), overflowed: false, error: None }
    }
}

impl Journal {
    /// Starts a new period. `segment` holds the segment's header.
    pub fn cut(&mut self, full: bool, mut segment: Vec<u8>) {
        let removals = std::mem::take(&mut self.removals);
        segment.extend_from_slice(if full { &[] } else { &removals });
        (self.segment, self.overflowed) = (segment, false);
        self.saving_from = Some(if full { 0 } else { self.period });
        self.period += 2;
    }

    pub fn finish(&mut self) -> Result<Vec<u8>> {
        self.saving_from = None;
        self.error.take().map_or(Ok(std::mem::take(&mut self.segment)), |error| Err(Error::fatal(error)))
    }

    #[inline]
    fn save_if_due<K: TableKey, V: Stored>(&mut self, entry: &mut Entry<K, V>) {
        if self.saving_from.is_some_and(|lowest| (lowest..=self.period - 2).contains(&entry.stamp)) {
            entry.stamp = self.period - 1;
            entry.key.key().write(&mut self.segment);
            if let Err(error) = codec::write(&mut self.segment, &entry.value) {
                self.error = Some(error.to_string());
            }
        }
    }
}

#[derive(Clone)]
pub(super) struct Table<K, V> {
    entries: HashTable<Entry<K, V>>,
    hasher: RandomState,
    /// The keys changed in this period.
    changed: Vec<K>,
    /// What the cut has yet to visit: these keys, and the buckets from this one on.
    unsaved: (Vec<K>, Option<usize>),
}

impl<K, V> Default for Table<K, V> {
    fn default() -> Self {
        Self {
            entries: HashTable::new(),
            hasher: RandomState::default(),
            changed: Vec::new(),
            unsaved: (Vec::new(), None),
        }
    }
}

impl<K: TableKey + Eq, V: Stored> Table<K, V> {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn changes(&self) -> usize {
        self.changed.len()
    }

    pub fn memory(&self) -> usize {
        self.entries.allocation_size() + (self.changed.capacity() + self.unsaved.0.capacity()) * size_of::<K>()
    }

    #[inline]
    pub fn get<Q: Hash + Eq + ?Sized>(&self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        self.entries.find(self.hasher.hash_one(key), |entry| entry.key.borrow() == key).map(|entry| &entry.value)
    }

    /// The bucket that holds a key. It is good until the table next changes.
    #[inline(always)]
    pub fn find<Q: Hash + Eq + ?Sized>(&self, key: &Q) -> Option<usize>
    where
        K: Borrow<Q>,
    {
        self.entries.find_bucket_index(self.hasher.hash_one(key), |entry| entry.key.borrow() == key)
    }

    /// A bucket's value, to change.
    #[inline(always)]
    pub fn change(&mut self, bucket: usize, journal: &mut Journal) -> Option<&mut V> {
        let entry = self.entries.get_bucket_mut(bucket)?;
        if entry.stamp != journal.period {
            Self::note_change(entry, &mut self.changed, journal);
        }
        Some(&mut entry.value)
    }

    #[cold]
    #[inline(never)]
    fn note_change(entry: &mut Entry<K, V>, changed: &mut Vec<K>, journal: &mut Journal) {
        journal.save_if_due(entry);
        entry.stamp = journal.period;
        if !journal.overflowed {
            changed.push(entry.key.clone());
        }
    }

    /// Adds a key that is not there.
    #[inline(never)]
    pub fn insert(&mut self, key: K, value: V, journal: &mut Journal) -> &mut V {
        if self.unsaved.1.is_some() && self.entries.len() == self.entries.capacity() {
            // The table is about to move its entries to other buckets.
            self.save(usize::MAX, journal);
        }
        if !journal.overflowed {
            self.changed.push(key.clone());
        }
        self.place(Entry { key, value, stamp: journal.period })
    }

    fn place(&mut self, entry: Entry<K, V>) -> &mut V {
        let hash = |entry: &Entry<K, V>| self.hasher.hash_one(&entry.key);
        &mut self.entries.insert_unique(hash(&entry), entry, hash).into_mut().value
    }

    /// Sets or removes a key as a checkpoint had it.
    pub fn restore(&mut self, key: K, value: Option<V>) {
        if let Ok(earlier) = self.entries.find_entry(self.hasher.hash_one(&key), |entry| entry.key == key) {
            earlier.remove();
        }
        if let Some(value) = value {
            self.place(Entry { key, value, stamp: RESTORED });
        }
    }

    pub fn remove(&mut self, bucket: usize, journal: &mut Journal) -> Option<V> {
        let (mut entry, _) = self.entries.get_bucket_entry(bucket).ok()?.remove();
        journal.save_if_due(&mut entry);
        if !journal.overflowed {
            entry.key.key().write(&mut journal.removals);
            journal.removals.push(REMOVED);
        }
        Some(entry.value)
    }

    pub fn forget_changes(&mut self) {
        self.changed = Vec::new();
    }

    pub fn iter(&self) -> impl Iterator<Item = (Key<'_>, &V)> {
        self.entries.iter().map(|entry| (entry.key.key(), &entry.value))
    }

    /// The entries changed in this period, each once.
    pub fn changed<'t>(&'t self, journal: &'t Journal) -> impl Iterator<Item = (Key<'t>, &'t V)> {
        // A key that was removed and came back is listed twice.
        let is_listed = !journal.overflowed && journal.removals.is_empty();
        let listed =
            self.changed.iter().take_while(move |_| is_listed).filter_map(|key| Some((key.key(), self.get(key)?)));
        let scanned = self.entries.iter().take_while(move |_| !is_listed).filter(|entry| entry.stamp == journal.period);
        listed.chain(scanned.map(|entry| (entry.key.key(), &entry.value)))
    }

    /// Visits a `share` of the buckets from `*next` on, going round, and removes the values that `stale` picks.
    pub fn sweep(&mut self, next: &mut usize, share: f64, journal: &mut Journal, stale: impl Fn(&V) -> bool) {
        let buckets = self.entries.num_buckets();
        for _ in 0..((buckets as f64 * share).ceil() as usize).min(buckets) {
            *next = (*next + 1) % buckets;
            if self.entries.get_bucket(*next).is_some_and(|entry| stale(&entry.value)) {
                self.remove(*next, journal);
            }
        }
    }

    pub fn cut(&mut self, full: bool) {
        let changed = std::mem::take(&mut self.changed);
        self.unsaved = if full { (Vec::new(), Some(0)) } else { (changed, None) };
    }

    /// Saves up to `entries` more of the cut, and says whether it is all saved.
    pub fn save(&mut self, entries: usize, journal: &mut Journal) -> bool {
        let (keys, next_bucket) = &mut self.unsaved;
        for key in keys.drain(keys.len().saturating_sub(entries)..) {
            let entry = self.entries.find_mut(self.hasher.hash_one(&key), |entry| entry.key == key);
            entry.into_iter().for_each(|entry| journal.save_if_due(entry));
        }
        if let Some(first) = *next_bucket {
            let end = first.saturating_add(entries).min(self.entries.num_buckets());
            for bucket in first..end {
                self.entries.get_bucket_mut(bucket).into_iter().for_each(|entry| journal.save_if_due(entry));
            }
            *next_bucket = (end < self.entries.num_buckets()).then_some(end);
        }
        keys.is_empty() && next_bucket.is_none()
    }
}
