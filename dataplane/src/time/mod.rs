//! Event time: reading it from fields, and the watermarks that say how far it has come.

pub(crate) mod splits;

use serde::{Deserialize, Serialize};
pub use splits::SplitState;

use crate::Value;

/// A field as an event time, in milliseconds since 1970: a number of them, or RFC 3339 text.
#[inline]
pub fn event_time(value: Value<'_>) -> Option<i64> {
    match value {
        Value::Int(millis) => Some(millis),
        Value::Float(millis) => millis.is_finite().then(|| millis.floor() as i64),
        Value::Text(text) => parse_time(text.trim()),
        _ => None,
    }
}

fn parse_time(text: &str) -> Option<i64> {
    let stamp = || text.parse::<jiff::Timestamp>().ok().map(|time| time.as_nanosecond().div_euclid(1_000_000) as i64);
    text.parse().ok().or_else(stamp)
}

/// What a task says about the event times that it has yet to send.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Watermark {
    /// How far all of its sources have come. Before the time field exists, `None` says only that tuples are
    /// now in their source's order.
    pub time: Option<i64>,
    /// Its sources are silent, so it should hold nobody back.
    pub idle: bool,
}

impl Watermark {
    /// The slowest of those that are not idle or, if all are, the furthest. `None` if there are none.
    pub fn combine(all: impl Iterator<Item = Self>) -> Option<Self> {
        all.reduce(|a, b| match (a.idle, b.idle) {
            (false, false) => Self { time: a.time.min(b.time), idle: false },
            (true, true) => Self { time: a.time.max(b.time), idle: true },
            (true, false) => b,
            (false, true) => a,
        })
    }
}
