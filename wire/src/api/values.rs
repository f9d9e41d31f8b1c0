//! The values and groups of fields that several replies share.

use std::fmt;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// An id or a name as one segment of a URL's path.
pub fn encode_id(id: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    utf8_percent_encode(id, RESERVED).to_string()
}

/// Where a topology is in its life.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Status {
    /// It waits for room in the cluster.
    #[default]
    Pending,
    /// Its spouts emit.
    Active,
    /// Its spouts are paused.
    Inactive,
    /// It is moving to a new placement.
    Rebalancing,
    /// It drains, and then goes.
    Killed,
    /// All of its input has been processed.
    Finished,
    /// It met an error that no retry can mend.
    Failed,
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// A number that Storm sends as a string with three decimals.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub struct Decimal(pub f64);

impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.3}", self.0)
    }
}

impl Serialize for Decimal {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Decimal {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map(Self).map_err(serde::de::Error::custom)
    }
}

/// How long something has run.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Uptime {
    /// Such as `1h 0m 5s`.
    #[serde(rename = "uptime")]
    pub text: String,
    /// The same as a number.
    #[serde(rename = "uptimeSeconds")]
    pub seconds: u64,
}

impl Uptime {
    /// Writes the time as Storm does.
    pub fn from_seconds(seconds: u64) -> Self {
        let (days, hours, minutes, rest) = (seconds / 86_400, seconds / 3600 % 24, seconds / 60 % 60, seconds % 60);
        let text = match seconds {
            0..60 => format!("{rest}s"),
            60..3600 => format!("{minutes}m {rest}s"),
            3600..86_400 => format!("{hours}h {minutes}m {rest}s"),
            _ => format!("{days}d {hours}h {minutes}m {rest}s"),
        };
        Self { text, seconds }
    }
}

/// The span of time that figures cover.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Window {
    /// `:all-time`, or a number of seconds.
    pub window: String,
    /// The same, for people.
    pub window_pretty: String,
}

impl Window {
    /// The last so many seconds.
    pub fn last(seconds: u64) -> Self {
        Self { window: seconds.to_string(), window_pretty: Uptime::from_seconds(seconds).text }
    }
}

/// All time.
impl Default for Window {
    fn default() -> Self {
        Self { window: ":all-time".into(), window_pretty: "All time".into() }
    }
}

/// Exact counts of tuples.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Totals {
    /// Tuples emitted, replays included.
    pub emitted: u64,
    /// Deliveries of them.
    pub transferred: u64,
    /// A bolt's acked inputs, or a spout's completed trees.
    pub acked: u64,
    /// A bolt's failed inputs, or a spout's failed trees, time-outs included.
    pub failed: u64,
    /// Trees that timed out.
    pub timed_out: u64,
    /// Tuples emitted again after a failure.
    pub replayed: u64,
    /// Records sent to the `errors` stream.
    pub dead_lettered: u64,
    /// Tuples that came after their watermark.
    pub late: u64,
}

impl From<crate::report::Counts> for Totals {
    fn from(counts: crate::report::Counts) -> Self {
        let crate::report::Counts {
            emitted, transferred, acked, failed, timed_out, replayed, dead_lettered, late, ..
        } = counts;
        Self { emitted, transferred, acked, failed, timed_out, replayed, dead_lettered, late }
    }
}

/// Tuples a second, over the last few seconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Rates {
    /// Emitted.
    pub emitted: f64,
    /// Given to a bolt.
    pub executed: f64,
    /// Acked.
    pub acked: f64,
    /// Failed.
    pub failed: f64,
}

/// How much work a bolt has done, and how long it took.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BoltTimings {
    /// The share of its time that the busiest executor spends in `execute`, from 0 to 1.
    pub capacity: Decimal,
    /// Mean milliseconds inside `execute`.
    pub execute_latency: Decimal,
    /// Mean milliseconds from the start of `execute` to the ack.
    pub process_latency: Decimal,
    /// Tuples given to it.
    pub executed: u64,
}
