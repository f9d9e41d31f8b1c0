//! What becomes of a record that cannot be used: it goes to `errors`, is skipped, or stops the topology.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::atomic::{AtomicBool, Ordering};

use gale_dataplane::{Context, Counter, Error, Held, Output, Packed, Result, SpoutOutput, Tuple, Value};
pub use gale_topology::errors_stream;
use gale_topology::{DEFAULT_STREAM, ERRORS_STREAM, Role};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The counter of the records that a component could not use.
pub const BAD_RECORDS: &str = "bad_records";

/// What to do with a bad record if nothing reads the stream `errors`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OnError {
    /// The topology is FAILED, and names the record and the cause.
    #[default]
    Stop,
    /// The record is dropped, and counted in `bad_records`.
    Skip,
}

/// One task's way with bad records.
#[derive(Default)]
pub struct BadRecords {
    on_error: OnError,
    has_reader: bool,
    count: Counter,
    context: Option<Context>,
    has_shown_skip: AtomicBool,
}

impl BadRecords {
    /// Call it in `open` or `prepare`.
    pub fn new(on_error: OnError, context: &Context) -> Self {
        let id = &context.component().id;
        let has_reader = context.topology().edges.iter().any(|edge| edge.from == *id && edge.stream == ERRORS_STREAM);
        let count = context.counter(BAD_RECORDS);
        Self { on_error, has_reader, count, context: Some(context.clone()), ..Self::default() }
    }

    /// Deals with a spout's record, and says whether a tuple was emitted for it. After an error, the spout must
    /// not move past the record.
    #[cold]
    pub fn record(
        &self,
        out: &mut SpoutOutput<'_>,
        id: Option<u64>,
        bytes: &[u8],
        position: impl Display,
        cause: impl Display,
    ) -> Result<bool> {
        if !self.goes_to_errors(&position, &cause)? {
            return Ok(false);
        }
        let record = std::str::from_utf8(bytes).map_or(Value::Bytes(bytes), Value::Text);
        let tuple = Packed::new(&BTreeMap::from([("record", record)])).map_err(Error::fatal)?;
        let letter = (tuple, DEFAULT_STREAM, cause.to_string(), 1, position.to_string());
        match id {
            Some(id) => out.on(ERRORS_STREAM).id(id).emit(letter),
            None => out.on(ERRORS_STREAM).emit(letter),
        };
        Ok(true)
    }

    /// Deals with the tuple that a bolt is executing.
    #[cold]
    pub fn tuple(&self, out: &mut Output, input: &Tuple<'_>, cause: impl Display) -> Result {
        self.divert(out, input, None, cause)
    }

    /// Deals with a tuple that a bolt has held, and acks it.
    #[cold]
    pub fn held(&self, out: &mut Output, held: Held, cause: impl Display) -> Result {
        self.divert(out, &held.tuple(), Some(&held), cause)?;
        out.ack(held);
        Ok(())
    }

    fn divert(&self, out: &mut Output, input: &Tuple<'_>, held: Option<&Held>, cause: impl Display) -> Result {
        let sender = input.input();
        if self.goes_to_errors(&Quoted(input), &cause)? {
            let tuple = Packed::new(input).map_err(Error::fatal)?;
            let letter = (tuple, &sender.stream, cause.to_string(), 1, format!("from {}", sender.component));
            match held {
                Some(held) => drop(out.on(ERRORS_STREAM).anchored([held]).emit(letter)),
                None => out.emit_on(ERRORS_STREAM, letter),
            }
        }
        Ok(())
    }

    fn goes_to_errors(&self, subject: &dyn Display, cause: &dyn Display) -> Result<bool> {
        self.count.add(1);
        match (self.has_reader, self.on_error) {
            (true, _) => Ok(true),
            (false, OnError::Skip) => {
                let is_first = !self.has_shown_skip.swap(true, Ordering::Relaxed);
                if let Some(context) = self.context.as_ref().filter(|_| is_first) {
                    context.report_error(format!("skipped {subject}: {cause}; `{BAD_RECORDS}` counts any more"));
                }
                Ok(false)
            }
            (false, OnError::Stop) => {
                let is_bolt = self.context.as_ref().is_some_and(|context| context.component().role == Role::Bolt);
                Err(Error::fatal(format!(
                    "{subject}: {cause}; to go past such {}, read the stream `{ERRORS_STREAM}` or set `on_error: skip`",
                    if is_bolt { "tuples" } else { "records" }
                )))
            }
        }
    }
}

/// Names a tuple by its sender and the start of its values.
struct Quoted<'t>(&'t Tuple<'t>);

impl Display for Quoted<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let json = serde_json::to_string(self.0).unwrap_or_else(|_| format!("{:?}", self.0));
        write!(f, "the tuple {json:.200} from `{}`", self.0.input().component)
    }
}
