//! Keys: which task owns one, and the forms in which state looks one up.

use std::cmp::Ordering;
use std::ops::Range;

use rapidhash::v3::{DEFAULT_RAPID_SECRETS, rapidhash_v3_nano_inline};

use super::short::ShortText;
use super::{List, MAX_DEPTH, Map, Row, Value, Values, codec};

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

/// Some fields of a tuple, ready to look up in keyed state.
#[derive(Clone, Copy)]
pub struct Key<'a> {
    /// Up to 15 encoded bytes, then zeros, then their number: hashed and compared without a branch on the length.
    pub(crate) short: (u64, u64),
    /// Longer ones instead.
    pub(crate) long: Option<&'a [u8]>,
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

    /// Takes a key of so many values from bytes that come from outside.
    pub(crate) fn take_checked(bytes: &mut &'a [u8], values: usize) -> Option<Self> {
        let onward = *bytes;
        (0..values)
            .all(|_| codec::check_value(bytes, MAX_DEPTH + 1))
            .then(|| Self::of_sound(onward, onward.len() - bytes.len()))
    }

    fn short_bytes(self) -> [u8; 16] {
        (u128::from(self.short.1) << 64 | u128::from(self.short.0)).to_le_bytes()
    }

    #[inline]
    fn with_bytes<R>(self, use_bytes: impl FnOnce(&[u8]) -> R) -> R {
        let short = self.short_bytes();
        use_bytes(self.long.unwrap_or(&short[..usize::from(short[SHORT_LIMIT])]))
    }

    pub(crate) fn with_values<R>(self, use_values: impl FnOnce(Values<'_>) -> R) -> R {
        self.with_bytes(|bytes| use_values(Values::of_sound(bytes)))
    }

    #[inline]
    pub(crate) fn write(self, out: &mut Vec<u8>) {
        self.with_bytes(|bytes| out.extend_from_slice(bytes));
    }

    pub(crate) fn to_owned(self) -> OwnedKey {
        OwnedKey { short: self.short_bytes(), long: self.long.map(Box::from) }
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

/// The values of a key. It can be emitted, and used to look up state.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct OwnedKey {
    short: [u8; 16],
    long: Option<Box<[u8]>>,
}

impl OwnedKey {
    /// A key with these values.
    pub fn new(values: impl Row) -> Self {
        let mut bytes = Vec::new();
        values.fields().for_each(|value| codec::write_value(&mut bytes, value));
        Key::of_sound(&bytes, bytes.len()).to_owned()
    }

    /// Its values.
    pub fn values(&self) -> Values<'_> {
        Values::of_sound(self.long.as_deref().unwrap_or(&self.short[..usize::from(self.short[SHORT_LIMIT])]))
    }

    #[inline]
    pub(crate) fn key(&self) -> Key<'_> {
        let bits = u128::from_le_bytes(self.short);
        Key { short: (bits as u64, (bits >> 64) as u64), long: self.long.as_deref() }
    }
}

impl Ord for OwnedKey {
    /// The order of their bytes, without a call to compare memory.
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        u128::from_be_bytes(self.short).cmp(&u128::from_be_bytes(other.short)).then_with(|| self.long.cmp(&other.long))
    }
}

impl PartialOrd for OwnedKey {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Row for OwnedKey {
    fn fields(&self) -> impl Iterator<Item = Value<'_>> {
        self.values()
    }
}

impl std::fmt::Debug for OwnedKey {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.values()).finish()
    }
}
