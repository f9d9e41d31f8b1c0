//! Turns the bytes of a line or a message into a tuple's values, and back.

pub(crate) mod csv;
mod decoder;
mod encoder;
mod json;
pub(crate) mod numbers;
mod times;
mod types;

use std::ops::{Deref, DerefMut};

use gale_dataplane::{AsValue, Packed, Row, Value};
use schemars::JsonSchema;
use serde::Deserialize;
use smallvec::SmallVec;

pub use self::decoder::Decoder;
pub use self::encoder::{Encoder, write_plain};
pub(crate) use self::types::Conversions;
pub use self::types::{Spelling, Types};

/// How a record is written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, serde::Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    /// UTF-8 text, as the one field `line`.
    #[default]
    Lines,
    /// The same as `lines`.
    Text,
    /// A JSON object.
    Jsonl,
    /// The same as `jsonl`.
    Json,
    /// One row of comma-separated values.
    Csv,
    /// Any bytes, as the one field `bytes`.
    Bytes,
}

/// Why a record or a tuple cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Malformed(pub String);

impl Malformed {
    #[cold]
    pub(crate) fn not_utf8() -> Self {
        Self("it is not UTF-8 text".to_owned())
    }
}

impl From<gale_dataplane::Error> for Malformed {
    fn from(error: gale_dataplane::Error) -> Self {
        Self(error.without_place().to_string())
    }
}

/// The bytes as text, if they are UTF-8.
#[inline]
pub(crate) fn utf8(bytes: &[u8]) -> Result<&str, Malformed> {
    simdutf8::basic::from_utf8(bytes).map_err(|_| Malformed::not_utf8())
}

/// The start of a value, as JSON, for messages.
pub(crate) fn shown(value: Value<'_>) -> String {
    const MOST_CHARACTERS: usize = 60;
    let json = serde_json::to_string(&value).unwrap_or_else(|_| format!("{value:?}"));
    format!("{json:.MOST_CHARACTERS$}")
}

/// A value, borrowed where it can be.
#[derive(Clone, Debug)]
pub enum Cell<'a> {
    /// A value that needs no memory of its own.
    Plain(Value<'a>),
    /// Text that was made for it.
    Text(String),
    /// Any other value that was made for it.
    Nested(Packed),
}

impl AsValue for Cell<'_> {
    #[inline]
    fn as_value(&self) -> Value<'_> {
        match self {
            Self::Plain(value) => *value,
            Self::Text(text) => Value::Text(text),
            Self::Nested(packed) => packed.as_value(),
        }
    }
}

impl<'a> From<Value<'a>> for Cell<'a> {
    #[inline]
    fn from(value: Value<'a>) -> Self {
        Self::Plain(value)
    }
}

/// The values of a tuple to emit.
#[derive(Debug, Default)]
pub struct Record<'a>(SmallVec<[Cell<'a>; 8]>);

impl<'a> Record<'a> {
    /// Adds a field at the end.
    #[inline]
    pub fn push(&mut self, value: impl Into<Cell<'a>>) {
        self.0.push(value.into());
    }
}

impl<'a> Deref for Record<'a> {
    type Target = [Cell<'a>];

    #[inline]
    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl DerefMut for Record<'_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

impl Row for Record<'_> {
    #[inline]
    fn fields(&self) -> impl Iterator<Item = Value<'_>> {
        self.0.iter().map(Cell::as_value)
    }

    #[inline]
    fn arity(&self) -> usize {
        self.0.len()
    }

    #[inline]
    fn at(&self, index: usize) -> Option<Value<'_>> {
        self.0.get(index).map(Cell::as_value)
    }
}
