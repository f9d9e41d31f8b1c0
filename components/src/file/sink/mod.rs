//! The `file` sink.
//!
//! What a task gets between two checkpoints is staged in hidden pieces. A commit adds each piece to its file, which
//! stays hidden until it is full or old enough.

mod commit;
mod names;
mod rolling;
#[cfg(test)]
mod tests;

use std::io;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use bytesize::ByteSize;
use gale_dataplane::{Bolt, Context, Error, Output, Result, States, Tuple, TwoPhaseSink};
use gale_topology::{Description, OptionError, PathAccess, PathUse, Role, Traits};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::commit::Staged;
use self::names::Writer;
use self::rolling::{Plan, Rolling};
use super::file_error;
use crate::builtin::{BuiltIn, Instance, bad_option, reads};
use crate::records::{Encoder, Format};
use crate::span::Span;

const DEFAULT_ROLL_SIZE: ByteSize = ByteSize::mib(128);
/// How often a task with no input looks at whether its file is due.
const TICK: Duration = Duration::from_millis(250);

/// Writes JSON Lines or CSV, exactly once. A file's name starts with a dot until it is final.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct SinkOptions {
    /// The folder to write files in.
    path: PathBuf,
    /// `jsonl` writes one JSON object a line. `csv` starts each file with a header.
    #[serde(default)]
    format: SinkFormat,
    /// The fields to write, in order. By default all of them.
    #[serde(default, deserialize_with = "crate::builtin::names")]
    fields: Vec<String>,
    /// The largest that a file may be, unless it has one row, such as `10MB`. By default `128MiB`.
    #[schemars(with = "Option<String>", extend("type" = ["string", "integer"]))]
    roll_size: Option<ByteSize>,
    /// How long after its first row a file becomes final. By default a tenth of the task's age, up to `1m`.
    #[schemars(with = "Option<String>")]
    roll_every: Option<Span>,
}

#[derive(Clone, Copy, Default, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum SinkFormat {
    #[default]
    Jsonl,
    Csv,
}

impl BuiltIn for SinkOptions {
    const ROLE: Role = Role::Bolt;
    const NAME: &'static str = "file";

    fn describe(&self) -> Result<Description, OptionError> {
        self.roll_every.map_or(Ok(()), |span| span.check_time("roll_every", 1))?;
        if self.roll_size.is_some_and(|size| size.as_u64() == 0) {
            return Err(bad_option("roll_size", "it must be above 0"));
        }
        Ok(Description {
            reads: reads("fields", &self.fields),
            paths: vec![PathUse { option: "path".into(), access: PathAccess::WriteFolder }],
            traits: Traits { restorable: true, stateful: true, ..Traits::default() },
            ..Description::default()
        })
    }

    fn build(self) -> Instance {
        Instance::Bolt(Box::new(FileSink { options: self, row: Vec::new(), prepared: None }))
    }
}

struct FileSink {
    options: SinkOptions,
    row: Vec<u8>,
    prepared: Option<(Encoder, Rolling)>,
}

impl FileSink {
    fn with_files<T: Default>(&mut self, action: impl FnOnce(&mut Rolling) -> io::Result<T>) -> Result<T> {
        let Some((_, files)) = &mut self.prepared else { return Ok(T::default()) };
        action(files).map_err(file_error(files.folder()))
    }
}

impl Bolt for FileSink {
    fn prepare(&mut self, context: &mut Context) -> Result {
        let SinkOptions { path, format, fields, roll_size, roll_every } = &self.options;
        let (format, extension) = match format {
            SinkFormat::Jsonl => (Format::Jsonl, "jsonl"),
            SinkFormat::Csv => (Format::Csv, "csv"),
        };
        let mut encoder = Encoder::new(format, fields).map_err(Error::fatal)?;
        encoder.prepare(context)?;
        let folder = std::path::absolute(context.path(path)).map_err(file_error(path))?;
        commit::make_folder(&folder).map_err(file_error(&folder))?;
        let (name, component) = (&context.topology().name, context.component().id.clone());
        let plan = Plan {
            folder,
            writer: Writer::new(name, context.topology_id(), &component, context.task_index(), context.attempt()),
            tasks: context.task_count(),
            component,
            extension,
            header: encoder.header().map_err(Error::fatal)?.map_or(Vec::new(), |row| [row, vec![b'\n']].concat()),
            roll_size: roll_size.unwrap_or(DEFAULT_ROLL_SIZE).as_u64(),
            roll_every: roll_every.map(|span| Duration::from_millis(span.units().unsigned_abs())),
            began: Instant::now(),
        };
        self.prepared = Some((encoder, Rolling::new(plan)));
        context.tick_every(TICK);
        Ok(())
    }

    fn state(&mut self, states: &mut States<'_>) {
        states.two_phase(self);
    }

    fn execute(&mut self, input: &Tuple<'_>, _: &mut Output) -> Result {
        let Some((encoder, files)) = &mut self.prepared else { return Ok(()) };
        self.row.clear();
        let refuse = |cause| Error::reject(format!("the tuple cannot be used: {cause}")).without_place();
        encoder.encode(input, &mut self.row).map_err(refuse)?;
        self.row.push(b'\n');
        files.push(&self.row, Instant::now).map_err(|error| file_error(files.folder())(error))
    }

    fn tick(&mut self, _: &mut Output) -> Result {
        self.with_files(|files| files.tick(Instant::now()))
    }

    fn cleanup(&mut self) -> Result {
        self.with_files(Rolling::finish)
    }
}

impl TwoPhaseSink for FileSink {
    type Staged = Staged;

    fn stage(&mut self, checkpoint: u64) -> Result<Option<Staged>> {
        self.with_files(|files| files.stage(checkpoint, Instant::now()))
    }

    fn commit(&mut self, staged: Staged) -> Result {
        self.with_files(|files| files.commit(staged))
    }

    fn abort(&mut self, staged: Staged) -> Result {
        self.with_files(|_| staged.abort())
    }

    fn discard_uncommitted(&mut self) -> Result {
        self.with_files(Rolling::restored)
    }
}
