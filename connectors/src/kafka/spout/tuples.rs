//! How a Kafka record becomes a tuple.

use std::collections::BTreeMap;

use gale_components::builtin::bad_option;
use gale_components::records::{Cell, Decoder, Malformed};
use gale_dataplane::{AsValue, Context, Packed, Value};
use gale_topology::OptionError;
use rdkafka::Message;
use rdkafka::message::{BorrowedMessage, Headers};
use schemars::JsonSchema;
use serde::Deserialize;
use smallvec::SmallVec;

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum Metadata {
    Topic,
    Partition,
    Offset,
    Key,
    Timestamp,
    Headers,
}

impl Metadata {
    fn name(self) -> &'static str {
        match self {
            Self::Topic => "topic",
            Self::Partition => "partition",
            Self::Offset => "offset",
            Self::Key => "key",
            Self::Timestamp => "timestamp",
            Self::Headers => "headers",
        }
    }
}

/// A tuple's fields: the record's metadata, and then what its value holds.
pub(super) struct Shape {
    metadata: Vec<Metadata>,
    decoder: Decoder,
    is_binary: bool,
}

impl Shape {
    pub fn new(metadata: &[Metadata], decoder: Decoder, is_binary: bool) -> Result<Self, OptionError> {
        if let Some(twice) = metadata.iter().map(|it| it.name()).find(|name| decoder.fields().iter().any(|f| f == name))
        {
            return Err(bad_option("metadata", &format!("`{twice}` is also one of `fields`")));
        }
        Ok(Self { metadata: metadata.to_vec(), decoder, is_binary })
    }

    pub fn prepared(mut self, context: &Context) -> Self {
        self.decoder.prepare(context);
        self
    }

    pub fn fields(&self) -> impl Iterator<Item = &str> {
        self.metadata.iter().map(|it| it.name()).chain(self.decoder.fields().iter().map(String::as_str))
    }

    /// A record with no value marks its key as deleted, which says nothing in a tuple without the key.
    pub fn has_tuple_for(&self, record: &BorrowedMessage<'_>) -> bool {
        record.payload().is_some() || self.metadata.contains(&Metadata::Key)
    }

    /// Lends a record's fields to `emit`.
    #[inline]
    pub fn read(
        &mut self,
        record: &BorrowedMessage<'_>,
        topic: &str,
        emit: impl FnOnce(&[Value<'_>]),
    ) -> Result<(), Malformed> {
        let headers = self.metadata.contains(&Metadata::Headers).then(|| self.headers(record)).transpose()?;
        let decoded = record.payload().map(|value| self.decoder.decode(value)).transpose()?;
        let mut values = SmallVec::<[Value<'_>; 16]>::new();
        for metadata in &self.metadata {
            values.push(match metadata {
                Metadata::Topic => Value::Text(topic),
                Metadata::Partition => Value::Int(record.partition().into()),
                Metadata::Offset => Value::Int(record.offset()),
                Metadata::Key => self.plain(record.key(), "key")?,
                Metadata::Timestamp => record.timestamp().to_millis().map_or(Value::Null, Value::Int),
                Metadata::Headers => headers.as_value(),
            });
        }
        match &decoded {
            Some(cells) => values.extend(cells.iter().map(Cell::as_value)),
            None => values.extend(self.decoder.fields().iter().map(|_| Value::Null)),
        }
        emit(&values);
        Ok(())
    }

    /// Of several headers with one name, the last counts, as in the Java client's `lastHeader`.
    fn headers(&self, record: &BorrowedMessage<'_>) -> Result<Packed, Malformed> {
        let mut headers = BTreeMap::new();
        for header in record.headers().iter().flat_map(|headers| headers.iter()) {
            headers.insert(header.key, self.plain(header.value, "headers")?);
        }
        Packed::new(&headers).map_err(|error| Malformed(error.to_string()))
    }

    #[inline]
    fn plain<'a>(&self, bytes: Option<&'a [u8]>, name: &str) -> Result<Value<'a>, Malformed> {
        match bytes {
            None => Ok(Value::Null),
            Some(bytes) if self.is_binary => Ok(Value::Bytes(bytes)),
            Some(bytes) => str::from_utf8(bytes).map(Value::Text).map_err(|_| {
                Malformed(format!(
                    "it has no UTF-8 text for `{name}`; leave that out of `metadata`, or use `format: bytes`"
                ))
            }),
        }
    }
}
