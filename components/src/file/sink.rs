//! The `file` sink.
//!
//! What a task gets between two checkpoints goes to `.TOPOLOGY.COMPONENT.TASK.ATTEMPT.TOKEN.staged`. The commit
//! renames it to `STARTED.CHECKPOINT.COMPONENT.TASK.TOKEN.jsonl`, so that names sort in the order of writing.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use gale_dataplane::{Bolt, Context, Error, Output, Result, States, Tuple, TwoPhaseSink};
use gale_topology::{Description, OptionError, PathAccess, PathUse, Role, Traits};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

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
            traits: Traits { restorable: true, stateful: true, ..Traits::default() },
            ..Description::default()
        })
    }

    fn build(self) -> Instance {
        Instance::Bolt(Box::new(FileSink { folder: self.path, ..FileSink::default() }))
    }
}

/// The task that writes, as its files' names give it.
#[derive(Default)]
struct Writer {
    topology: String,
    component: String,
    task: u32,
    tasks: u32,
    attempt: u64,
}

impl Writer {
    fn staged_name(&self, token: u32) -> String {
        let Self { topology, component, task, attempt, .. } = self;
        format!(".{topology}.{component}.{task}.{attempt}.{token:08x}.staged")
    }

    fn final_name(&self, checkpoint: u64, token: u32) -> String {
        // A topology's id ends with the second in which it started.
        let started = self.topology.rsplit('-').next().unwrap_or_default();
        format!("{started}.{checkpoint:010}.{}.{:04}.{token:08x}.jsonl", self.component, self.task)
    }

    /// Whether an earlier attempt staged this file, in a task whose commits fall to this one. Any other file may
    /// still be committed by someone else.
    fn inherits(&self, name: &str) -> bool {
        let rest = name.strip_prefix(&format!(".{}.{}.", self.topology, self.component)).unwrap_or_default();
        let [task, attempt, _, "staged"] = rest.split('.').collect::<Vec<_>>()[..] else { return false };
        task.parse().is_ok_and(|task: u32| task % self.tasks == self.task)
            && attempt.parse().is_ok_and(|attempt: u64| attempt < self.attempt)
    }
}

/// A file that is being written. No checkpoint names it yet, so it is removed if it is dropped.
struct Unstaged {
    file: File,
    token: u32,
    path: tempfile::TempPath,
}

impl Unstaged {
    fn create(folder: &Path, writer: &Writer) -> io::Result<Self> {
        let token = fastrand::u32(..);
        let path = folder.join(writer.staged_name(token));
        Ok(Self { file: File::create_new(&path)?, token, path: tempfile::TempPath::try_from_path(path)? })
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Staged {
    /// The topology that commits it may write elsewhere.
    folder: PathBuf,
    from: String,
    to: String,
}

#[derive(Default)]
struct FileSink {
    folder: PathBuf,
    writer: Writer,
    lines: JsonLines,
    /// Made with its first line.
    unstaged: Option<Unstaged>,
    /// Whether the commits that it inherited are done.
    restored: bool,
}

impl FileSink {
    fn write(&mut self) -> Result {
        self.lines.drain(|lines| {
            let unstaged = self.unstaged.take().map_or_else(|| Unstaged::create(&self.folder, &self.writer), Ok);
            let written = unstaged.and_then(|unstaged| self.unstaged.insert(unstaged).file.write_all(lines));
            written.map_err(file_error(&self.folder))
        })
    }

    fn remove_leftovers(&self) -> io::Result<()> {
        for entry in fs::read_dir(&self.folder)? {
            let entry = entry?;
            if self.writer.inherits(&entry.file_name().to_string_lossy()) {
                unless_missing(fs::remove_file(entry.path()))?;
            }
        }
        Ok(())
    }
}

/// Says whether the file was there.
fn unless_missing(result: io::Result<()>) -> io::Result<bool> {
    result.map(|()| true).or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(false) } else { Err(error) })
}

fn sync_folder(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()
}

impl Bolt for FileSink {
    fn prepare(&mut self, context: &mut Context) -> Result {
        self.folder = std::path::absolute(context.path(&self.folder)).map_err(file_error(&self.folder))?;
        self.writer = Writer {
            topology: context.topology_id().to_owned(),
            component: context.component().id.clone(),
            task: context.task_index(),
            tasks: context.task_count(),
            attempt: context.attempt(),
        };
        fs::create_dir_all(&self.folder).map_err(file_error(&self.folder))
    }

    fn state(&mut self, states: &mut States<'_>) {
        states.two_phase(self);
    }

    fn execute(&mut self, input: &Tuple<'_>, _: &mut Output) -> Result {
        if self.lines.push(input)? { self.write() } else { Ok(()) }
    }

    /// A task that was being replaced may have staged more since this one started.
    fn cleanup(&mut self) -> Result {
        if self.restored { self.discard_uncommitted() } else { Ok(()) }
    }
}

impl TwoPhaseSink for FileSink {
    type Staged = Staged;

    fn stage(&mut self, checkpoint: u64) -> Result<Option<Staged>> {
        self.write()?;
        let Some(Unstaged { file, token, mut path }) = self.unstaged.take() else { return Ok(None) };
        file.sync_all().and_then(|()| sync_folder(&self.folder)).map_err(file_error(&path))?;
        path.disable_cleanup(true);
        let (from, to) = (self.writer.staged_name(token), self.writer.final_name(checkpoint, token));
        Ok(Some(Staged { folder: self.folder.clone(), from, to }))
    }

    fn commit(&mut self, Staged { folder, from, to }: Staged) -> Result {
        let (from, to) = (folder.join(from), folder.join(to));
        let renamed = unless_missing(fs::rename(&from, &to)).map_err(file_error(&from))?;
        if !renamed && !to.try_exists().map_err(file_error(&to))? {
            return Err(Error::fatal(format!(
                "output that the checkpoint holds is missing: neither {} nor {} exists; \
                 put it back or, if it was moved on purpose, make an empty file with the second name",
                from.display(),
                to.display()
            )));
        }
        sync_folder(&folder).map_err(file_error(&folder))
    }

    fn discard_uncommitted(&mut self) -> Result {
        self.restored = true;
        self.remove_leftovers().map_err(file_error(&self.folder))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn writer(topology: &str, component: &str, task: u32, attempt: u64) -> Writer {
        Writer { topology: topology.into(), component: component.into(), task, tasks: 2, attempt }
    }

    #[test]
    fn a_task_discards_only_what_nobody_else_could_commit() {
        let inherits = |other: Writer| writer("job-1-100", "out", 1, 5).inherits(&other.staged_name(7));
        assert!(inherits(writer("job-1-100", "out", 1, 4)) && inherits(writer("job-1-100", "out", 3, 0)));
        assert!(!inherits(writer("job-1-100", "out", 1, 5)) && !inherits(writer("job-1-100", "out", 1, 6)));
        assert!(!inherits(writer("job-1-100", "out", 2, 4)) && !inherits(writer("job-1-100", "out.1", 1, 4)));
        assert!(!inherits(writer("job-1-10", "out", 1, 4)));
    }

    #[test]
    fn names_sort_in_the_order_of_writing() {
        let (first, resumed) = ("job-9-1799000000", "job-10-1799000005");
        let names = [(first, 1, 9), (first, 0, 10), (resumed, 0, 1)]
            .map(|(topology, task, checkpoint)| writer(topology, "out", task, 0).final_name(checkpoint, 0));
        assert!(names.is_sorted(), "{names:?}");
    }

    #[test]
    fn a_commit_can_be_repeated_and_names_what_is_missing() {
        let folder = tempfile::tempdir().unwrap();
        let staged = || Staged { folder: folder.path().into(), from: ".a".into(), to: "a.jsonl".into() };
        let mut sink = FileSink::default();
        let missing = sink.commit(staged()).unwrap_err().to_string();
        assert!(missing.contains("/.a nor ") && missing.contains("/a.jsonl exists"), "{missing}");

        fs::write(folder.path().join(".a"), "{}\n").unwrap();
        sink.commit(staged()).and_then(|()| sink.commit(staged())).unwrap();
        assert_eq!(fs::read_to_string(folder.path().join("a.jsonl")).unwrap(), "{}\n");
    }
}
