//! Moves committed rows into their files. Any step can be repeated, or raced by a task that has been replaced.
//!
//! A piece is removed only once its file holds it, and a file holds only committed rows. So anyone may make an open
//! file final at any time, and a piece that is still there has yet to be committed.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::names::{Claim, Hidden, Stage, Writer, sequel_name};

/// What a task wrote between two checkpoints.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Staged {
    /// The topology that commits it may write elsewhere.
    pub(super) folder: PathBuf,
    /// What every file starts with.
    pub(super) header: Vec<u8>,
    pub(super) pieces: Vec<Piece>,
}

/// Consecutive rows of one file.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Piece {
    /// Its own name, and its file's while open and when final.
    pub staged: String,
    pub open: String,
    pub name: String,
    pub offset: u64,
    /// If it is 0, the piece only closes its file.
    pub length: u64,
    pub closes: bool,
}

fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    result.map(Some).or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(None) } else { Err(error) })
}

pub(super) fn sync_folder(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()
}

/// A power cut must not take a new folder away with the files in it.
pub(super) fn make_folder(folder: &Path) -> io::Result<()> {
    let new = folder.ancestors().take_while(|ancestor| !ancestor.exists()).count();
    fs::create_dir_all(folder)?;
    folder.ancestors().skip(1).take(new).try_for_each(sync_folder)
}

pub(super) fn make_final(folder: &Path, open: &str, name: &str) -> io::Result<()> {
    if_present(fs::rename(folder.join(open), folder.join(name))).map(drop)
}

impl Staged {
    pub(super) fn commit(&self) -> io::Result<()> {
        for piece in &self.pieces {
            if piece.length > 0 && !self.add(piece)? {
                self.expect_committed(piece)?;
            }
            if piece.closes {
                make_final(&self.folder, &piece.open, &piece.name)?;
            }
        }
        sync_folder(&self.folder)
    }

    pub(super) fn abort(&self) -> io::Result<()> {
        self.pieces.iter().try_for_each(|piece| if_present(fs::remove_file(self.folder.join(&piece.staged))).map(drop))
    }

    /// Says whether the piece was still there.
    fn add(&self, piece: &Piece) -> io::Result<bool> {
        let (staged, open) = (self.folder.join(&piece.staged), self.folder.join(&piece.open));
        if piece.offset == 0 {
            return Ok(if_present(fs::rename(staged, open))?.is_some());
        }
        // The file is looked for first: if it became final with the piece in it, the piece had gone before.
        let file = if_present(File::options().write(true).open(open))?;
        let Some(mut rows) = if_present(File::open(&staged))? else { return Ok(false) };
        match file {
            Some(file) => write_at(file, piece.offset, &mut rows)?,
            None => {
                let copy = self.folder.join(format!("{}.copy", piece.staged));
                let mut file = File::options().write(true).create(true).truncate(false).open(&copy)?;
                file.write_all(&self.header)?;
                write_at(file, self.header.len() as u64, &mut rows)?;
                if_present(fs::rename(copy, self.folder.join(sequel_name(&piece.name, piece.offset))))?;
                sync_folder(&self.folder)?;
            }
        }
        if_present(fs::remove_file(staged))?;
        if piece.closes { sync_folder(&self.folder).map(|()| true) } else { Ok(true) }
    }

    fn expect_committed(&self, piece: &Piece) -> io::Result<()> {
        let end = piece.offset + piece.length;
        for (name, least) in [(&piece.open, end), (&piece.name, end), (&sequel_name(&piece.name, piece.offset), 0)] {
            if if_present(self.folder.join(name).metadata())?.is_some_and(|file| file.len() >= least || file.len() == 0)
            {
                return Ok(());
            }
        }
        Err(io::Error::other(format!(
            "output that the checkpoint holds is missing: {} is gone, and {} does not hold it; \
             put it back or, if it was moved on purpose, make an empty file with the second name",
            piece.staged, piece.name
        )))
    }
}

fn write_at(mut file: File, offset: u64, rows: &mut File) -> io::Result<()> {
    file.seek(SeekFrom::Start(offset))?;
    io::copy(rows, &mut file)?;
    file.sync_all()
}

/// Makes final what earlier tasks left open, and removes what they never committed. Call it only after the commits
/// that this task has inherited.
pub(super) fn tidy(folder: &Path, own: &Writer, tasks: u32) -> io::Result<()> {
    let mut left = Vec::new();
    for entry in fs::read_dir(folder)? {
        let name = entry?.file_name().to_string_lossy().into_owned();
        let hidden = Hidden::parse(&name).filter(|hidden| own.claim(&hidden.writer, tasks) != Claim::NotOurs);
        left.extend(hidden.map(|hidden| (name, hidden)));
    }
    let is_locked = |name: &String| {
        File::open(folder.join(name)).is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    };
    let others = left.iter().filter(|(_, hidden)| own.claim(&hidden.writer, tasks) == Claim::EarlierRun);
    let alive: Vec<_> = others.filter(|(name, _)| is_locked(name)).map(|(_, hidden)| hidden.writer.clone()).collect();
    left.retain(|(_, hidden)| !alive.contains(&hidden.writer));

    for (staged, piece) in &left {
        let Stage::Piece { offset } = piece.stage else { continue };
        let open = left.iter().find(|(_, file)| file.token == piece.token && matches!(file.stage, Stage::Open { .. }));
        // A file that reaches into a piece was cut short in the piece's commit.
        if let Some((open, _)) = open
            && let Some(file) = if_present(File::options().write(true).open(folder.join(open)))?
            && file.metadata()?.len() > offset
            && let Some(mut rows) = if_present(File::open(folder.join(staged)))?
        {
            write_at(file, offset, &mut rows)?;
        }
        if_present(fs::remove_file(folder.join(staged)))?;
    }
    for (open, file) in &left {
        if let Stage::Open { name } = &file.stage {
            make_final(folder, open, name)?;
        }
    }
    if left.is_empty() { Ok(()) } else { sync_folder(folder) }
}
