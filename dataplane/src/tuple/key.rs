//! Keys: which task owns one, and a map that is looked up by one.

use std::ops::Range;

use foldhash::fast::RandomState;
use hashbrown::HashMap;
use rapidhash::v3::{DEFAULT_RAPID_SECRETS, rapidhash_v3_nano_inline};

use super::{List, Map, Value, Values};

/// Keys hash to this many groups, and each task owns a range of them.
pub const KEY_GROUPS: u32 = 1 << GROUP_BITS;
const GROUP_BITS: u32 = 12;

/// Hashes a key. Stored state is filed by this, so it must never change between versions or machines.
#[inline(always)]
pub(crate) fn hash_values<'a>(values: impl IntoIterator<Item = Value<'a>>) -> u64 {
    values.into_iter().fold(0, |hash: u64, value| {
        let next = match value {
            Value::Text(text) => rapidhash_v3_nano_inline::<true, false>(text.as_bytes(), &DEFAULT_RAPID_SECRETS),
            other => hash_other(other),
        };
        hash.wrapping_mul(0x9e37_79b9_7f4a_7c15).wrapping_add(next)
    })
}

fn hash_other(value: Value<'_>) -> u64 {
    let hash = |bytes: &[u8]| rapidhash_v3_nano_inline::<true, false>(bytes, &DEFAULT_RAPID_SECRETS);
    match value {
        Value::Null => hash(&[]),
        Value::Bool(flag) => hash(&[flag.into()]),
        Value::Int(int) => hash(&int.to_le_bytes()),
        Value::Unsigned(int) => hash(&int.to_le_bytes()),
        // Adding zero turns -0.0, which equals 0.0, into it.
        Value::Float(float) => hash(&(float + 0.0).to_le_bytes()),
        Value::Text(text) => hash(text.as_bytes()),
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
pub struct Key<'a>(Form<'a>);

#[derive(Clone, Copy)]
enum Form<'a> {
    /// Up to 15 bytes, then zeros, then their number: hashed and compared without a branch on the length.
    Short([u8; 16]),
    Long(&'a [u8]),
}

const SHORT_LIMIT: usize = 15;

impl<'a> Key<'a> {
    /// The first `length` bytes must be sound values.
    #[inline(always)]
    pub(super) fn of_sound(onward: &'a [u8], length: usize) -> Self {
        if length > SHORT_LIMIT {
            return Self(Form::Long(&onward[..length]));
        }
        let bytes = onward.first_chunk().copied().unwrap_or_else(|| padded(onward));
        Self(Form::Short(
            (u128::from_le_bytes(bytes) & MASKS[length] | (length as u128) << (8 * SHORT_LIMIT)).to_le_bytes(),
        ))
    }

    /// The fields that it was made from.
    pub fn values(&self) -> Values<'_> {
        Values::of_sound(match &self.0 {
            Form::Short(bytes) => &bytes[..usize::from(bytes[SHORT_LIMIT])],
            Form::Long(bytes) => bytes,
        })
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
fn padded(bytes: &[u8]) -> [u8; 16] {
    let mut padded = [0; 16];
    padded[..bytes.len()].copy_from_slice(bytes);
    padded
}

/// A hash map whose keys are tuple fields of any type, with no allocation for a look-up.
pub struct KeyMap<V> {
    /// Two halves rather than a `u128`, whose alignment would pad each entry.
    short: HashMap<(u64, u64), V, RandomState>,
    long: HashMap<Box<[u8]>, V, RandomState>,
}

impl<V> Default for KeyMap<V> {
    fn default() -> Self {
        Self { short: HashMap::default(), long: HashMap::default() }
    }
}

impl<V: Default> KeyMap<V> {
    /// The key's value, which starts as the default.
    #[inline(always)]
    pub fn entry(&mut self, key: Key<'_>) -> &mut V {
        match key.0 {
            Form::Short(bytes) => {
                let bits = u128::from_le_bytes(bytes);
                self.short.entry((bits as u64, (bits >> 64) as u64)).or_default()
            }
            Form::Long(bytes) => self.long_entry(bytes),
        }
    }

    #[inline(never)]
    fn long_entry(&mut self, bytes: &[u8]) -> &mut V {
        self.long.entry_ref(bytes).or_default()
    }

    /// Empties the map, visiting every key and value in no particular order.
    pub fn drain(&mut self, mut visit: impl FnMut(Key<'_>, V)) {
        for ((low, high), value) in self.short.drain() {
            visit(Key(Form::Short((u128::from(high) << 64 | u128::from(low)).to_le_bytes())), value);
        }
        for (bytes, value) in self.long.drain() {
            visit(Key(Form::Long(&bytes)), value);
        }
    }
}
