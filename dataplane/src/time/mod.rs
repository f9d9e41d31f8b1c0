//! Event time: reading it from fields, and the watermarks that say how far it has come.

pub(crate) mod lanes;
pub(crate) mod splits;

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
pub use splits::SplitState;

use crate::Value;

/// A field as an event time, in milliseconds since 1970: a number of them, or RFC 3339 text.
///
/// A number outside the years 0 to 9999 is no time: one stamp in nanoseconds would make every later record late.
#[inline]
pub fn event_time(value: Value<'_>) -> Option<i64> {
    let time = match value {
        Value::Int(millis) => Some(millis),
        Value::Float(millis) => millis.is_finite().then(|| millis.floor() as i64),
        Value::Text(text) => parse_time(text.trim()),
        _ => None,
    };
    time.filter(|millis| (-62_167_219_200_000..=253_402_300_799_999).contains(millis))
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

/// Watermarks go on every lane and cut batches short, so a task sends at most one in this time.
const WATERMARK_PERIOD: Duration = Duration::from_millis(20);
/// A watermark with no time is repeated this often while tuples flow, as a sign of life.
const SIGN_OF_LIFE_PERIOD: Duration = Duration::from_millis(200);

/// Decides when a task sends its watermark.
pub(crate) struct Announcer {
    period: Duration,
    sent: Option<(Watermark, Instant)>,
    offered: Option<Watermark>,
    has_lived: bool,
}

impl Announcer {
    /// A stepped clock does not move by itself, so under one nothing waits for the period.
    pub fn new(is_stepped: bool) -> Self {
        Self {
            period: if is_stepped { Duration::ZERO } else { WATERMARK_PERIOD },
            sent: None,
            offered: None,
            has_lived: false,
        }
    }

    pub fn note_life(&mut self) {
        self.has_lived = true;
    }

    /// Notes the current watermark, and says whether to send it now. It never goes back.
    pub fn offer(&mut self, watermark: Option<Watermark>, now: Instant) -> bool {
        let reached = self.sent.and_then(|(sent, _)| sent.time);
        self.offered = watermark.map(|watermark| Watermark { time: watermark.time.max(reached), ..watermark });
        self.offered.is_some() && (self.sent.is_none() || self.due_at().is_some_and(|due| due <= now))
    }

    pub fn take(&mut self, now: Instant) -> Option<Watermark> {
        self.has_lived = false;
        self.offered.take().inspect(|watermark| self.sent = Some((*watermark, now)))
    }

    pub fn due_at(&self) -> Option<Instant> {
        match self.offered.zip(self.sent)? {
            (offered, (sent, at)) if offered != sent => Some(at + self.period),
            (Watermark { time: None, idle: false }, (_, at)) if self.has_lived => Some(at + SIGN_OF_LIFE_PERIOD),
            _ => None,
        }
    }

    /// Takes back the word that tuples are in order, and says whether it had been given.
    pub fn retract(&mut self) -> bool {
        self.offered = None;
        self.sent.take_if(|(sent, _)| sent.time.is_none()).is_some()
    }

    /// Drops what was offered, when the task will send no more.
    pub fn withdraw(&mut self) {
        self.offered = None;
    }
}
