//! Lengths as options give them: `10s`, or `100 tuples`.

use std::fmt;
use std::time::Duration;

use gale_topology::OptionError;
use serde::{Deserialize, Deserializer, de};
use serde_json::Value as Json;

use crate::builtin::bad_option;

/// A century in milliseconds, which keeps all sums of times and spans far from overflow.
const LONGEST: u64 = 3_155_760_000_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Span {
    Time(Duration),
    Tuples(u64),
}

impl Span {
    pub const ZERO: Self = Self::Time(Duration::ZERO);

    /// Milliseconds or tuples.
    pub fn units(self) -> i64 {
        let units = match self {
            Self::Time(time) => time.as_millis(),
            Self::Tuples(tuples) => tuples.into(),
        };
        units.min(LONGEST.into()) as i64
    }

    /// Refuses what [`Self::units`] would not give exactly, or is below `least`.
    pub fn check(self, option: &str, least: i64) -> Result<(), OptionError> {
        let cause = match self {
            Self::Time(time) if time.subsec_nanos() % 1_000_000 != 0 => "it must be whole milliseconds",
            Self::Time(time) if time.as_millis() > LONGEST.into() => "the limit is 100 years",
            Self::Tuples(tuples) if tuples > LONGEST => &format!("the limit is {LONGEST} tuples"),
            _ if self.units() < least => "it must be above 0",
            _ => return Ok(()),
        };
        Err(bad_option(option, cause))
    }

    /// Like [`Self::check`], where tuples make no sense.
    pub fn check_time(self, option: &str, least: i64) -> Result<(), OptionError> {
        match self {
            Self::Time(_) => self.check(option, least),
            Self::Tuples(_) => Err(bad_option(option, "it must be a duration, such as `10s`")),
        }
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Time(_) => write!(f, "{}ms", self.units()),
            Self::Tuples(tuples) => write!(f, "{tuples} tuples"),
        }
    }
}

impl<'de> Deserialize<'de> for Span {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = match Json::deserialize(deserializer)? {
            Json::String(text) => text,
            other => other.to_string(),
        };
        let span = match text.trim().trim_end_matches('s').strip_suffix("tuple") {
            Some(tuples) => tuples.trim().parse().ok().map(Self::Tuples),
            None => humantime::parse_duration(text.trim()).ok().map(Self::Time),
        };
        span.ok_or_else(|| de::Error::custom(format!("`{text}` is not a number with a unit, such as `500ms` or `10s`")))
    }
}
