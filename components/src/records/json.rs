//! Reads chosen fields from a JSON object, borrowing what it can from the text.

use std::borrow::Cow;
use std::fmt;

use gale_dataplane::{Packed, Value};
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{self, Deserialize, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_transcode::Transcoder;

use super::{Cell, Malformed, Record};

/// Fills an empty record with one value for each field. A key that is missing gives null.
pub(super) fn parse<'a>(text: &'a str, fields: &[String], record: &mut Record<'a>) -> Result<(), Malformed> {
    fields.iter().for_each(|_| record.push(Value::Null));
    let mut json = serde_json::Deserializer::from_str(text);
    json.deserialize_map(Wanted { fields, record }).and_then(|()| json.end()).map_err(|error| {
        let message = error.to_string();
        let cause = message.split(" at line 1 column ").next().unwrap_or_default();
        Malformed(format!("it is not a JSON object: {cause} (column {})", error.column().max(1)))
    })
}

struct Wanted<'r, 'a> {
    fields: &'r [String],
    record: &'r mut [Cell<'a>],
}

#[derive(serde::Deserialize)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'a> Visitor<'a> for Wanted<'_, 'a> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("`{`")
    }

    fn visit_map<M: MapAccess<'a>>(self, mut map: M) -> Result<(), M::Error> {
        while let Some(Name(name)) = map.next_key()? {
            match self.fields.iter().position(|field| *field == name) {
                Some(place) => self.record[place] = map.next_value()?,
                None => _ = map.next_value::<IgnoredAny>()?,
            }
        }
        Ok(())
    }
}

impl<'a> Deserialize<'a> for Cell<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(AnyCell)
    }
}

struct AnyCell;

impl<'a> Visitor<'a> for AnyCell {
    type Value = Cell<'a>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Cell<'a>, E> {
        Ok(Cell::Plain(Value::Null))
    }

    fn visit_bool<E>(self, value: bool) -> Result<Cell<'a>, E> {
        Ok(Cell::Plain(Value::Bool(value)))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Cell<'a>, E> {
        Ok(Cell::Plain(Value::Int(value)))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Cell<'a>, E> {
        Ok(Cell::Plain(value.into()))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Cell<'a>, E> {
        Ok(Cell::Plain(Value::Float(value)))
    }

    fn visit_borrowed_str<E>(self, text: &'a str) -> Result<Cell<'a>, E> {
        Ok(Cell::Plain(Value::Text(text)))
    }

    fn visit_str<E>(self, text: &str) -> Result<Cell<'a>, E> {
        Ok(Cell::Text(text.to_owned()))
    }

    fn visit_seq<S: SeqAccess<'a>>(self, list: S) -> Result<Cell<'a>, S::Error> {
        nested(SeqAccessDeserializer::new(list))
    }

    fn visit_map<M: MapAccess<'a>>(self, map: M) -> Result<Cell<'a>, M::Error> {
        nested(MapAccessDeserializer::new(map))
    }
}

fn nested<'a, D: Deserializer<'a>>(value: D) -> Result<Cell<'a>, D::Error> {
    Packed::new(&Transcoder::new(value)).map(Cell::Nested).map_err(de::Error::custom)
}

#[cfg(test)]
mod tests {
    use gale_dataplane::Row;

    use super::*;

    fn read(line: &str) -> Result<String, String> {
        let mut record = Record::default();
        parse(line, &["a".into(), "é".into()], &mut record).map_err(|cause| cause.0)?;
        Ok(serde_json::to_string(&record.fields().collect::<Vec<_>>()).unwrap())
    }

    #[test]
    fn values_come_through_unchanged() {
        let nested = r#"{"z":[1,[],{"b":null}],"a":"x\ny"}"#;
        for value in ["null", "true", "-7", "18446744073709551615", "1.5", "985.6906946328695", r#""語\"""#, nested] {
            let line = format!(r#" {{"other":{nested}, "\u00e9": {value}}} "#);
            assert_eq!(read(&line).unwrap(), format!("[null,{value}]"));
        }
    }

    #[test]
    fn anything_but_one_object_is_refused_with_its_cause() {
        assert_eq!(read(r#"{"a": 1,}"#).unwrap_err(), "it is not a JSON object: trailing comma (column 9)");
        let deep = format!(r#"{{"a":{}{}}}"#, "[".repeat(110), "]".repeat(110));
        for line in ["[1]", "7", "{} {}", r#"{"a": [1, }"#, r#"{"a": NaN}"#, &deep] {
            assert!(read(line).unwrap_err().starts_with("it is not a JSON object: "), "{line}");
        }
    }
}
