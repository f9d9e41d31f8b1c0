//! Turns the JSON values of an emit into a tuple's fields, exactly or not at all.

use std::fmt;

use gale_dataplane::{AsValue, MAX_DEPTH, Packed, Value};
use serde::de::{Deserializer, MapAccess, Visitor};
use serde::ser::{Error as _, Serialize, Serializer};
use serde_json::value::RawValue;
use smallvec::SmallVec;

use super::message::{Message, Text, excerpt};

#[derive(Debug, thiserror::Error)]
pub(super) enum ValueError {
    #[error("an emit has no `tuple`")]
    NoTuple,
    #[error("the number {0} does not fit in 64 bits; emit it as text")]
    Number(String),
    #[error("the text {0} is not valid Unicode")]
    Text(String),
    #[error(transparent)]
    Nested(#[from] gale_dataplane::PackError),
}

/// One field of an emitted tuple.
pub(super) enum Field<'a> {
    Plain(Value<'a>),
    Unescaped(String),
    Nested(Packed),
}

impl AsValue for Field<'_> {
    fn as_value(&self) -> Value<'_> {
        match self {
            Self::Plain(value) => *value,
            Self::Unescaped(text) => Value::Text(text),
            Self::Nested(packed) => packed.as_value(),
        }
    }
}

pub(super) fn fields<'a>(emit: &Message<'a>) -> Result<SmallVec<[Field<'a>; 4]>, ValueError> {
    let field = |json: &&'a RawValue| match json.get().starts_with(['[', '{']) {
        true => Ok(Field::Nested(Packed::new(&Json { text: json.get(), depth: 0 })?)),
        false => scalar(json.get()),
    };
    emit.tuple.as_ref().ok_or(ValueError::NoTuple)?.iter().map(field).collect()
}

/// Numbers are parsed here because `serde_json` would turn a long integer into a float, and round some floats.
fn scalar(json: &str) -> Result<Field<'_>, ValueError> {
    if let Some(text) = json.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        if !text.contains('\\') {
            return Ok(Field::Plain(Value::Text(text)));
        }
        return serde_json::from_str(json)
            .map(Field::Unescaped)
            .map_err(|_| ValueError::Text(excerpt(json.as_bytes())));
    }
    let value = match json {
        "null" => Some(Value::Null),
        "true" | "false" => Some(Value::Bool(json == "true")),
        _ if json.contains(['.', 'e', 'E']) => {
            json.parse().ok().filter(|float: &f64| float.is_finite()).map(Value::Float)
        }
        _ => json.parse().map(Value::Int).or_else(|_| json.parse().map(Value::Unsigned)).ok(),
    };
    value.map(Field::Plain).ok_or_else(|| ValueError::Number(excerpt(json.as_bytes())))
}

/// Well-formed JSON text, which serializes as the value that it stands for.
struct Json<'a> {
    text: &'a str,
    depth: usize,
}

impl Serialize for Json<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let depth = self.depth + 1;
        match self.text.as_bytes().first() {
            Some(b'[' | b'{') if depth > MAX_DEPTH => Err(S::Error::custom(format!("it nests over {MAX_DEPTH} deep"))),
            Some(b'[') => {
                let items: Vec<&RawValue> = serde_json::from_str(self.text).map_err(S::Error::custom)?;
                serializer.collect_seq(items.iter().map(|item| Json { text: item.get(), depth }))
            }
            Some(b'{') => {
                let entries = serde_json::Deserializer::from_str(self.text).deserialize_map(InOrder);
                let entries = entries.map_err(S::Error::custom)?;
                serializer.collect_map(entries.iter().map(|(key, item)| (&key.0, Json { text: item.get(), depth })))
            }
            _ => scalar(self.text).map_err(S::Error::custom)?.as_value().serialize(serializer),
        }
    }
}

/// Reads an object's entries in the order in which they were written.
struct InOrder;

impl<'a> Visitor<'a> for InOrder {
    type Value = Vec<(Text<'a>, &'a RawValue)>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn round_trip(value: &str) -> Result<String, ValueError> {
        let frame = format!(r#"{{"command": "emit", "tuple": [ {value} ]}}"#);
        let fields = fields(&Message::parse(frame.as_bytes()).unwrap().1.unwrap())?;
        Ok(serde_json::to_string(&fields[0].as_value()).unwrap())
    }

    #[test]
    fn values_come_back_as_they_were() {
        let scalars = r#"null,true,-9223372036854775808,18446744073709551615,1.0,0.21291890726713458,"é\n","""#;
        for value in scalars.split(',').chain([format!(r#"{{"z":[{scalars}],"a":{{}}}}"#).as_str()]) {
            assert_eq!(round_trip(value).unwrap(), value);
        }
    }

    #[test]
    fn what_a_field_cannot_hold_is_refused() {
        let deep = "[".repeat(10_000) + &"]".repeat(10_000);
        for value in ["18446744073709551616", "[-9223372036854775809]", "1e999", r#""\ud800""#, &deep] {
            assert!(round_trip(value).is_err(), "{value}");
        }
    }
}
