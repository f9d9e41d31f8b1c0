//! The `kafka` spout's options, and which partitions they give a task.

use gale_components::bad_records::OnError;
use gale_components::builtin::{BuiltIn, Instance, bad_option, default_stream, names};
use gale_components::records::{Decoder, Format, Spelling, Types};
use gale_dataplane::{Value, event_time};
use gale_topology::{Description, OptionError, Role, Traits};
use regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;

use super::KafkaSpout;
use super::tuples::{Metadata, Shape};
use crate::kafka::check_topic;
use crate::kafka::client::{Access, Properties};

const STORMS: [Metadata; 4] = [Metadata::Topic, Metadata::Partition, Metadata::Offset, Metadata::Key];

/// Emits the committed records of Kafka topics. Their partitions are dealt over its tasks.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct SpoutOptions {
    /// The addresses of some brokers, as `host:port`.
    #[serde(deserialize_with = "names")]
    brokers: Vec<String>,
    /// The topic to read, or a list of them.
    #[serde(default, deserialize_with = "names")]
    topic: Vec<String>,
    /// In place of `topic`: a regular expression that matches the whole name of each topic to read.
    pattern: Option<String>,
    /// The consumer group that keeps its offsets. The default is the topology's name, a dot and the spout's id.
    pub(super) group: Option<String>,
    /// Where it starts if it has no checkpoint: `committed` (the default), `earliest`, `latest` or an RFC 3339 time.
    start: Option<String>,
    /// How a record's value is read.
    #[serde(default)]
    format: Format,
    /// The keys or columns to take from each value. Without them, the whole of it is the field `value`.
    #[serde(default, deserialize_with = "names")]
    fields: Vec<String>,
    /// Fields to convert, such as `{ status: integer, at: time }`.
    #[serde(default)]
    types: Types,
    /// Settles ambiguous numbers and times, such as `{ decimal: comma, dates: day-first, zone: Europe/Berlin }`.
    #[serde(default)]
    spelling: Spelling,
    /// What else of a record becomes a field. The default is none with `fields`, and without them Storm's
    /// `topic`, `partition`, `offset` and `key`.
    metadata: Option<Vec<Metadata>>,
    /// What happens to a record that cannot be read, if nothing reads the `errors` stream.
    #[serde(default)]
    pub(super) on_error: OnError,
    /// What happens when Kafka has deleted records before they were read.
    #[serde(default)]
    pub(super) on_lost: OnLost,
    /// A PEM file of the authorities to trust, in place of the system's. It turns TLS on.
    ca: Option<String>,
    /// librdkafka's properties, such as `sasl.username`.
    #[serde(default)]
    properties: Properties,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum OnLost {
    /// The topology fails.
    #[default]
    Stop,
    /// It shows an error, and goes on from the earliest record that is left.
    Skip,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Start {
    Committed,
    Earliest,
    Latest,
    Time(i64),
}

#[derive(Clone)]
pub(super) enum Topics {
    Named(Vec<String>),
    Matching(Regex),
}

/// The partitions that are one task's.
#[derive(Clone)]
pub(super) struct Share {
    pub topics: Topics,
    pub task: u32,
    pub tasks: u32,
}

impl Share {
    /// A partition's task depends on no other partition, so tasks agree without seeing the same ones at once.
    pub fn has(&self, topic: &str, partition: i32) -> bool {
        let is_read = match &self.topics {
            Topics::Named(names) => names.iter().any(|name| name == topic),
            Topics::Matching(pattern) => pattern.is_match(topic) && !topic.starts_with("__"),
        };
        // Each topic's deal starts at another task. Checkpoints rely on this never changing.
        let first = topic.bytes().fold(0u32, |hash, byte| hash.wrapping_mul(31).wrapping_add(byte.into()));
        is_read
            && (u64::from(first) + u64::from(partition.unsigned_abs())) % u64::from(self.tasks) == u64::from(self.task)
    }
}

impl SpoutOptions {
    pub(super) fn access(&self) -> Access<'_> {
        Access { brokers: &self.brokers, ca: self.ca.as_deref(), properties: &self.properties }
    }

    pub(super) fn shape(&self) -> Result<Shape, OptionError> {
        let is_whole = self.fields.is_empty() && matches!(self.format, Format::Lines | Format::Text | Format::Bytes);
        let (fields, usual) = if is_whole { (&["value".into()][..], &STORMS[..]) } else { (&self.fields[..], &[][..]) };
        let decoder = Decoder::new(self.format, fields)?.with_types(&self.types, &self.spelling)?;
        Shape::new(self.metadata.as_deref().unwrap_or(usual), decoder, self.format == Format::Bytes)
    }

    pub(super) fn topics(&self) -> Result<Topics, OptionError> {
        match (self.topic.as_slice(), &self.pattern) {
            ([], Some(pattern)) => Regex::new(pattern)
                .and_then(|_| Regex::new(&format!("^(?:{pattern})$")))
                .map(Topics::Matching)
                .map_err(|error| bad_option("pattern", &error.to_string())),
            (names @ [_, ..], None) => {
                names.iter().try_for_each(|name| check_topic(name)).map_err(|cause| bad_option("topic", &cause))?;
                Ok(Topics::Named(names.to_vec()))
            }
            _ => Err(OptionError { option: None, cause: "it needs either `topic` or `pattern`".into() }),
        }
    }

    pub(super) fn start(&self) -> Result<Start, OptionError> {
        match self.start.as_deref() {
            None | Some("committed") => Ok(Start::Committed),
            Some("earliest") => Ok(Start::Earliest),
            Some("latest") => Ok(Start::Latest),
            Some(time) => event_time(Value::Text(time)).map(|millis| Start::Time(millis.max(0))).ok_or_else(|| {
                bad_option("start", "it must be `committed`, `earliest`, `latest` or a time like 2027-01-04T12:00:00Z")
            }),
        }
    }
}

impl BuiltIn for SpoutOptions {
    const ROLE: Role = Role::Spout;
    const NAME: &'static str = "kafka";

    fn describe(&self) -> Result<Description, OptionError> {
        self.topics().and(self.start())?;
        if self.group.as_deref() == Some("") {
            return Err(bad_option("group", "it cannot be empty"));
        }
        Ok(Description {
            streams: default_stream(self.shape()?.fields()),
            paths: self.access().describe()?,
            traits: Traits { rewinds: true, parses: true, ..Traits::default() },
            ..Description::default()
        })
    }

    fn build(self) -> Instance {
        Instance::Spout(Box::new(KafkaSpout { options: self, reader: None }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_partition_has_one_task_and_a_topic_is_dealt_evenly() {
        let all = Topics::Matching(Regex::new(".*").unwrap());
        for tasks in 1..=9 {
            let share = |task| Share { topics: all.clone(), task, tasks };
            for partition in 0..7 {
                assert_eq!((0..tasks).filter(|task| share(*task).has("clicks", partition)).count(), 1);
            }
            for share in (0..tasks).map(share) {
                let own = (0..7).filter(|partition| share.has("clicks", *partition)).count() as u32;
                assert!((7 / tasks..=7_u32.div_ceil(tasks)).contains(&own));
                assert!(!(0..9).any(|partition| share.has("__consumer_offsets", partition)));
            }
        }
        assert!(Share { topics: Topics::Named(vec!["ab".into()]), task: 107, tasks: 1000 }.has("ab", 2));
    }
}
