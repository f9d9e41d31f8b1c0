//! The frames that a child is sent.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use gale_dataplane::{Context, Input, Tuple};
use gale_topology::{Component, Edge, Grouping, TaskId};
use serde::Serializer;
use serde_json::{Value, json};

const END: &[u8] = b"\nend\n";
/// A buffer that grew past this for a large frame is given back.
const KEPT_BYTES: usize = 1 << 20;

/// Frames that have not been written yet.
#[derive(Default)]
pub(super) struct Requests {
    buffer: Vec<u8>,
    written: usize,
}

/// What all frames from one input stream have between their id and their task.
pub(super) struct Origin(String);

impl Origin {
    pub fn of(input: &Input) -> Self {
        Self(format!(r#"","comp":{},"stream":{},"task":"#, json!(input.component), json!(input.stream)))
    }
}

impl Requests {
    pub fn unwritten(&self) -> usize {
        self.buffer.len() - self.written
    }

    /// Writes as much as a pipe that does not block will take.
    pub fn write_to(&mut self, pipe: &mut impl Write) {
        if self.unwritten() == 0 {
            return;
        }
        self.written += match pipe.write(&self.buffer[self.written..]) {
            Ok(length) => length,
            Err(error) if matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted) => 0,
            // Its exit or its silence will say more than this error does.
            Err(_) => self.unwritten(),
        };
        if self.written >= self.unwritten() {
            self.buffer.drain(..std::mem::take(&mut self.written));
            self.buffer.shrink_to(KEPT_BYTES);
        }
    }

    /// Adds a frame, with all but ASCII escaped: some clients decode by the locale, or a chunk at a time.
    fn add(&mut self, write: impl FnOnce(&mut Vec<u8>) -> io::Result<()>) -> io::Result<usize> {
        let start = self.buffer.len();
        write(&mut self.buffer).inspect_err(|_| self.buffer.truncate(start))?;
        if !self.buffer[start..].is_ascii() {
            for unit in String::from_utf8_lossy(&self.buffer.split_off(start)).encode_utf16() {
                match u8::try_from(unit) {
                    Ok(byte) if byte.is_ascii() => self.buffer.push(byte),
                    _ => write!(self.buffer, "\\u{unit:04x}")?,
                }
            }
        }
        self.buffer.extend_from_slice(END);
        Ok(self.buffer.len() - start)
    }

    fn add_text(&mut self, json: impl std::fmt::Display) {
        // Writing to memory cannot fail.
        _ = self.add(|buffer| write!(buffer, "{json}"));
    }

    /// Adds a bolt's input, and returns its size. It fails for a map whose keys cannot be text.
    pub fn input(&mut self, id: u64, origin: &Origin, tuple: &Tuple<'_>) -> io::Result<usize> {
        self.add(|buffer| {
            buffer.extend_from_slice(br#"{"id":""#);
            serde_json::to_writer(&mut *buffer, &id)?;
            buffer.extend_from_slice(origin.0.as_bytes());
            serde_json::to_writer(&mut *buffer, &tuple.source_task())?;
            buffer.extend_from_slice(br#","tuple":"#);
            serde_json::Serializer::new(&mut *buffer).collect_seq(tuple.values())?;
            buffer.write_all(b"}")
        })
    }

    /// Ticks have negative ids, so that acking one settles no input.
    pub fn tick(&mut self, number: u64, period: Duration) {
        let seconds = period.as_secs_f64();
        let frame = r#""comp":"__system","stream":"__tick","task":-1"#;
        self.add_text(format_args!(r#"{{"id":"-{number}",{frame},"tuple":[{seconds}]}}"#));
    }

    pub fn heartbeat(&mut self) {
        self.add_text(r#"{"id":"0","comp":null,"stream":"__heartbeat","task":-1,"tuple":[]}"#);
    }

    /// Adds a command to a spout. `id` is JSON.
    pub fn command(&mut self, name: &str, id: Option<&str>) {
        self.add_text(format_args!(r#"{{"command":"{name}","id":{}}}"#, id.unwrap_or("\"\"")));
    }

    pub fn task_ids(&mut self, tasks: &[TaskId]) {
        self.add_text(format_args!("{tasks:?}"));
    }

    pub fn handshake(&mut self, context: &Context, pid_folder: &Path) {
        let pid_folder = pid_folder.to_string_lossy();
        self.add_text(json!({ "conf": conf(context), "pidDir": pid_folder, "context": describe(context) }));
    }
}

/// The task's config, with the keys that Storm always supplies.
fn conf(context: &Context) -> Value {
    let settings = context.settings();
    let mut conf = json!({
        "topology.name": context.topology().name,
        "storm.id": context.topology_id(),
        "topology.workers": settings.workers,
        "topology.debug": settings.debug,
        "topology.message.timeout.secs": settings.message_timeout.map(|timeout| timeout.as_secs()),
        "topology.max.spout.pending": settings.max_spout_pending,
    });
    context.config().iter().for_each(|(key, value)| conf[key] = value.clone());
    conf
}

fn describe(context: &Context) -> Value {
    let (topology, own) = (context.topology(), context.component());
    let fields_of = |component: &Component| -> Value {
        component.streams.iter().map(|stream| (&stream.name, json!(stream.fields))).collect()
    };
    let tasks = topology.task_ranges().flat_map(|(component, tasks)| tasks.map(move |task| (task, &component.id)));
    let (mut targets, mut sources, mut source_fields) = (json!({}), json!({}), json!({}));
    for Edge { from, stream, to, grouping } in &topology.edges {
        if *from == own.id {
            targets[stream][to] = describe_grouping(grouping);
        }
        if *to == own.id {
            sources[from][stream] = describe_grouping(grouping);
            source_fields[from] = topology.component(from).map(fields_of).into();
        }
    }
    json!({
        "taskid": context.task(),
        "componentid": own.id,
        "task->component": tasks.collect::<BTreeMap<_, _>>(),
        "streams": own.streams.iter().map(|stream| &stream.name).collect::<Vec<_>>(),
        "stream->outputfields": fields_of(own),
        "stream->target->grouping": targets,
        "source->stream->grouping": sources,
        "source->stream->fields": source_fields,
    })
}

fn describe_grouping(grouping: &Grouping) -> Value {
    let name = match grouping {
        Grouping::Fields(fields) => return json!({ "type": "FIELDS", "fields": fields }),
        Grouping::Global => return json!({ "type": "FIELDS", "fields": [] }),
        Grouping::Shuffle => "SHUFFLE",
        Grouping::All => "ALL",
        Grouping::None => "NONE",
        Grouping::Direct => "DIRECT",
        Grouping::LocalOrShuffle => "LOCAL_OR_SHUFFLE",
        Grouping::PartialKey(_) | Grouping::Custom => "CUSTOM_SERIALIZED",
    };
    json!({ "type": name })
}
