//! Writes one task's rows in pieces, and decides which file each belongs to.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use tempfile::TempPath;

use super::commit::{Piece, Staged, make_final, sync_folder, tidy};
use super::names::{Stage, Writer};

/// Rows are written once this much is buffered.
const BUFFER_BYTES: usize = 256 << 10;
/// With no `roll_every`, a file stays open for this part of the task's age, up to the longest. So the first rows
/// show at once, and a long run makes few files.
const PARTS_OF_AGE: u32 = 10;
const LONGEST_BY_DEFAULT: Duration = Duration::from_secs(60);

/// What stays the same for all of a task's files.
pub(super) struct Plan {
    pub folder: PathBuf,
    pub writer: Writer,
    pub tasks: u32,
    pub component: String,
    pub extension: &'static str,
    pub header: Vec<u8>,
    pub roll_size: u64,
    pub roll_every: Option<Duration>,
    pub began: Instant,
}

/// The file that rows are going to.
struct Current {
    token: u32,
    length: u64,
    began: Instant,
}

/// A piece that no checkpoint names yet, so its rows are removed if it is dropped.
struct Unstaged {
    piece: Piece,
    token: u32,
    path: Option<TempPath>,
}

pub(super) struct Rolling {
    plan: Plan,
    current: Option<Current>,
    buffer: Vec<u8>,
    unstaged: Vec<Unstaged>,
    /// The last piece that has rows. Its lock shows other runs that this task is alive.
    file: Option<File>,
    /// That lock, from a checkpoint until its commit.
    awaiting_commit: Option<Option<File>>,
    /// The final name of the file that was staged last.
    name: String,
    /// The last piece that was committed, if its file is open.
    open: Option<Piece>,
    is_restored: bool,
}

impl Rolling {
    pub fn new(plan: Plan) -> Self {
        let (current, buffer, unstaged, file, awaiting_commit, name, open, is_restored) = Default::default();
        Self { plan, current, buffer, unstaged, file, awaiting_commit, name, open, is_restored }
    }

    pub fn folder(&self) -> &Path {
        &self.plan.folder
    }

    /// Adds one whole row.
    #[inline]
    pub fn push(&mut self, row: &[u8], clock: impl FnOnce() -> Instant) -> io::Result<()> {
        let length = row.len() as u64;
        if self.current.as_ref().is_some_and(|current| current.length + length > self.plan.roll_size) {
            self.close()?;
        }
        let current = self.current.get_or_insert_with(|| {
            self.buffer.extend_from_slice(&self.plan.header);
            Current { token: fastrand::u32(..), length: self.plan.header.len() as u64, began: clock() }
        });
        current.length += length;
        self.buffer.extend_from_slice(row);
        if self.buffer.len() >= BUFFER_BYTES { self.write() } else { Ok(()) }
    }

    /// The current file's piece since the last checkpoint.
    fn piece(&mut self) -> Option<&mut Unstaged> {
        let Current { token, length, .. } = *self.current.as_ref()?;
        if self.unstaged.last().is_none_or(|last| last.piece.closes) {
            let offset = length - self.buffer.len() as u64;
            let staged = self.plan.writer.hidden_name(token, &Stage::Piece { offset });
            self.unstaged.push(Unstaged { piece: Piece { staged, offset, ..Piece::default() }, token, path: None });
        }
        self.unstaged.last_mut()
    }

    fn write(&mut self) -> io::Result<()> {
        let (folder, length) = (self.plan.folder.clone(), self.buffer.len() as u64);
        let Some(unstaged) = (length > 0).then(|| self.piece()).flatten() else { return Ok(()) };
        unstaged.piece.length += length;
        if unstaged.path.is_none() {
            let path = folder.join(&unstaged.piece.staged);
            let file = File::create_new(&path)?;
            unstaged.path = Some(TempPath::try_from_path(path)?);
            // Where files cannot be locked, two runs of one name must not share a folder.
            _ = file.try_lock();
            self.file.replace(file).map_or(Ok(()), |earlier| earlier.sync_all())?;
        }
        self.file.iter_mut().try_for_each(|file| file.write_all(&self.buffer))?;
        self.buffer.clear();
        self.buffer.shrink_to(2 * BUFFER_BYTES);
        Ok(())
    }

    #[cold]
    fn close(&mut self) -> io::Result<()> {
        self.write()?;
        self.piece().into_iter().for_each(|unstaged| unstaged.piece.closes = true);
        self.current = None;
        Ok(())
    }

    fn is_due(&self, now: Instant) -> bool {
        let by_default = || ((now - self.plan.began) / PARTS_OF_AGE).min(LONGEST_BY_DEFAULT);
        self.current.as_ref().is_some_and(|file| now - file.began >= self.plan.roll_every.unwrap_or_else(by_default))
    }

    /// Makes the rows since the last checkpoint durable.
    pub fn stage(&mut self, checkpoint: u64, now: Instant) -> io::Result<Option<Staged>> {
        if self.is_due(now) { self.close() } else { self.write() }?;
        if self.unstaged.is_empty() {
            return Ok(None);
        }
        self.file.iter().try_for_each(File::sync_all)?;
        sync_folder(&self.plan.folder)?;
        self.awaiting_commit = Some(self.file.take());
        let Plan { folder, writer, component, extension, header, .. } = &self.plan;
        let pieces = self.unstaged.drain(..).enumerate().map(|(index, Unstaged { piece, token, path })| {
            path.into_iter().for_each(|mut path| path.disable_cleanup(true));
            if piece.offset == 0 {
                self.name = writer.final_name(checkpoint, index, component, token, extension);
            }
            let open = writer.hidden_name(token, &Stage::Open { name: self.name.clone() });
            Piece { open, name: self.name.clone(), ..piece }
        });
        Ok(Some(Staged { folder: folder.clone(), header: header.clone(), pieces: pieces.collect() }))
    }

    pub fn commit(&mut self, mut staged: Staged) -> io::Result<()> {
        // Nobody will add to a file that this task has inherited.
        staged.pieces.iter_mut().for_each(|piece| piece.closes |= !self.is_restored);
        // After a failure here, the file may end in half a row, and is left for the restore to mend.
        self.open = None;
        staged.commit()?;
        (self.open, self.awaiting_commit) = (staged.pieces.pop().filter(|piece| !piece.closes), None);
        Ok(())
    }

    /// Ends a file whose time has come with no checkpoint to close it.
    pub fn tick(&mut self, now: Instant) -> io::Result<()> {
        if self.is_due(now) && self.buffer.is_empty() && self.unstaged.is_empty() && self.awaiting_commit.is_none() {
            self.current = None;
            self.publish()?;
        }
        Ok(())
    }

    fn publish(&mut self) -> io::Result<()> {
        let Some(piece) = self.open.take() else { return Ok(()) };
        make_final(&self.plan.folder, &piece.open, &piece.name).and_then(|()| sync_folder(&self.plan.folder))
    }

    /// Called once the inherited commits are done.
    pub fn restored(&mut self) -> io::Result<()> {
        self.is_restored = true;
        tidy(&self.plan.folder, &self.plan.writer, self.plan.tasks)
    }

    /// Makes all committed rows final. A task that was being replaced may have staged more since this one started.
    pub fn finish(&mut self) -> io::Result<()> {
        self.publish()?;
        if self.is_restored { self.restored() } else { Ok(()) }
    }
}

/// The rows of a topology that has FAILED show too.
impl Drop for Rolling {
    fn drop(&mut self) {
        if let Err(error) = self.publish() {
            tracing::warn!("a file in {} stays hidden until the next start: {error}", self.plan.folder.display());
        }
    }
}
