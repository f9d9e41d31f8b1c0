//! The borrowed view of a tuple that a bolt reads.

use std::fmt;
use std::sync::Arc;

use gale_topology::TaskId;
use serde::Deserialize;
use serde::ser::{Serialize, Serializer};
use smallvec::SmallVec;

use super::{Key, Value, Values, codec, de};
use crate::{Error, Result};

/// A stream that a bolt reads.
#[derive(Debug)]
pub struct Input {
    /// Its place in [`Context::inputs`](crate::Context::inputs).
    pub index: usize,
    /// The emitting component's id.
    pub component: String,
    /// The stream's name.
    pub stream: String,
    /// The names of its fields.
    pub fields: Vec<String>,
}

/// A tuple, borrowed from the batch that brought it.
///
/// A field that is missing or of another type gives an error that rejects the tuple.
#[derive(Clone, Copy)]
pub struct Tuple<'a> {
    /// Runs on past the tuple's end where it can, so that a short key is read in one load.
    onward: &'a [u8],
    length: usize,
    input: &'a Arc<Input>,
    task: TaskId,
}

/// A tuple that owns its bytes.
#[derive(Clone)]
pub struct OwnedTuple {
    bytes: SmallVec<[u8; 64]>,
    input: Arc<Input>,
    task: TaskId,
}

/// A field's position in each of a bolt's inputs, found once by [`Context::field`](crate::Context::field).
#[derive(Clone, Debug, Default)]
pub struct Field {
    name: String,
    positions: Vec<usize>,
}

impl Field {
    pub(crate) fn find(name: &str, inputs: &[Arc<Input>]) -> Self {
        Self::find_by(name, inputs, |_| name)
    }

    /// A field that may have another name in each input.
    pub(crate) fn find_by<'n>(name: &str, inputs: &[Arc<Input>], name_in: impl Fn(&Input) -> &'n str) -> Self {
        let positions = inputs.iter().map(|input| name_in(input).position(input).unwrap_or(usize::MAX)).collect();
        Self { name: name.to_owned(), positions }
    }
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

/// A way to name a field: by name, by position, or by a [`Field`].
pub trait FieldRef: Copy + fmt::Display {
    /// Its position in this input's tuples.
    fn position(self, input: &Input) -> Option<usize>;
}

impl FieldRef for &str {
    #[inline(always)]
    fn position(self, input: &Input) -> Option<usize> {
        input.fields.iter().position(|field| field == self)
    }
}

impl FieldRef for usize {
    #[inline(always)]
    fn position(self, _: &Input) -> Option<usize> {
        Some(self)
    }
}

impl FieldRef for &Field {
    #[inline(always)]
    fn position(self, input: &Input) -> Option<usize> {
        self.positions.get(input.index).copied()
    }
}

macro_rules! typed_fields {
    ($($(#[$doc:meta])* $name:ident -> $type:ty, $wanted:literal, $($pattern:pat => $value:expr),+;)+) => {$(
        $(#[$doc])*
        #[inline(always)]
        #[track_caller]
        pub fn $name(&self, field: impl FieldRef) -> Result<$type> {
            match self.get(field)? {
                $($pattern => Ok($value),)+
                other => Err(wrong_type(&field, other.kind(), $wanted)),
            }
        }
    )+};
}

impl<'a> Tuple<'a> {
    /// The first `length` bytes must be sound: see [`codec`].
    #[inline(always)]
    pub(crate) fn of_sound(onward: &'a [u8], length: usize, input: &'a Arc<Input>, task: TaskId) -> Self {
        Self { onward, length, input, task }
    }

    #[inline(always)]
    pub(crate) fn bytes(&self) -> &'a [u8] {
        &self.onward[..self.length]
    }

    /// Tells it from the other tuples of its batch.
    pub(crate) fn end_address(&self) -> usize {
        self.bytes().as_ptr_range().end.addr()
    }

    /// The stream that it came on.
    pub fn input(&self) -> &'a Input {
        self.input
    }

    /// The task that emitted it.
    pub fn source_task(&self) -> TaskId {
        self.task
    }

    /// Its values, in the order of [`Input::fields`].
    #[inline]
    pub fn values(&self) -> Values<'a> {
        Values::of_sound(self.bytes())
    }

    /// The bytes from a field's start to the tuple's end.
    #[inline(always)]
    fn starting_at(&self, field: impl FieldRef) -> Option<&'a [u8]> {
        let mut bytes = self.bytes();
        for _ in 0..field.position(self.input)? {
            codec::take_encoded(&mut bytes)?;
        }
        Some(bytes)
    }

    /// A field of any type.
    #[inline(always)]
    #[track_caller]
    pub fn get(&self, field: impl FieldRef) -> Result<Value<'a>> {
        match self.starting_at(field).and_then(|mut bytes| codec::take_value(&mut bytes)) {
            Some(value) => Ok(value),
            None => Err(no_such_field(&field, self.input)),
        }
    }

    /// A text field.
    #[inline(always)]
    #[track_caller]
    pub fn text(&self, field: impl FieldRef) -> Result<&'a str> {
        match self.starting_at(field).and_then(codec::small_text) {
            Some(text) => Ok(text),
            None => Self::any_text(*self, field),
        }
    }

    #[inline(never)]
    #[track_caller]
    fn any_text(self, field: impl FieldRef) -> Result<&'a str> {
        match self.get(field)? {
            Value::Text(text) => Ok(text),
            other => Err(wrong_type(&field, other.kind(), "text")),
        }
    }

    /// An integer field.
    #[inline(always)]
    #[track_caller]
    pub fn int(&self, field: impl FieldRef) -> Result<i64> {
        match self.starting_at(field).and_then(|mut bytes| codec::take_int(&mut bytes)) {
            Some(int) => Ok(int),
            None => Err(wrong_type(&field, self.get(field)?.kind(), "an integer")),
        }
    }

    typed_fields! {
        /// A numeric field, as a float.
        float -> f64, "a number",
            Value::Float(float) => float, Value::Int(int) => int as f64, Value::Unsigned(int) => int as f64;
        /// A boolean field.
        bool -> bool, "a boolean", Value::Bool(flag) => flag;
        /// A field of raw bytes.
        raw -> &'a [u8], "bytes", Value::Bytes(bytes) => bytes;
    }

    /// A field as a serde type.
    #[track_caller]
    pub fn field<T: Deserialize<'a>>(&self, field: impl FieldRef) -> Result<T> {
        let Some(bytes) = self.starting_at(field).filter(|bytes| !bytes.is_empty()) else {
            return Err(no_such_field(&field, self.input));
        };
        match de::value(bytes) {
            Ok(value) => Ok(value),
            Err(error) => Err(Error::reject(format!("the field `{field}` does not fit its type: {error}"))),
        }
    }

    /// The whole tuple as a serde type: a struct or map by field name, or a Rust tuple by position.
    #[track_caller]
    pub fn parse<T: Deserialize<'a>>(&self) -> Result<T> {
        match de::tuple(self.bytes(), &self.input.fields) {
            Ok(value) => Ok(value),
            Err(error) => Err(Error::reject(format!("the tuple does not fit its type: {error}"))),
        }
    }

    /// These fields as a key. `scratch` holds a key of several fields.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn key<'k>(&self, fields: &[Field], scratch: &'k mut Vec<u8>) -> Result<Key<'k>>
    where
        'a: 'k,
    {
        if let [field] = fields {
            let (onward, length) = self.encoded(field)?;
            return Ok(Key::of_sound(onward, length));
        }
        scratch.clear();
        for field in fields {
            let (onward, length) = self.encoded(field)?;
            scratch.extend_from_slice(&onward[..length]);
        }
        Ok(Key::of_sound(scratch, scratch.len()))
    }

    /// The batch's bytes from a field's start, and the field's length.
    #[inline(always)]
    #[track_caller]
    fn encoded(&self, field: &Field) -> Result<(&'a [u8], usize)> {
        if let Some(mut bytes) = self.starting_at(field) {
            let start = self.length - bytes.len();
            if let Some(encoded) = codec::take_encoded(&mut bytes) {
                return Ok((&self.onward[start..], encoded.len()));
            }
        }
        Err(no_such_field(field, self.input))
    }

    /// A copy that can outlive the call.
    pub fn to_owned(&self) -> OwnedTuple {
        OwnedTuple { bytes: SmallVec::from_slice(self.bytes()), input: Arc::clone(self.input), task: self.task }
    }
}

impl OwnedTuple {
    /// The view that reads it.
    #[inline]
    pub fn tuple(&self) -> Tuple<'_> {
        Tuple::of_sound(&self.bytes, self.bytes.len(), &self.input, self.task)
    }
}

#[cold]
#[track_caller]
fn no_such_field(field: &dyn fmt::Display, input: &Input) -> Error {
    let Input { component, stream, fields, .. } = input;
    Error::reject(format!("the stream `{stream}` of `{component}` has no field `{field}`, only: {}", fields.join(", ")))
}

#[cold]
#[track_caller]
fn wrong_type(field: &dyn fmt::Display, found: &str, wanted: &str) -> Error {
    Error::reject(format!("the field `{field}` holds {found}, not {wanted}"))
}

/// A map from field names to values.
impl Serialize for Tuple<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.input.fields.iter().zip(self.values()))
    }
}

impl fmt::Debug for Tuple<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.input.fields.iter().zip(self.values())).finish()
    }
}

impl fmt::Debug for OwnedTuple {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.tuple().fmt(f)
    }
}
