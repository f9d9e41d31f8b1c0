//! Tuples and their one encoding: MessagePack values, one after another, in memory and on the wire.

mod codec;
mod de;
mod key;
mod packed;
mod row;
mod short;
mod value;
mod view;

pub(crate) use codec::{check_values, is_short_ascii, take_encoded, write_single, write_value};
pub use key::{KEY_GROUPS, Key, OwnedKey};
pub(crate) use key::{hash_value, hash_values, owned_range, owner};
pub use packed::{MAX_DEPTH, PackError, Packed};
pub use row::{AsValue, Row};
pub use value::{List, Map, Value, Values};
pub use view::{Field, FieldRef, Input, OwnedTuple, Tuple};

#[cfg(test)]
mod tests;
