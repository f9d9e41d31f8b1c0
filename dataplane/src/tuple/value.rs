//! One field of a tuple, borrowed from wherever it lies.

use std::fmt;

use serde::ser::{Serialize, SerializeMap, Serializer};

use super::codec;

/// One field of a tuple.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    /// No value.
    Null,
    /// True or false.
    Bool(bool),
    /// An integer.
    Int(i64),
    /// An integer above [`i64::MAX`].
    Unsigned(u64),
    /// A floating-point number.
    Float(f64),
    /// Text.
    Text(&'a str),
    /// Raw bytes.
    Bytes(&'a [u8]),
    /// A list of values. [`Packed`](crate::Packed) makes one.
    List(List<'a>),
    /// Pairs of keys and values. [`Packed`](crate::Packed) makes one.
    Map(Map<'a>),
}

/// A list of values, decoded as it is read.
#[derive(Clone, Copy, PartialEq)]
pub struct List<'a>(pub(super) &'a [u8]);

/// Pairs of keys and values, decoded as they are read.
#[derive(Clone, Copy, PartialEq)]
pub struct Map<'a>(pub(super) &'a [u8]);

/// The values of a tuple or a list, in order.
#[derive(Clone)]
pub struct Values<'a>(&'a [u8]);

impl<'a> Values<'a> {
    /// The bytes must be sound: see [`codec`].
    #[inline(always)]
    pub(crate) fn of_sound(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }
}

impl<'a> Iterator for Values<'a> {
    type Item = Value<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Value<'a>> {
        codec::take_value(&mut self.0)
    }
}

impl<'a> List<'a> {
    /// The items.
    pub fn iter(self) -> Values<'a> {
        Values(codec::contents(self.0).1)
    }
}

impl<'a> Map<'a> {
    /// The keys with their values.
    pub fn iter(self) -> impl Iterator<Item = (Value<'a>, Value<'a>)> {
        let mut values = Values(codec::contents(self.0).1);
        std::iter::from_fn(move || values.next().zip(values.next()))
    }

    /// The value under a text key.
    pub fn get(self, key: &str) -> Option<Value<'a>> {
        self.iter().find(|(candidate, _)| *candidate == Value::Text(key)).map(|(_, value)| value)
    }
}

impl Value<'_> {
    /// The kind of value, for messages.
    pub(crate) fn kind(self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Bool(_) => "a boolean",
            Self::Int(_) => "an integer",
            Self::Unsigned(_) => "an integer too large for an i64",
            Self::Float(_) => "a float",
            Self::Text(_) => "text",
            Self::Bytes(_) => "bytes",
            Self::List(_) => "a list",
            Self::Map(_) => "a map",
        }
    }
}

impl From<u64> for Value<'_> {
    #[inline(always)]
    fn from(value: u64) -> Self {
        i64::try_from(value).map_or(Self::Unsigned(value), Self::Int)
    }
}

impl Serialize for Value<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match *self {
            Self::Null => serializer.serialize_unit(),
            Self::Bool(value) => serializer.serialize_bool(value),
            Self::Int(value) => serializer.serialize_i64(value),
            Self::Unsigned(value) => serializer.serialize_u64(value),
            Self::Float(value) => serializer.serialize_f64(value),
            Self::Text(value) => serializer.serialize_str(value),
            Self::Bytes(value) => serializer.serialize_bytes(value),
            Self::List(list) => serializer.collect_seq(list.iter()),
            Self::Map(map) => {
                let mut out = serializer.serialize_map(Some(codec::contents(map.0).0 / 2))?;
                map.iter().try_for_each(|(key, value)| out.serialize_entry(&key, &value))?;
                out.end()
            }
        }
    }
}

impl fmt::Debug for List<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}

impl fmt::Debug for Map<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}
