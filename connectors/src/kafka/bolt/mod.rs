//! The `kafka` bolt: its options, and how a tuple becomes a record.

mod producer;

use std::collections::BTreeMap;

use gale_components::bad_records::OnError;
use gale_components::builtin::{BuiltIn, Instance, bad_option, names, reads};
use gale_components::records::{Encoder, Format, Malformed, write_plain};
use gale_dataplane::{Context, Error, Field, Result, Tuple, Value};
use gale_topology::{Description, OptionError, Role};
use schemars::JsonSchema;
use serde::Deserialize;

use self::producer::Producer;
use super::check_topic;
use super::client::{Access, Properties, settings_fault};
use crate::sink::{self, Kind, Layout, NewRow, Sink};

/// A row's first cells. Its headers follow.
const CELLS: [&str; 3] = ["topic", "key", "value"];
/// What librdkafka may add to a record, and to each header, when it compares it with `message.max.bytes`.
const OVERHEAD: (usize, usize) = (36, 10);

/// Writes a record to Kafka for each tuple. In an exactly-once topology it writes one transaction for each checkpoint.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct BoltOptions {
    /// The addresses of some brokers, as `host:port`.
    #[serde(deserialize_with = "names")]
    brokers: Vec<String>,
    /// The topic to write to. With `topic_field`, it takes the tuples whose field is null.
    topic: Option<String>,
    /// The field that names each tuple's topic.
    topic_field: Option<String>,
    /// The field that becomes the record's key, and so chooses its partition as in the Java client.
    key: Option<String>,
    /// Each header's name, and the field that is its value.
    #[serde(default)]
    headers: BTreeMap<String, String>,
    /// How the record's value is written. The default is `json`.
    format: Option<Format>,
    /// The fields that make the value. The default is all.
    #[serde(default, deserialize_with = "names")]
    fields: Vec<String>,
    /// What happens to a tuple that cannot be written, if nothing reads the `errors` stream.
    #[serde(default)]
    on_error: OnError,
    /// A PEM file of the authorities to trust, in place of the system's. It turns TLS on.
    ca: Option<String>,
    /// librdkafka's properties, such as `compression.type` or `sasl.username`.
    #[serde(default)]
    properties: Properties,
}

impl BoltOptions {
    fn access(&self) -> Access<'_> {
        Access { brokers: &self.brokers, ca: self.ca.as_deref(), properties: &self.properties }
    }

    fn encoder(&self) -> Result<Encoder, OptionError> {
        Encoder::new(self.format.unwrap_or(Format::Json), &self.fields)
    }
}

impl BuiltIn for BoltOptions {
    const ROLE: Role = Role::Bolt;
    const NAME: &'static str = "kafka";

    fn describe(&self) -> Result<Description, OptionError> {
        self.encoder()?;
        if self.topic.is_none() && self.topic_field.is_none() {
            return Err(OptionError { option: None, cause: "it needs `topic` or `topic_field`".into() });
        }
        self.topic.as_deref().map_or(Ok(()), check_topic).map_err(|cause| bad_option("topic", &cause))?;
        let reads = [
            reads("topic_field", &self.topic_field),
            reads("key", &self.key),
            reads("headers", self.headers.values()),
            reads("fields", &self.fields),
        ];
        Ok(Description { reads: reads.concat(), paths: self.access().describe()?, ..sink::description() })
    }

    fn build(self) -> Instance {
        let on_error = self.on_error;
        Instance::Bolt(Box::new(Sink::new(Records { options: self, parts: None }, on_error)))
    }
}

struct Records {
    options: BoltOptions,
    parts: Option<Parts>,
}

/// Where the parts of a record come from.
struct Parts {
    topic: Option<Field>,
    key: Option<Field>,
    value: Encoder,
    /// The one field that is the value, in a format that has no null of its own.
    plain_value: Option<Field>,
    headers: Vec<Field>,
    most_bytes: usize,
}

impl Layout for Records {
    type Destination = Producer;

    fn prepare(&mut self, context: &Context) -> Result<(Vec<String>, Producer)> {
        let options = &self.options;
        let config = options.access().config(&[("partitioner", "murmur2_random")], context);
        let limit = config.create_native_config().and_then(|native| native.get("message.max.bytes"));
        let limit: usize =
            limit.map_err(|error| Error::fatal(settings_fault(error)))?.trim_end_matches('\0').parse()?;
        let overhead = OVERHEAD.0 + options.headers.keys().map(|name| name.len() + OVERHEAD.1).sum::<usize>();
        let mut value = options.encoder().map_err(Error::fatal)?;
        value.prepare(context)?;
        let field = |name: &String| context.field(name);
        let is_plain = matches!(options.format, Some(Format::Lines | Format::Text | Format::Bytes));
        let only_field = options.fields.first().or_else(|| context.inputs().next()?.fields.first());
        self.parts = Some(Parts {
            topic: options.topic_field.as_ref().map(field),
            key: options.key.as_ref().map(field),
            value,
            plain_value: only_field.filter(|_| is_plain).map(field),
            headers: options.headers.values().map(field).collect(),
            most_bytes: limit.saturating_sub(overhead),
        });
        let names = CELLS.map(String::from).into_iter().chain(options.headers.keys().cloned());
        Ok((names.collect(), Producer::new(config, options.topic.clone(), context)))
    }

    #[inline]
    fn encode(&mut self, tuple: &Tuple<'_>, row: &mut NewRow<'_>) -> Result<(), Malformed> {
        let parts = self.parts.as_mut().ok_or_else(|| Malformed("the bolt has not been prepared".into()))?;
        let get = |field: Option<&Field>| field.and_then(|field| tuple.get(field).ok());
        match get(parts.topic.as_ref()).unwrap_or(Value::Null) {
            Value::Null if self.options.topic.is_some() => row.null(),
            Value::Text(topic) => {
                _ = check_topic(topic).map_err(Malformed).and(plain(Some(Value::Text(topic)), row))?
            }
            _ => return Err(Malformed("its `topic_field` does not hold text".into())),
        }
        let mut size = plain(get(parts.key.as_ref()), row)?;
        match get(parts.plain_value.as_ref()) {
            Some(Value::Null) => row.null(),
            _ => size += row.cell(Kind::Bytes, |into| parts.value.encode(tuple, into))?,
        }
        for header in &parts.headers {
            size += plain(get(Some(header)), row)?;
        }
        if size > parts.most_bytes {
            return Err(Malformed(format!("its record of {size} bytes does not fit the property `message.max.bytes`")));
        }
        Ok(())
    }
}

#[inline]
fn plain(value: Option<Value<'_>>, row: &mut NewRow<'_>) -> Result<usize, Malformed> {
    match value {
        None | Some(Value::Null) => {
            row.null();
            Ok(0)
        }
        Some(value) => row.cell(Kind::Bytes, |into| write_plain(value, into)),
    }
}
