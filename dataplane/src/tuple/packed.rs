//! Any serde type as a value.

use std::fmt;

use serde::Serialize;
use smallvec::SmallVec;

use super::{AsValue, Value, codec};

/// How deeply lists and maps may nest in one value.
pub const MAX_DEPTH: usize = 100;

/// An owned value, made from any serde type. Structs become maps, and sequences become lists.
///
/// ```
/// # use gale_dataplane::{AsValue, Packed, Value};
/// let packed = Packed::new(&["a", "b"]).unwrap();
/// let Value::List(list) = packed.as_value() else { panic!() };
/// assert_eq!(list.iter().last(), Some(Value::Text("b")));
/// ```
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Packed(SmallVec<[u8; 32]>);

/// Why a serde type could not become a value.
#[derive(Debug, thiserror::Error)]
pub enum PackError {
    /// Its `Serialize` failed.
    #[error("the value cannot be serialized: {0}")]
    Serialize(String),
    /// It nests too deeply, or is a MessagePack extension.
    #[error("a value must be plain data nested at most {MAX_DEPTH} deep")]
    Unsupported,
}

impl Packed {
    /// Encodes a value.
    pub fn new<T: Serialize + ?Sized>(value: &T) -> Result<Self, PackError> {
        Self::nested_at_most(MAX_DEPTH, value)
    }

    pub(crate) fn nested_at_most<T: Serialize + ?Sized>(depth: usize, value: &T) -> Result<Self, PackError> {
        let mut bytes = SmallVec::new();
        let mut serializer = rmp_serde::Serializer::new(&mut bytes).with_struct_map().with_human_readable();
        value.serialize(&mut serializer).map_err(|error| PackError::Serialize(error.to_string()))?;
        let mut rest = bytes.as_slice();
        if codec::check_value(&mut rest, depth) && rest.is_empty() {
            Ok(Self(bytes))
        } else {
            Err(PackError::Unsupported)
        }
    }
}

impl AsValue for Packed {
    #[inline]
    fn as_value(&self) -> Value<'_> {
        codec::take_value(&mut self.0.as_slice()).unwrap_or(Value::Null)
    }
}

impl fmt::Debug for Packed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_value().fmt(f)
    }
}
