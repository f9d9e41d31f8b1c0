//! The `file` spout.

use std::num::NonZeroU64;
use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use gale_dataplane::{
    AsValue, Context, Error, Next, Result, Rewindable, SplitState, Spout, SpoutOutput, States, event_time,
};
use gale_topology::{DEFAULT_STREAM, Description, OptionError, PathAccess, PathUse, Role, Traits};
use schemars::JsonSchema;
use serde::Deserialize;

use super::input::{InputFile, Position, SPLITS};
use super::reader::Reader;
use super::{file_error, matching_files};
use crate::builtin::{BuiltIn, Instance, bad_option, check_rate, default_stream, names};
use crate::records::{Decoder, Record};

/// Emits the records of UTF-8 text files. Its tasks share the input, even one big file.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct SpoutOptions {
    /// A file, or a glob.
    path: String,
    /// How the file is divided into records.
    #[serde(default)]
    format: Format,
    /// The keys to take from each JSON object.
    #[serde(default, deserialize_with = "names")]
    fields: Vec<String>,
    /// How many times to read the input.
    repeat: Option<NonZeroU64>,
    /// Records a second, for the whole component.
    rate: Option<f64>,
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Format {
    /// Each line is the field `line`.
    #[default]
    Lines,
    /// Each line is a JSON object.
    Jsonl,
}

impl BuiltIn for SpoutOptions {
    const ROLE: Role = Role::Spout;
    const NAME: &'static str = "file";

    fn describe(&self) -> Result<Description, OptionError> {
        check_rate(self.rate)?;
        let streams = match (self.format, self.fields.as_slice()) {
            (Format::Lines, []) => default_stream(["line"]),
            (Format::Lines, [only]) if only == "line" => default_stream(["line"]),
            (Format::Lines, _) => {
                return Err(bad_option("fields", "it needs `format: jsonl`; lines have the one field `line`"));
            }
            (Format::Jsonl, []) => {
                return Err(bad_option(
                    "format",
                    "`jsonl` needs `fields`, the keys to read, such as `fields: [user, time]`",
                ));
            }
            (Format::Jsonl, fields) => default_stream(fields),
        };
        Ok(Description {
            streams,
            paths: vec![PathUse { option: "path".into(), access: PathAccess::Read }],
            traits: Traits { rewinds: true, ..Traits::default() },
            ..Description::default()
        })
    }

    fn build(self) -> Instance {
        let reader = Reader::default();
        Instance::Spout(Box::new(FileSpout {
            decoder: Decoder::new(crate::records::Format::Jsonl, &self.fields).ok(),
            options: self,
            reader,
            started: false,
            in_order: false,
            time_field: None,
        }))
    }
}

struct FileSpout {
    options: SpoutOptions,
    reader: Reader,
    decoder: Option<Decoder>,
    started: bool,
    /// Whether event time matters, so that each file is one split with its own watermark.
    in_order: bool,
    /// Which of a record's fields is its event time.
    time_field: Option<usize>,
}

impl FileSpout {
    fn find_files(&self, context: &Context) -> Result<Vec<InputFile>> {
        let (folder, pattern) = (context.path(""), &self.options.path);
        let files = matching_files(&folder, pattern).map_err(Error::fatal)?.into_iter().map(|path| {
            let named = path.strip_prefix(&folder).ok().filter(|_| Path::new(pattern).is_relative()).unwrap_or(&path);
            let name: PathBuf = named.components().filter(|part| *part != Component::CurDir).collect();
            InputFile::new(name.to_string_lossy().into_owned(), path.clone(), context.splits(SPLITS), self.in_order)
                .map_err(file_error(&path))
        });
        files.collect()
    }

    /// Emits the next of the loaded lines, and says whether there was one.
    #[inline]
    fn emit_loaded(&mut self, out: &mut SpoutOutput<'_>) -> Result<bool> {
        match self.options.format {
            Format::Lines => Ok(self.reader.lines.next().map(|line| out.emit([line])).is_some()),
            Format::Jsonl => self.emit_object(out),
        }
    }

    #[inline(never)]
    fn emit_object(&mut self, out: &mut SpoutOutput<'_>) -> Result<bool> {
        let line = loop {
            match self.reader.lines.next() {
                Some(line) if line.trim_start().is_empty() => (),
                Some(line) => break line,
                None => return Ok(false),
            }
        };
        let mut record = Record::default();
        let time = self.decoder.as_mut().map_or(Ok(()), |decoder| decoder.decode_text(line, &mut record)).map(|()| {
            out.emit(&record);
            self.time_field.and_then(|place| event_time(record[place].as_value()))
        });
        drop(record);
        let (before, time) = (self.reader.latest, time.map_err(|fault| self.reader.refuse_line(&fault.0[3..]))?);
        self.reader.latest = before.max(time);
        // There is no watermark until each file has shown a time, so each first gets a turn of one record.
        if before.is_none() && time.is_some() {
            self.end_turn(out);
        }
        Ok(true)
    }

    fn end_turn(&mut self, out: &mut SpoutOutput<'_>) {
        if let Some(ended) = self.reader.end_turn().filter(|_| self.in_order) {
            out.set_split(ended as u64, SplitState::Ended);
        }
    }

    #[inline(never)]
    fn next_turn(&mut self, out: &mut SpoutOutput<'_>) -> Result<Next> {
        if !std::mem::replace(&mut self.started, true) {
            let unread = self.reader.start().into_iter().filter(|_| self.in_order);
            unread.for_each(|file| out.set_split(file as u64, SplitState::Behind));
        }
        self.end_turn(out);
        let Some(file) = self.reader.begin_turn()? else { return Ok(Next::End) };
        if self.in_order {
            out.read_split(file as u64);
        }
        // Many stripes in which no record starts must not keep the task from its orders.
        Ok(if self.emit_loaded(out)? { Next::Poll } else { Next::Sleep(Duration::ZERO) })
    }
}

impl Spout for FileSpout {
    fn open(&mut self, context: &mut Context) -> Result {
        let time_field = context.component().time_fields.get(DEFAULT_STREAM);
        self.time_field = self.options.fields.iter().position(|field| Some(field) == time_field);
        self.in_order = time_field.is_some() || context.topology().components.iter().any(|any| any.traits.event_time);
        let files = self.find_files(context)?;
        let own_bytes: u64 = files.iter().map(InputFile::share).sum();
        if let Some(rate) = self.options.rate.filter(|_| own_bytes > 0) {
            // Its share of the rate is its share of the input, which for a small file is all or nothing.
            let share = own_bytes as f64 / files.iter().map(|file| file.length).sum::<u64>() as f64;
            context.limit_rate(rate * share * f64::from(context.task_count()));
        }
        self.reader = Reader::new(files, self.options.repeat.map_or(1, NonZeroU64::get));
        Ok(())
    }

    fn state(&mut self, states: &mut States<'_>) {
        states.rewindable(self);
    }

    fn next(&mut self, out: &mut SpoutOutput<'_>) -> Result<Next> {
        if self.emit_loaded(out)? { Ok(Next::Poll) } else { self.next_turn(out) }
    }

    fn may_block(&self) -> bool {
        false
    }
}

impl Rewindable for FileSpout {
    type Position = Position;

    fn positions(&self) -> Vec<Position> {
        self.reader.positions()
    }

    fn rewind(&mut self, positions: Vec<Position>) -> Result {
        self.reader.rewind(&positions)
    }
}
