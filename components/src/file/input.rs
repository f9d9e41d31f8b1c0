//! One input file: which of its stripes a task has yet to read, and whether it is still the file that it was.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::layout::Layout;
use super::lines::{LineCounter, Lines, STRIPE_BYTES};
use super::progress::{Mark, Marks, Progress};
use super::sequence::Sequence;
use super::source::Packing;
use super::whole::{Bookmark, Reopened, Whole, open_same};
use crate::records::Format;

/// Stripes are dealt over this many splits, whatever the number of tasks.
pub(super) const SPLITS: u32 = 1024;
/// How much of each end of a file tells it from another.
const FINGERPRINT_BYTES: u64 = 4096;

/// How far one task has read one file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Position {
    pub name: String,
    length: u64,
    fingerprint: u32,
    /// The last line was emitted although it had no ending.
    took_open_line: bool,
    marks: Marks,
    /// For a file that is read from its start. Its marks then move only at the end of a pass.
    bookmark: Option<Bookmark>,
}

impl Position {
    pub fn is_complete(&self, passes: u64) -> bool {
        self.marks.iter().all(|(_, mark)| *mark >= Mark { pass: passes - 1, offset: self.length })
    }
}

pub(super) struct InputFile {
    /// The same on every node, and in every submit.
    pub name: String,
    pub path: PathBuf,
    /// What is added after the task has opened waits for a later start.
    pub length: u64,
    /// Shifts its stripes among the splits, so that small files do not all fall to one task.
    shift: u64,
    inode: u64,
    /// Known once it has been opened.
    fingerprint: Option<u32>,
    took_open_line: bool,
    progress: Progress,
    pub counter: LineCounter,
    /// Unless it is read in stripes.
    whole: Option<Whole>,
}

impl InputFile {
    /// The task reads the stripes in these splits or, if the file must be read `in_order`, all or none of them.
    pub fn new(name: String, path: PathBuf, splits: Range<u32>, in_order: bool, layout: &Layout) -> io::Result<Self> {
        let file = File::open(&path)?;
        let (metadata, packing) = (file.metadata()?, Packing::of_file(&file, layout.encoding)?);
        let whole = (layout.format == Format::Csv || !packing.is_plain()).then(|| Whole::new(packing));
        let bytes = path.file_name().unwrap_or_default().as_encoded_bytes();
        let shift = bytes.iter().fold(0u64, |hash, byte| hash.wrapping_mul(31).wrapping_add((*byte).into()));
        let progress = Progress::new(match in_order || whole.is_some() {
            true if splits.contains(&split_of(shift)) => 0..SPLITS,
            true => 0..0,
            false => splits,
        });
        let (length, inode) = (metadata.len(), metadata.ino());
        let (fingerprint, took_open_line, counter) = Default::default();
        Ok(Self { name, path, length, shift, inode, fingerprint, took_open_line, progress, counter, whole })
    }

    pub fn is_striped(&self) -> bool {
        self.whole.is_none()
    }

    /// What is loaded of a file that is not striped.
    #[inline]
    pub fn sequence(&mut self) -> Option<&mut Sequence> {
        self.whole.as_mut()?.sequence.as_deref_mut()
    }

    /// Loads more of a file that is not striped.
    pub fn read_on(&mut self, pass: u64, layout: &Layout) -> io::Result<()> {
        let bytes = Reopened { path: self.path.clone(), inode: self.inode, at: 0, end: self.length };
        self.whole.iter_mut().try_for_each(|whole| whole.read_on(pass, &self.name, &bytes, layout))
    }

    /// This task's stripes from `offset` on, each with its split's mark.
    fn stripes(&self, offset: u64) -> impl Iterator<Item = (Range<u64>, Mark)> {
        (offset / STRIPE_BYTES..self.length.div_ceil(STRIPE_BYTES)).filter_map(|stripe| {
            let (split, start) = (split_of(stripe.wrapping_add(self.shift)), stripe * STRIPE_BYTES);
            let stripe = || (start..self.length.min(start + STRIPE_BYTES), self.progress.of(split));
            self.progress.splits.contains(&split).then(stripe)
        })
    }

    /// How many bytes of each pass fall to this task.
    pub fn share(&self) -> u64 {
        self.stripes(0).map(|(stripe, _)| stripe.end - stripe.start).sum()
    }

    /// Moves on to the next lines to read, and returns their pass and the offsets at which they start.
    pub fn advance(&mut self, passes: u64) -> Option<(u64, Range<u64>)> {
        while self.progress.reached.pass < passes {
            let Mark { pass, offset } = self.progress.reached;
            let mut unread = self.stripes(offset).filter(|(_, mark)| mark.pass == pass);
            let starts = unread.find_map(|(stripe, mark)| {
                Some(stripe.start.max(mark.offset)..stripe.end).filter(|starts| !starts.is_empty())
            });
            drop(unread);
            self.progress.reached.offset = starts.as_ref().map_or(self.length, |starts| starts.start);
            if let Some(starts) = starts {
                return Some((pass, starts));
            }
            // It stays at the end of the last pass, so that what is added later can still be read.
            let next_passes = self.stripes(0).take(SPLITS as usize).map(|(_, mark)| mark.pass.max(pass + 1));
            let next = next_passes.min().filter(|next| *next < passes)?;
            self.progress.reached = Mark { pass: next, offset: 0 };
        }
        None
    }

    /// Notes how much of what was loaded has been emitted.
    pub fn note(&mut self, lines: &Lines, took_all: bool) {
        (self.progress.reached.offset, self.took_open_line) = self.reached(Some(lines));
        if let Some(whole) = &mut self.whole
            && whole
                .sequence
                .as_ref()
                .is_some_and(|sequence| sequence.has_ended() && (took_all || !sequence.is_in_record()))
        {
            self.progress.reached.offset = self.length;
            whole.close();
        }
    }

    /// How far this pass has come, and whether a line was taken without its ending.
    fn reached(&self, lines: Option<&Lines>) -> (u64, bool) {
        let (offset, is_open) = match (self.whole.as_ref().map(|whole| whole.sequence.as_ref()), lines) {
            (None, Some(lines)) => (lines.offset(), lines.took_open_line()),
            (Some(Some(sequence)), _) if sequence.has_ended() && !sequence.is_in_record() => {
                (self.length, sequence.took_open_line())
            }
            _ => (self.progress.reached.offset, false),
        };
        (offset, self.took_open_line || is_open)
    }

    pub fn open(&mut self) -> io::Result<File> {
        let file = open_same(&self.path, self.inode)?;
        if self.fingerprint.is_none() {
            self.fingerprint = Some(fingerprint(&file, self.length)?);
        }
        Ok(file)
    }

    /// `lines` are those that are being emitted from it. A file that is untouched has no position.
    pub fn position(&self, lines: Option<&Lines>) -> Option<Position> {
        let (offset, took_open_line) = self.reached(lines);
        Some(Position {
            fingerprint: self.fingerprint?,
            name: self.name.clone(),
            length: self.length,
            took_open_line,
            marks: self.progress.marks(Mark { offset, ..self.progress.reached }),
            bookmark: self.whole.as_ref().map(Whole::bookmark),
        })
    }

    /// Takes over what falls to this task of a saved position.
    pub fn rewind(&mut self, saved: &Position) -> io::Result<()> {
        if !self.progress.inherit(&saved.marks) {
            return Ok(());
        }
        let file = self.open()?;
        let change = if self.length < saved.length {
            format!("it has shrunk from {} to {} bytes", saved.length, self.length)
        } else if fingerprint(&file, saved.length)? != saved.fingerprint {
            "it has been replaced or edited".to_owned()
        } else if saved.took_open_line && !ends_line(&read(&file, saved.length..self.length.min(saved.length + 2))?) {
            "its last line, which had been read, has grown".to_owned()
        } else if saved.bookmark.is_some() != self.whole.is_some() {
            return Err(io::Error::other("its `format` or `encoding` has changed; start again with `--fresh`"));
        } else {
            self.whole.iter_mut().zip(saved.bookmark).for_each(|(whole, bookmark)| whole.bookmark = bookmark);
            self.took_open_line |= saved.took_open_line && self.length == saved.length;
            return Ok(());
        };
        Err(io::Error::other(format!(
            "{change} since the checkpoint; put the file back as it was, or start again with `--fresh`"
        )))
    }
}

/// Reversing the bits spreads neighbouring stripes evenly over any division of the splits into ranges.
fn split_of(stripe: u64) -> u32 {
    (stripe.reverse_bits() >> (u64::BITS - SPLITS.ilog2())) as u32
}

fn ends_line(added: &[u8]) -> bool {
    matches!(added, [] | [b'\n', ..] | [b'\r', b'\n'])
}

fn read(file: &File, range: Range<u64>) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; (range.end - range.start) as usize];
    file.read_exact_at(&mut bytes, range.start).map(|()| bytes)
}

fn fingerprint(file: &File, length: u64) -> io::Result<u32> {
    let end = FINGERPRINT_BYTES.min(length);
    Ok(crc32fast::hash(&[read(file, 0..end)?, read(file, length - end..length)?].concat()))
}
