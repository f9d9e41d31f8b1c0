//! A finite file that has to be read from its start, because it is CSV, compressed or not UTF-8.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::feed::Place;
use super::layout::Layout;
use super::lines::ReadAt;
use super::sequence::Sequence;
use super::source::Packing;

/// How far such a file has been read, in its text rather than its bytes.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Bookmark {
    pass: u64,
    place: Place,
}

pub(super) struct Whole {
    packing: Packing,
    /// While there is a sequence, its place counts instead.
    pub bookmark: Bookmark,
    pub sequence: Option<Box<Sequence>>,
}

impl Whole {
    pub fn new(packing: Packing) -> Self {
        Self { packing, bookmark: Bookmark::default(), sequence: None }
    }

    pub fn bookmark(&self) -> Bookmark {
        self.sequence.as_ref().map_or(self.bookmark, |sequence| Bookmark { place: sequence.place(), ..self.bookmark })
    }

    pub fn close(&mut self) {
        (self.bookmark, self.sequence) = (self.bookmark(), None);
    }

    /// Reads the next block.
    pub fn read_on(&mut self, pass: u64, name: &str, bytes: &Reopened, layout: &Layout) -> io::Result<()> {
        if self.sequence.is_none() {
            let place = if self.bookmark.pass == pass { self.bookmark.place } else { Place::default() };
            let text_from = |offset| self.packing.text_from(offset, |at| Reopened { at, ..bytes.clone() });
            let sequence = Sequence::resume(name.to_owned(), place, layout, text_from)?;
            let sequence = sequence.ok_or_else(|| io::Error::other("it has been edited since the checkpoint"))?;
            (self.bookmark, self.sequence) = (Bookmark { pass, place }, Some(Box::new(sequence)));
        }
        self.sequence.iter_mut().try_for_each(|sequence| sequence.fill().map(drop))
    }
}

/// Opens its file for each read, so that any number of files can be half read at once.
#[derive(Clone)]
pub(super) struct Reopened {
    pub path: PathBuf,
    pub inode: u64,
    pub at: u64,
    pub end: u64,
}

/// Opens a file, unless another has taken its name.
pub(super) fn open_same(path: &Path, inode: u64) -> io::Result<File> {
    let file = File::open(path)?;
    if file.metadata()?.ino() != inode {
        return Err(io::Error::other("it was replaced while it was being read"));
    }
    Ok(file)
}

impl Read for Reopened {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let file = open_same(&self.path, self.inode)?;
        let read = ReadAt::new(&file, self.at..self.end).read(buffer)?;
        self.at += read as u64;
        Ok(read)
    }
}
