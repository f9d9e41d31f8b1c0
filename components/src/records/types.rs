//! The options `types` and `spelling`, which turn a record's text into numbers, booleans and times.

use std::collections::BTreeMap;

use chrono_tz::Tz;
use gale_dataplane::{AsValue, Context, Value, event_time};
use gale_topology::{DEFAULT_STREAM, OptionError};
use schemars::JsonSchema;
use serde::Deserialize;

use super::numbers::{Decimal, spelt_number};
use super::times::{DateOrder, spelt_time};
use super::{Cell, Malformed, shown};
use crate::builtin::bad_option;

/// What some fields hold. Empty text and null become null, and what does not fit is a bad record.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
pub struct Types(BTreeMap<String, Type>);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Type {
    Text,
    Integer,
    Number,
    Boolean,
    Time,
    /// Like `Time`, but what is not text, or is a time already, stays as it is.
    #[serde(skip)]
    EventTime,
}

/// Settles what would be ambiguous in numbers and times.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Spelling {
    /// What comes before a number's fraction.
    decimal: Option<Decimal>,
    /// What 01/02/2030 starts with.
    dates: Option<DateOrder>,
    /// The zone of times that name none, such as `Europe/Berlin`. By default UTC.
    zone: Option<String>,
}

#[derive(Default)]
pub(crate) struct Conversions {
    /// Each field's place, name and type.
    fields: Vec<(usize, String, Type)>,
    spelling: Spelling,
    zone: Tz,
    /// Whether the input looks as if it came from where fractions follow a comma.
    pub commas_likely: bool,
    /// Which field later bolts take as the event time.
    pub time_field: Option<usize>,
}

impl Conversions {
    pub fn new(fields: &[String], types: &Types, spelling: &Spelling) -> Result<Self, OptionError> {
        let typed = types.0.iter().map(|(name, wanted)| match fields.iter().position(|field| field == name) {
            Some(place) => Ok((place, name.clone(), *wanted)),
            None => Err(bad_option("types", &format!("`{name}` is not among the fields [{}]", fields.join(", ")))),
        });
        let zone = spelling.zone.as_deref().unwrap_or("UTC");
        let unknown = |_| bad_option("spelling", &format!("`{zone}` is not a time zone such as `Europe/Berlin`"));
        let (fields, zone) = (typed.collect::<Result<_, _>>()?, zone.parse().map_err(unknown)?);
        Ok(Self { fields, spelling: spelling.clone(), zone, ..Self::default() })
    }

    pub fn add_event_time(&mut self, fields: &[String], context: &Context) {
        let name = context.component().time_fields.get(DEFAULT_STREAM);
        self.time_field = fields.iter().position(|field| Some(field) == name);
        if let Some(place) = self.time_field.filter(|place| self.fields.iter().all(|(typed, ..)| typed != place)) {
            self.fields.push((place, fields[place].clone(), Type::EventTime));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.fields.is_empty()
    }

    #[inline]
    pub fn apply(&self, record: &mut [Cell<'_>]) -> Result<(), Malformed> {
        for (place, name, wanted) in &self.fields {
            let value = record[*place].as_value();
            match self.convert(value, *wanted) {
                Ok(Some(converted)) => record[*place] = converted,
                Ok(None) => (),
                Err(fault) => return Err(Malformed(format!("`{name}` holds {}, which {fault}", shown(value)))),
            }
        }
        Ok(())
    }

    /// `None` if the value can stay.
    fn convert(&self, value: Value<'_>, wanted: Type) -> Result<Option<Cell<'static>>, &'static str> {
        let number = |text| spelt_number(text, self.spelling.decimal, self.commas_likely);
        let converted = match (wanted, value) {
            (_, Value::Null) | (Type::Text, Value::Text(_)) => return Ok(None),
            (Type::Text, _) => return serde_json::to_string(&value).map(Cell::Text).map(Some).or(Err("is not text")),
            (_, Value::Text(text)) if text.trim_start().is_empty() => Value::Null,
            (Type::Number, Value::Text(text)) => float(number(text)?),
            (Type::Number, Value::Int(int)) => float(Value::Int(int)),
            (Type::Number, Value::Unsigned(_) | Value::Float(_)) => return Ok(None),
            (Type::Number, _) => return Err("is not a number"),
            (Type::Integer, Value::Text(text)) => integer(number(text)?)?,
            (Type::Integer, _) => integer(value)?,
            (Type::Boolean, _) => Value::Bool(boolean(value).ok_or("is not true, false, yes, no, 1 or 0")?),
            (Type::Time | Type::EventTime, _) => match (event_time(value), value) {
                (Some(millis), _) if wanted == Type::Time => Value::Int(millis),
                (None, Value::Text(text)) => Value::Int(spelt_time(text, self.spelling.dates, self.zone)?),
                (None, _) if wanted == Type::Time => return Err("is not a time in milliseconds since 1970"),
                _ => return Ok(None),
            },
        };
        Ok(Some(converted.into()))
    }
}

/// Below this, every integer is a float.
const EXACT: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;

/// `5` and `5.0` become the same, so that they are one key and divide alike.
fn float(number: Value<'static>) -> Value<'static> {
    match number {
        Value::Int(int) if (int as f64).abs() < EXACT => Value::Float(int as f64),
        _ => number,
    }
}

fn integer(value: Value<'_>) -> Result<Value<'static>, &'static str> {
    match value {
        Value::Int(int) => Ok(Value::Int(int)),
        Value::Unsigned(int) => Ok(Value::Unsigned(int)),
        Value::Float(float) if float.fract() == 0.0 && float.abs() < EXACT => Ok(Value::Int(float as i64)),
        _ => Err("is not an integer"),
    }
}

fn boolean(value: Value<'_>) -> Option<bool> {
    match value {
        Value::Bool(flag) => Some(flag),
        Value::Int(int @ (0 | 1)) => Some(int == 1),
        Value::Text(text) => match text.trim().to_ascii_lowercase().as_str() {
            "true" | "t" | "yes" | "y" | "1" => Some(true),
            "false" | "f" | "no" | "n" | "0" => Some(false),
            _ => None,
        },
        _ => None,
    }
}
