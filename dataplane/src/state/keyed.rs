//! A value for each key.
//!
//! ```text
//! segment: full: u8, key fields: u16, (key's values, value or 0xc1) ...
//! ```

use std::sync::Arc;

use super::key_fields::Ownership;
use super::query::Queryable;
use super::table::{Journal, REMOVED, Table};
use super::{AsKey, Cut, Hollow, KeyFields, Kind, Legacy, Managed, Movable, State, Stored, codec};
use crate::tuple::{Key, take_encoded};
use crate::{Error, OwnedKey, Result};

/// Entries saved between two batches of tuples.
const SAVE_STEP: usize = 4096;
const LEAST_ENTRY_ROOM: usize = 32;
/// Removals are listed until they take this much more than listing the entries would.
const SPARE_REMOVAL_BYTES: usize = 1 << 20;

/// A value for each key, saved by checkpoints. A list or map for each key is a `Keyed<Vec<T>>` or the like.
///
/// ```
/// # use gale_dataplane::*;
/// struct Count(Keyed<u64>);
///
/// impl Bolt for Count {
///     fn state(&mut self, states: &mut States) {
///         states.add("counts", &mut self.0);
///     }
///
///     fn execute(&mut self, input: &Tuple, out: &mut Output) -> Result {
///         let count = self.0.entry(input)?;
///         *count += 1;
///         out.emit((input.text("word")?, *count));
///         Ok(())
///     }
/// }
///
/// let bolt = Count(Keyed::by(["word"]));
/// ```
#[derive(Clone)]
pub struct Keyed<V> {
    pub(super) fields: KeyFields,
    pub(super) tables: Tables<V>,
}

#[derive(Clone)]
pub(super) struct Tables<V> {
    /// Two halves rather than a `u128`, whose alignment would pad each entry.
    short: Table<(u64, u64), V>,
    long: Table<Arc<[u8]>, V>,
    journal: Journal,
    /// The bytes that an entry took in the last full segment.
    entry_bytes: usize,
}

impl<V: Stored> Tables<V> {
    #[inline]
    pub fn get(&self, key: Key<'_>) -> Option<&V> {
        match key.long {
            None => self.short.get(&key.short),
            Some(bytes) => self.long.get(bytes),
        }
    }

    #[inline(always)]
    fn find(&self, key: Key<'_>) -> Option<usize> {
        match key.long {
            None => self.short.find(&{ key.short }),
            Some(bytes) => self.long.find(bytes),
        }
    }

    #[inline(always)]
    fn change(&mut self, key: Key<'_>, bucket: usize) -> Option<&mut V> {
        match key.long {
            None => self.short.change(bucket, &mut self.journal),
            Some(_) => self.long.change(bucket, &mut self.journal),
        }
    }

    #[inline]
    pub fn get_mut(&mut self, key: Key<'_>) -> Option<&mut V> {
        self.change(key, self.find(key)?)
    }

    #[inline(always)]
    pub fn entry(&mut self, key: Key<'_>, first: impl FnOnce() -> V) -> Result<&mut V> {
        match (self.find(key), key.long) {
            (Some(bucket), _) => self.change(key, bucket).ok_or_else(|| Error::fatal("a state's entry has vanished")),
            (None, None) => Ok(self.short.insert(key.short, first(), &mut self.journal)),
            (None, Some(bytes)) => Ok(self.long.insert(bytes.into(), first(), &mut self.journal)),
        }
    }

    pub fn remove(&mut self, key: Key<'_>) -> Option<V> {
        let bucket = self.find(key)?;
        let removed = match key.long {
            None => self.short.remove(bucket, &mut self.journal),
            Some(_) => self.long.remove(bucket, &mut self.journal),
        };
        self.bound_journal();
        removed
    }

    /// Keys that come and go must not fill memory while checkpoints are held up.
    fn bound_journal(&mut self) {
        if self.journal.removals.len() > SPARE_REMOVAL_BYTES + 16 * self.len() {
            (self.journal.overflowed, self.journal.removals) = (true, Vec::new());
            self.short.forget_changes();
            self.long.forget_changes();
        }
    }

    pub fn sweep(&mut self, next: &mut [usize; 2], share: f64, stale: impl Fn(&V) -> bool) {
        self.short.sweep(&mut next[0], share, &mut self.journal, &stale);
        self.long.sweep(&mut next[1], share, &mut self.journal, &stale);
        self.bound_journal();
    }

    fn len(&self) -> usize {
        self.short.len() + self.long.len()
    }

    fn changes(&self) -> usize {
        self.short.changes() + self.long.changes()
    }

    pub fn iter(&self) -> impl Iterator<Item = (Key<'_>, &V)> {
        self.short.iter().chain(self.long.iter())
    }
}

impl<V: Stored> Keyed<V> {
    /// State keyed by these fields of the input. With several tasks, the input must be grouped by some of them.
    pub fn by(fields: impl Into<KeyFields>) -> Self {
        let tables =
            Tables { short: Table::default(), long: Table::default(), journal: Journal::default(), entry_bytes: 0 };
        Self { fields: fields.into(), tables }
    }

    /// A tuple's key, to keep or emit.
    pub fn key(&mut self, key: &impl AsKey) -> Result<OwnedKey> {
        key.as_key(&mut self.fields).map(Key::to_owned)
    }

    /// The key's value, to change. It starts as the default.
    #[inline(always)]
    pub fn entry(&mut self, key: &impl AsKey) -> Result<&mut V>
    where
        V: Default,
    {
        self.entry_with(key, V::default)
    }

    /// The key's value, to change. It starts as what `first` returns.
    #[inline(always)]
    pub fn entry_with(&mut self, key: &impl AsKey, first: impl FnOnce() -> V) -> Result<&mut V> {
        self.tables.entry(key.as_key(&mut self.fields)?, first)
    }

    /// The key's value, if it has one.
    #[inline]
    pub fn get(&mut self, key: &impl AsKey) -> Result<Option<&V>> {
        Ok(self.tables.get(key.as_key(&mut self.fields)?))
    }

    /// The key's value to change, if it has one.
    #[inline]
    pub fn get_mut(&mut self, key: &impl AsKey) -> Result<Option<&mut V>> {
        Ok(self.tables.get_mut(key.as_key(&mut self.fields)?))
    }

    /// Removes a key, and returns its value.
    pub fn remove(&mut self, key: &impl AsKey) -> Result<Option<V>> {
        Ok(self.tables.remove(key.as_key(&mut self.fields)?))
    }

    /// How many keys this task has.
    pub fn len(&self) -> usize {
        self.tables.len()
    }

    /// Whether this task has no keys.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// This task's keys and values, in no particular order.
    pub fn iter(&self) -> impl Iterator<Item = (OwnedKey, &V)> {
        self.tables.iter().map(|(key, value)| (key.to_owned(), value))
    }

    /// Those changed since the last checkpoint; see [`Bolt::before_checkpoint`](crate::Bolt::before_checkpoint).
    pub fn changed(&self) -> impl Iterator<Item = (OwnedKey, &V)> {
        let Tables { short, long, journal, .. } = &self.tables;
        short.changed(journal).chain(long.changed(journal)).map(|(key, value)| (key.to_owned(), value))
    }

    fn header(&self, full: bool) -> [u8; 3] {
        let [low, high] = (self.fields.names().len() as u16).to_le_bytes();
        [full.into(), low, high]
    }

    pub(super) fn load(&mut self, segment: &[u8], belongs: impl Fn(Key<'_>) -> bool) -> Result {
        let damaged = || Error::fatal("its saved entries are damaged");
        let (&[_, low, high], mut rest) = segment.split_first_chunk().ok_or_else(damaged)?;
        let (saved, fields) = (usize::from(u16::from_le_bytes([low, high])), self.fields.names().len());
        if saved != fields && !rest.is_empty() {
            return Err(Error::fatal(format!(
                "it was saved with keys of {saved} fields, and now has keys of {fields}"
            )));
        }
        while !rest.is_empty() {
            let key = Key::take_checked(&mut rest, fields).ok_or_else(damaged)?;
            let value = match rest.first() {
                Some(&REMOVED) => rest.split_off_first().and(None),
                _ => Some(take_encoded(&mut rest).ok_or_else(damaged)?),
            };
            if belongs(key) {
                let value = value.map(codec::decode).transpose()?;
                match key.long {
                    None => self.tables.short.restore(key.short, value),
                    Some(bytes) => self.tables.long.restore(bytes.into(), value),
                }
            }
        }
        Ok(())
    }
}

impl<V: Stored> State for Keyed<V> {}

impl<V: Stored> Hollow for Keyed<V> {
    fn hollow(&self) -> Self {
        Self::by(self.fields.clone())
    }
}

impl<V: Stored> Managed for Keyed<V> {
    fn kind(&self) -> Kind {
        Kind::Keyed
    }

    fn key_fields(&self) -> Option<&KeyFields> {
        Some(&self.fields)
    }

    fn restore(&mut self, legacy: &Legacy<'_>) -> Result {
        let context = legacy.context;
        self.fields.bind(context)?;
        let ownership = match self.fields.ownership(context) {
            Ownership::Unknown => legacy.require_same_tasks("the input is not grouped by its key").map(|()| None)?,
            known => Some(known).filter(|_| !legacy.own),
        };
        if !legacy.tasks.is_empty() {
            // What `prepare` put here is in the checkpoint too, unless it has since been removed.
            self.tables = self.hollow().tables;
        }
        let mut loaded = 0;
        for (_, segments) in
            legacy.tasks.iter().filter(|(index, _)| ownership.is_some() || *index == context.task_index())
        {
            let last_full = segments.iter().rposition(|segment| segment.first() == Some(&1)).unwrap_or(0);
            for segment in &segments[last_full..] {
                loaded += segment.len();
                self.load(segment, |key| ownership.as_ref().is_none_or(|ownership| ownership.owns(key, context)))?;
            }
        }
        self.tables.entry_bytes = if legacy.own { loaded / self.len().max(1) } else { 0 };
        Ok(())
    }

    fn cut(&mut self, cut: Cut) -> Result<Option<Vec<u8>>> {
        // Scanning the whole table is quicker than looking up half of it.
        let full = cut.full || self.tables.journal.overflowed || 2 * self.tables.changes() > self.len();
        // Growing it later would copy all that it holds, in one pause. Room that is never written costs nothing.
        let entries = if full { self.len() } else { self.tables.changes() };
        let mut segment = Vec::with_capacity(entries * (2 * self.tables.entry_bytes).max(LEAST_ENTRY_ROOM));
        segment.extend(self.header(full));
        self.tables.journal.cut(full, segment);
        self.tables.short.cut(full);
        self.tables.long.cut(full);
        Ok(None)
    }

    fn save_more(&mut self) -> Result<Option<Vec<u8>>> {
        let Tables { short, long, journal, .. } = &mut self.tables;
        if !(short.save(SAVE_STEP, journal) && long.save(SAVE_STEP, journal)) {
            return Ok(None);
        }
        let mut segment = journal.finish()?;
        segment.shrink_to_fit();
        if segment.first() == Some(&1) {
            self.tables.entry_bytes = segment.len() / self.len().max(1);
        }
        Ok(Some(segment))
    }

    fn has_changed(&self) -> bool {
        self.tables.changes() > 0 || !self.tables.journal.removals.is_empty() || self.tables.journal.overflowed
    }

    fn queryable(&self) -> Option<&dyn Queryable> {
        Some(self)
    }

    fn memory(&self) -> usize {
        self.tables.short.memory() + self.tables.long.memory() + self.len() * self.tables.entry_bytes
    }

    fn movable(&mut self) -> Option<&mut dyn Movable> {
        Some(self)
    }
}
