//! The `file` sink.
//!
//! A task writes `.TOPOLOGY.COMPONENT.TASK.ATTEMPT.UNIQUE.jsonl`, and drops the leading dot when it cleans up.
//! A tuple is acked only once its line has been written, so the next instance makes a crashed one's file final.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use gale_dataplane::{Bolt, Context, Output, Result, Tuple};
use gale_topology::{Description, OptionError, PathAccess, PathUse, Role};
use schemars::JsonSchema;
use serde::Deserialize;

use super::file_error;
use crate::builtin::{BuiltIn, Instance};
use crate::json_lines::JsonLines;

/// Writes JSON Lines, one object a tuple. A file's name starts with a dot until it is final.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct SinkOptions {
    /// The folder to write `*.jsonl` files in.
    path: PathBuf,
}

impl BuiltIn for SinkOptions {
    const ROLE: Role = Role::Bolt;
    const NAME: &'static str = "file";

    fn describe(&self) -> Result<Description, OptionError> {
        Ok(Description {
            paths: vec![PathUse { option: "path".into(), access: PathAccess::WriteFolder }],
            ..Description::default()
        })
    }

    fn build(self) -> Instance {
        Instance::Bolt(Box::new(FileSink { folder: self.path, ..FileSink::default() }))
    }
}

#[derive(Default)]
struct FileSink {
    folder: PathBuf,
    /// The file's final name.
    name: String,
    /// Made with its first line.
    file: Option<File>,
    lines: JsonLines,
}

impl FileSink {
    /// Deals with what this task's earlier instances left.
    fn recover(&self, prefix: &str, attempt: u64) -> io::Result<()> {
        fs::create_dir_all(&self.folder)?;
        for entry in fs::read_dir(&self.folder)? {
            let found = entry?.file_name().to_string_lossy().into_owned();
            let name = found.strip_prefix('.').unwrap_or(&found);
            match name.strip_prefix(prefix).and_then(|rest| rest.split('.').next()?.parse::<u64>().ok()) {
                // This attempt reads the input from the beginning, and will write all of that again.
                Some(earlier) if earlier < attempt => fs::remove_file(self.folder.join(&found))?,
                Some(same) if same == attempt && name != found => make_final(&self.folder, name)?,
                _ => (),
            }
        }
        Ok(())
    }
}

fn make_final(folder: &Path, name: &str) -> io::Result<()> {
    let unfinished = folder.join(format!(".{name}"));
    let file = File::options().read(true).write(true).open(&unfinished)?;
    file.set_len(end_of_whole_lines(&file)?)?;
    file.sync_all()?;
    fs::rename(unfinished, folder.join(name))?;
    File::open(folder)?.sync_all()
}

/// A crash can cut the last line short. That line was not acked, so it will come again.
fn end_of_whole_lines(file: &File) -> io::Result<u64> {
    let mut buffer = [0; 8192];
    let mut end = file.metadata()?.len();
    while end > 0 {
        let start = end.saturating_sub(buffer.len() as u64);
        let block = &mut buffer[..(end - start) as usize];
        file.read_exact_at(block, start)?;
        if let Some(newline) = memchr::memrchr(b'\n', block) {
            return Ok(start + newline as u64 + 1);
        }
        end = start;
    }
    Ok(0)
}

impl Bolt for FileSink {
    fn prepare(&mut self, context: &mut Context) -> Result {
        self.folder = context.path(&self.folder);
        let prefix = format!("{}.{}.{}.", context.topology_id(), context.component().id, context.task());
        self.name = format!("{prefix}{}.{:08x}.jsonl", context.attempt(), fastrand::u32(..));
        self.recover(&prefix, context.attempt()).map_err(file_error(&self.folder))
    }

    fn execute(&mut self, input: &Tuple<'_>, _: &mut Output) -> Result {
        if self.lines.push(input)? { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result {
        self.lines.drain(|lines| {
            let file =
                self.file.take().map_or_else(|| File::create_new(self.folder.join(format!(".{}", self.name))), Ok);
            file.and_then(|file| self.file.insert(file).write_all(lines)).map_err(file_error(&self.folder))
        })
    }

    fn cleanup(&mut self) -> Result {
        self.file.take().map_or(Ok(()), |_| make_final(&self.folder, &self.name).map_err(file_error(&self.folder)))
    }
}
