//! Keys: which task owns one, and a map that is looked up by one.

use std::hash::BuildHasher;
use std::ops::Range;

use foldhash::fast::RandomState;
use hashbrown::{HashMap, HashTable};
use rapidhash::v3::{DEFAULT_RAPID_SECRETS, rapidhash_v3_nano_inline};

use super::short::ShortText;
use super::{List, Map, Value, Values};

/// Keys hash to this many groups, and each task owns a range of them.
pub const KEY_GROUPS: u32 = 1 << GROUP_BITS;
const GROUP_BITS: u32 = 12;

/// Hashes a key. Stored state is filed by this, so it must never change between versions or machines.
#[inline(always)]
pub(crate) fn hash_values<'a>(values: impl IntoIterator<Item = Value<'a>>) -> u64 {
    values
        .into_iter()
        .fold(0, |hash: u64, value| hash.wrapping_mul(0x9e37_79b9_7f4a_7c15).wrapping_add(hash_value(value)))
}

/// The same as [`hash_values`] of this value alone.
#[inline(always)]
pub(crate) fn hash_value(value: Value<'_>) -> u64 {
    match value {
        Value::Text(text) => ShortText::read(text).map_or_else(|| hash(text.as_bytes()), ShortText::hash),
        Value::Int(int) => hash(&int.to_le_bytes()),
        other => hash_other(other),
    }
}

fn hash(bytes: &[u8]) -> u64 {
    rapidhash_v3_nano_inline::<true, false>(bytes, &DEFAULT_RAPID_SECRETS)
}

fn hash_other(value: Value<'_>) -> u64 {
    match value {
        Value::Null => hash(&[]),
        Value::Bool(flag) => hash(&[flag.into()]),
        Value::Unsigned(int) => hash(&int.to_le_bytes()),
        // Adding zero turns -0.0, which equals 0.0, into it.
        Value::Float(float) => hash(&(float + 0.0).to_le_bytes()),
        Value::Int(_) | Value::Text(_) => hash_value(value),
        Value::Bytes(bytes) | Value::List(List(bytes)) => hash(bytes),
        // Equal maps may list their entries in any order.
        Value::Map(map @ Map(_)) => map.iter().fold(0, |sum, (key, value)| sum.wrapping_add(hash_values([key, value]))),
    }
}

/// Which of `tasks` owns a hash's key group.
#[inline(always)]
pub(crate) fn owner(hash: u64, tasks: usize) -> usize {
    ((hash >> (u64::BITS - GROUP_BITS)) as usize * tasks) >> GROUP_BITS
}

/// The part of `0..parts` that the task at `index` owns. For [`KEY_GROUPS`] it agrees with [`owner`].
pub(crate) fn owned_range(parts: u32, index: u32, tasks: u32) -> Range<u32> {
    let boundary = |index: u32| (u64::from(index) * u64::from(parts)).div_ceil(tasks.into()) as u32;
    boundary(index)..boundary(index + 1)
}

/// Some fields of a tuple, ready to look up in a [`KeyMap`].
#[derive(Clone, Copy)]
pub struct Key<'a> {
    /// Up to 15 encoded bytes, then zeros, then their number: hashed and compared without a branch on the length.
    short: (u64, u64),
    /// Longer ones instead.
    long: Option<&'a [u8]>,
}

const SHORT_LIMIT: usize = 15;

impl<'a> Key<'a> {
    /// The first `length` bytes must be sound values.
    #[inline(always)]
    pub(super) fn of_sound(onward: &'a [u8], length: usize) -> Self {
        if length > SHORT_LIMIT {
            return Self { short: (0, 0), long: Some(&onward[..length]) };
        }
        let bits =
            onward.first_chunk().map_or_else(|| padded(onward), |bytes| u128::from_le_bytes(*bytes)) & MASKS[length];
        Self { short: (bits as u64, (bits >> 64) as u64 | (length as u64) << 56), long: None }
    }

    /// Lends the fields that it was made from to `use_values`.
    #[inline]
    pub fn with_values<R>(self, use_values: impl FnOnce(Values<'_>) -> R) -> R {
        let bytes = (u128::from(self.short.1) << 64 | u128::from(self.short.0)).to_le_bytes();
        use_values(Values::of_sound(self.long.unwrap_or(&bytes[..usize::from(bytes[SHORT_LIMIT])])))
    }
}

const MASKS: [u128; SHORT_LIMIT + 1] = {
    let mut masks = [0; SHORT_LIMIT + 1];
    let mut length = 0;
    while length <= SHORT_LIMIT {
        masks[length] = (1 << (8 * length)) - 1;
        length += 1;
    }
    masks
};

#[cold]
#[inline(never)]
fn padded(bytes: &[u8]) -> u128 {
    bytes.iter().rev().fold(0, |bits, byte| bits << 8 | u128::from(*byte))
}

/// A hash map whose keys are tuple fields of any type, with no allocation for a look-up.
pub struct KeyMap<V> {
    /// Two halves rather than a `u128`, whose alignment would pad each entry.
    short: HashTable<((u64, u64), V)>,
    hasher: RandomState,
    long: HashMap<Box<[u8]>, V, RandomState>,
}

impl<V> Default for KeyMap<V> {
    fn default() -> Self {
        Self { short: HashTable::new(), hasher: RandomState::default(), long: HashMap::default() }
    }
}

impl<V: Default> KeyMap<V> {
    /// The key's value, which starts as the default.
    #[inline(always)]
    pub fn entry(&mut self, key: Key<'_>) -> &mut V {
        if let Some(bytes) = key.long {
            return self.long_entry(bytes);
        }
        let (low, high) = key.short;
        let hash = self.hasher.hash_one((low, high));
        match self.short.find_entry(hash, |(key, _)| (key.0 ^ low) | (key.1 ^ high) == 0) {
            Ok(found) => &mut found.into_mut().1,
            Err(absent) => Self::insert_short(absent.into_table(), &self.hasher, low, high),
        }
    }

    #[cold]
    #[inline(never)]
    fn insert_short<'m>(
        table: &'m mut HashTable<((u64, u64), V)>,
        hasher: &RandomState,
        low: u64,
        high: u64,
    ) -> &'m mut V {
        let hash = |(key, _): &((u64, u64), V)| hasher.hash_one(key);
        let entry = ((low, high), V::default());
        &mut table.insert_unique(hash(&entry), entry, hash).into_mut().1
    }

    #[inline(never)]
    fn long_entry(&mut self, bytes: &[u8]) -> &mut V {
        self.long.entry_ref(bytes).or_default()
    }

    /// Empties the map, visiting every key and value in no particular order.
    pub fn drain(&mut self, mut visit: impl FnMut(Key<'_>, V)) {
        self.short.drain().for_each(|(short, value)| visit(Key { short, long: None }, value));
        self.long.drain().for_each(|(bytes, value)| visit(Key { short: (0, 0), long: Some(&bytes) }, value));
    }
}
