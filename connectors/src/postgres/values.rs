//! How a field becomes the text that PostgreSQL reads as a column's type.

use std::io::Write;

use gale_components::records::{Malformed, write_plain};
use gale_dataplane::Value;
use serde_json::value::RawValue;

use crate::sink::{Cell, Kind, NewRow};

/// The column types that need more than a field's own text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    Time,
    Binary,
    Array,
    Other,
}

/// Keeps a field until its column's type is known.
#[inline]
pub fn store(value: Value<'_>, row: &mut NewRow<'_>) -> Result<(), Malformed> {
    let kind = match value {
        Value::Null => {
            row.null();
            return Ok(());
        }
        Value::Int(_) | Value::Unsigned(_) | Value::Float(_) => Kind::Number,
        Value::Bool(_) | Value::Text(_) => Kind::Text,
        Value::Bytes(_) => Kind::Bytes,
        Value::List(_) | Value::Map(_) => Kind::Json,
    };
    let write = |into: &mut Vec<u8>| match value {
        // Unlike JSON, this keeps NaN and infinities, and writes 3.0 so that an integer column takes it.
        Value::Float(float) => write!(into, "{float}").map_err(|error| Malformed(error.to_string())),
        _ => write_plain(value, into),
    };
    row.cell(kind, write).map(drop)
}

/// Appends a cell that is not null.
#[inline]
pub fn render(Cell { kind, bytes }: Cell<'_>, family: Family, into: &mut Vec<u8>) {
    let converted = match (kind, family) {
        (Kind::Number, Family::Time) => time(bytes),
        (Kind::Bytes, _) | (_, Family::Binary) => Some(format!("\\x{}", hex::encode(bytes))),
        (Kind::Json, Family::Array) => serde_json::from_slice(bytes).ok().map(|list: Vec<_>| array(&list)),
        _ => None,
    };
    into.extend_from_slice(converted.as_ref().map_or(bytes, String::as_bytes));
}

fn time(millis: &[u8]) -> Option<String> {
    let millis = str::from_utf8(millis).ok()?;
    let micros = millis.parse().map_or_else(
        |_| millis.parse().ok().filter(|it: &f64| it.is_finite()).map(|it| (it * 1000.0).round() as i64),
        |whole: i64| whole.checked_mul(1000),
    );
    Some(jiff::Timestamp::from_microsecond(micros?).ok()?.to_string())
}

/// An array literal, with each element quoted.
fn array(list: &[&RawValue]) -> String {
    let element = |json: &&RawValue| match (json.get(), serde_json::from_str::<Vec<_>>(json.get())) {
        ("null", _) => "NULL".to_owned(),
        (_, Ok(inner)) => array(&inner),
        (json, Err(_)) => {
            let text = serde_json::from_str::<String>(json).unwrap_or_else(|_| json.to_owned());
            format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
        }
    };
    format!("{{{}}}", list.iter().map(element).collect::<Vec<_>>().join(","))
}
