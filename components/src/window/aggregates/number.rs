//! Numbers, among which integers stay exact.

use std::cmp::Ordering;

use gale_dataplane::{Field, Result, Tuple, Value};
use serde::{Deserialize, Serialize};

use crate::clock::unusable;

/// A tuple's integers have 64 bits, so no number of them that a window can see overflows their sum.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Number {
    Int(i128),
    Float(f64),
}

impl Number {
    /// A field's number, or `None` for null. Text is read too, as that is all that some formats have.
    #[inline]
    pub fn read(input: &Tuple<'_>, field: &Field) -> Result<Option<Self>> {
        let value = input.get(field)?;
        let number = match value {
            Value::Int(int) => return Ok(Some(Self::Int(int.into()))),
            Value::Null | Value::Text("") => return Ok(None),
            Value::Unsigned(int) => Some(Self::Int(int.into())),
            Value::Float(float) => Some(Self::Float(float)),
            Value::Text(text) => {
                text.trim().parse().map(Self::Int).or_else(|_| text.trim().parse().map(Self::Float)).ok()
            }
            _ => None,
        };
        let usable = number.filter(|number| number.value().is_some());
        usable.map(Some).ok_or_else(|| unusable(field, value, "a finite number of at most 64 bits"))
    }

    /// It as a field, if it fits one.
    pub fn value(self) -> Option<Value<'static>> {
        match self {
            Self::Int(int) => i64::try_from(int).map(Value::Int).or(u64::try_from(int).map(Value::Unsigned)).ok(),
            Self::Float(float) => float.is_finite().then_some(Value::Float(float)),
        }
    }

    pub fn to_float(self) -> f64 {
        match self {
            Self::Int(int) => int as f64,
            Self::Float(float) => float,
        }
    }

    /// A total and exact order, in which an integer comes before an equal float.
    #[inline]
    pub fn compare(self, other: Self) -> Ordering {
        match (self, other) {
            (Self::Int(one), Self::Int(other)) => one.cmp(&other),
            (Self::Float(one), Self::Float(other)) => one.total_cmp(&other),
            (Self::Int(int), Self::Float(float)) => {
                (int as f64).total_cmp(&float).then(int.cmp(&(float as i128))).then(Ordering::Less)
            }
            (Self::Float(_), Self::Int(_)) => other.compare(self).reverse(),
        }
    }
}

/// The sum of some numbers, and how many they are.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Sum {
    count: u64,
    ints: i128,
    floats: Option<f64>,
}

impl Sum {
    #[inline]
    pub fn add(&mut self, number: Number) {
        self.count += 1;
        match number {
            Number::Int(int) => self.ints += int,
            Number::Float(float) => *self.floats.get_or_insert(0.0) += float,
        }
    }

    pub fn merge(&mut self, other: &Self) {
        (self.count, self.ints) = (self.count + other.count, self.ints + other.ints);
        other.floats.into_iter().for_each(|floats| *self.floats.get_or_insert(0.0) += floats);
    }

    pub fn total(&self) -> Option<Number> {
        let total = self.floats.map_or(Number::Int(self.ints), |floats| Number::Float(self.ints as f64 + floats));
        (self.count > 0).then_some(total)
    }

    pub fn mean(&self) -> Option<Number> {
        self.total().map(|total| Number::Float(total.to_float() / self.count as f64))
    }
}
