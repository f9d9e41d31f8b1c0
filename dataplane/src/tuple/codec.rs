//! Writes and reads single MessagePack values.
//!
//! Text is not checked when a field is read, which would cost a third of the rate. Instead every encoded
//! value in the process is *sound*: [`write_value`] wrote it, or [`check_values`] accepted it.

use rmp::Marker;
use rmp::encode;

use super::short::ShortText;
use super::{List, MAX_DEPTH, Map, Value};

const SHORT_TEXT: u8 = 0xa0;
const SHORT_TEXT_LIMIT: usize = 32;

/// Appends a value.
#[inline(always)]
pub(crate) fn write_value(bytes: &mut Vec<u8>, value: Value<'_>) {
    // Writing to memory cannot fail.
    match value {
        Value::Null => drop(encode::write_nil(bytes)),
        Value::Bool(value) => drop(encode::write_bool(bytes, value)),
        Value::Int(value) => write_int(bytes, value),
        Value::Unsigned(value) => drop(encode::write_uint(bytes, value)),
        Value::Float(value) => drop(encode::write_f64(bytes, value)),
        Value::Text(text) => write_text(bytes, text),
        Value::Bytes(value) => drop(encode::write_bin(bytes, value)),
        Value::List(List(nested)) | Value::Map(Map(nested)) => bytes.extend_from_slice(nested),
    }
}

fn write_int(bytes: &mut Vec<u8>, int: i64) {
    drop(encode::write_sint(bytes, int));
}

fn write_text(bytes: &mut Vec<u8>, text: &str) {
    match text.len() {
        length @ ..SHORT_TEXT_LIMIT => bytes.push(SHORT_TEXT | length as u8),
        length @ ..256 => bytes.extend_from_slice(&[Marker::Str8.to_u8(), length as u8]),
        length => drop(encode::write_str_len(bytes, length as u32)),
    }
    bytes.extend_from_slice(text.as_bytes());
}

/// If `value` is short text, appends its encoded length in one byte and then the value, and returns true.
#[inline(always)]
pub(crate) fn write_single(bytes: &mut Vec<u8>, value: Value<'_>) -> bool {
    let Value::Text(text) = value else { return false };
    let Some(text) = ShortText::read(text) else { return false };
    let start = bytes.len();
    bytes.extend_from_slice(&[0; 2 + ShortText::LONGEST]);
    if let Some([length, tag, rest @ ..]) = bytes.last_chunk_mut::<{ 2 + ShortText::LONGEST }>() {
        (*length, *tag) = (text.len() as u8 + 1, SHORT_TEXT | text.len() as u8);
        text.write(rest);
    }
    bytes.truncate(start + 2 + text.len());
    true
}

/// The start of a value: all of it, unless it is a list or a map.
enum Head<'a> {
    Plain(Value<'a>),
    Text(&'a [u8]),
    List(usize),
    Map(usize),
}

#[inline(always)]
fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    let (taken, rest) = bytes.split_first_chunk()?;
    *bytes = rest;
    Some(*taken)
}

fn take_length<const N: usize>(bytes: &mut &[u8]) -> Option<usize> {
    Some(take::<N>(bytes)?.iter().fold(0, |length, byte| length << 8 | usize::from(*byte)))
}

fn take_sized<'a, const N: usize>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = take_length::<N>(bytes)?;
    bytes.split_off(..length)
}

#[inline(always)]
fn take_short_text<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let (first, rest) = bytes.split_first()?;
    let length = usize::from(first ^ SHORT_TEXT);
    let (text, rest) = rest.split_at_checked(length).filter(|_| length < SHORT_TEXT_LIMIT)?;
    *bytes = rest;
    Some(text)
}

#[inline(always)]
fn take_medium_text<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let (&[marker, length], rest) = bytes.split_first_chunk()?;
    let (text, rest) = rest.split_at_checked(length.into()).filter(|_| marker == Marker::Str8.to_u8())?;
    *bytes = rest;
    Some(text)
}

/// Takes the next value if it is an integer that fits an `i64`.
#[inline(always)]
pub(super) fn take_int(bytes: &mut &[u8]) -> Option<i64> {
    let (&first, mut rest) = bytes.split_first()?;
    let int = match first {
        0x00..=0x7f | 0xe0..=0xff => first.cast_signed().into(),
        0xcc => u8::from_be_bytes(take(&mut rest)?).into(),
        0xcd => u16::from_be_bytes(take(&mut rest)?).into(),
        0xce => u32::from_be_bytes(take(&mut rest)?).into(),
        0xcf => u64::from_be_bytes(take(&mut rest)?).try_into().ok()?,
        0xd0 => i8::from_be_bytes(take(&mut rest)?).into(),
        0xd1 => i16::from_be_bytes(take(&mut rest)?).into(),
        0xd2 => i32::from_be_bytes(take(&mut rest)?).into(),
        0xd3 => i64::from_be_bytes(take(&mut rest)?),
        _ => return None,
    };
    *bytes = rest;
    Some(int)
}

fn take_head<'a>(bytes: &mut &'a [u8]) -> Option<Head<'a>> {
    if let Some(int) = take_int(bytes) {
        return Some(Head::Plain(Value::Int(int)));
    }
    Some(match Marker::from_u8(*bytes.split_off_first()?) {
        Marker::Null => Head::Plain(Value::Null),
        Marker::True => Head::Plain(Value::Bool(true)),
        Marker::False => Head::Plain(Value::Bool(false)),
        Marker::U64 => Head::Plain(Value::Unsigned(u64::from_be_bytes(take(bytes)?))),
        Marker::F32 => Head::Plain(Value::Float(f32::from_be_bytes(take(bytes)?).into())),
        Marker::F64 => Head::Plain(Value::Float(f64::from_be_bytes(take(bytes)?))),
        Marker::FixStr(length) => Head::Text(bytes.split_off(..usize::from(length))?),
        Marker::Str8 => Head::Text(take_sized::<1>(bytes)?),
        Marker::Str16 => Head::Text(take_sized::<2>(bytes)?),
        Marker::Str32 => Head::Text(take_sized::<4>(bytes)?),
        Marker::Bin8 => Head::Plain(Value::Bytes(take_sized::<1>(bytes)?)),
        Marker::Bin16 => Head::Plain(Value::Bytes(take_sized::<2>(bytes)?)),
        Marker::Bin32 => Head::Plain(Value::Bytes(take_sized::<4>(bytes)?)),
        Marker::FixArray(length) => Head::List(length.into()),
        Marker::Array16 => Head::List(take_length::<2>(bytes)?),
        Marker::Array32 => Head::List(take_length::<4>(bytes)?),
        Marker::FixMap(length) => Head::Map(length.into()),
        Marker::Map16 => Head::Map(take_length::<2>(bytes)?),
        Marker::Map32 => Head::Map(take_length::<4>(bytes)?),
        _ => return None,
    })
}

impl Head<'_> {
    fn nested_values(&self) -> usize {
        match self {
            Head::List(length) => *length,
            Head::Map(length) => length.saturating_mul(2),
            Head::Plain(_) | Head::Text(_) => 0,
        }
    }
}

/// Takes the bytes of the next value.
#[inline(always)]
pub(crate) fn take_encoded<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let whole = *bytes;
    if take_short_text(bytes).is_none() && take_int(bytes).is_none() {
        *bytes = skip(whole, 1)?;
    }
    whole.get(..whole.len() - bytes.len())
}

fn skip(mut bytes: &[u8], mut values: usize) -> Option<&[u8]> {
    while values > 0 {
        values = (values - 1).checked_add(take_head(&mut bytes)?.nested_values())?;
    }
    Some(bytes)
}

/// How many values a list or map holds, and their bytes.
pub(super) fn contents(mut nested: &[u8]) -> (usize, &[u8]) {
    (take_head(&mut nested).map_or(0, |head| head.nested_values()), nested)
}

/// The first value in sound bytes, if it is text of up to 255 bytes. Unlike a [`Value`], it stays in registers.
#[inline(always)]
pub(super) fn small_text(mut bytes: &[u8]) -> Option<&str> {
    take_short_text(&mut bytes).or_else(|| take_medium_text(&mut bytes)).map(sound_text)
}

/// Takes the next value from sound bytes.
#[inline(always)]
pub(super) fn take_value<'a>(bytes: &mut &'a [u8]) -> Option<Value<'a>> {
    if let Some(text) = take_short_text(bytes) {
        return Some(Value::Text(sound_text(text)));
    }
    if let Some(int) = take_int(bytes) {
        return Some(Value::Int(int));
    }
    let (value, rest) = split_any(bytes)?;
    *bytes = rest;
    Some(value)
}

fn split_any(whole: &[u8]) -> Option<(Value<'_>, &[u8])> {
    let mut rest = whole;
    let head = take_head(&mut rest)?;
    let rest = skip(rest, head.nested_values())?;
    let encoded = &whole[..whole.len() - rest.len()];
    let value = match head {
        Head::Plain(value) => value,
        Head::Text(text) => Value::Text(sound_text(text)),
        Head::List(_) => Value::List(List(encoded)),
        Head::Map(_) => Value::Map(Map(encoded)),
    };
    Some((value, rest))
}

#[inline(always)]
#[allow(unsafe_code)]
fn sound_text(text: &[u8]) -> &str {
    debug_assert!(std::str::from_utf8(text).is_ok());
    // SAFETY: only sound bytes are decoded (see the module's comment), and always from the start of a value.
    // No public function makes a tuple, list or map from other bytes.
    unsafe { std::str::from_utf8_unchecked(text) }
}

/// Whether the first `length` bytes are one short ASCII text. It is the commonest tuple, and unlike `is_ascii`
/// this does not branch on its length.
#[inline(always)]
pub(crate) fn is_short_ascii(onward: &[u8], length: usize) -> bool {
    let (Some(bytes), Some(text_length @ ..16)) = (onward.first_chunk::<17>(), length.checked_sub(1)) else {
        return false;
    };
    let [tag, text @ ..] = *bytes;
    let high_bits = u128::from_le_bytes(text) & u128::from_ne_bytes([0x80; 16]);
    tag == SHORT_TEXT | text_length as u8 && high_bits.trailing_zeros() as usize >= 8 * text_length
}

/// Whether bytes from outside are whole values, with valid text and within the nesting limit.
#[inline]
pub(crate) fn check_values(mut bytes: &[u8]) -> bool {
    while !bytes.is_empty() {
        let sound = match take_short_text(&mut bytes) {
            Some(text) => is_text(text),
            None => check_value(&mut bytes, MAX_DEPTH + 1),
        };
        if !sound {
            return false;
        }
    }
    true
}

#[inline(always)]
fn is_text(bytes: &[u8]) -> bool {
    bytes.is_ascii() || simdutf8::basic::from_utf8(bytes).is_ok()
}

/// Takes one value from unchecked bytes, and says whether it is sound.
pub(super) fn check_value(bytes: &mut &[u8], depth_left: usize) -> bool {
    match take_head(bytes) {
        None => false,
        Some(Head::Plain(_)) => true,
        Some(Head::Text(text)) => is_text(text),
        Some(head) => depth_left > 0 && (0..head.nested_values()).all(|_| check_value(bytes, depth_left - 1)),
    }
}
