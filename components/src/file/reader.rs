//! Goes through one task's share of some files, a stripe at a time and with one file open.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::fs::File;

use gale_dataplane::{Error, Result};

use super::file_error;
use super::input::{InputFile, Position};
use super::lines::{Lines, bad_line};

/// The least of these is read next. Favouring the file that is furthest behind in event time keeps the watermark
/// moving, so that windows close as soon as they can.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Turn {
    pass: u64,
    latest: Option<i64>,
    file: usize,
}

#[derive(Default)]
pub(super) struct Reader {
    pub lines: Lines,
    /// The latest event time in the file that the lines are from.
    pub latest: Option<i64>,
    files: Vec<InputFile>,
    passes: u64,
    waiting: BinaryHeap<Reverse<Turn>>,
    /// The file that the lines are from.
    current: Option<usize>,
    open: Option<(usize, File)>,
}

impl Reader {
    pub fn new(files: Vec<InputFile>, passes: u64) -> Self {
        Self { files, passes, ..Self::default() }
    }

    /// Called once, after any rewind. Returns the files that have something to read.
    pub fn start(&mut self) -> Vec<usize> {
        (0..self.files.len()).filter(|file| self.queue(*file, None)).collect()
    }

    fn queue(&mut self, file: usize, latest: Option<i64>) -> bool {
        let next = self.files[file].advance(self.passes);
        next.map(|(pass, _)| self.waiting.push(Reverse(Turn { pass, latest, file }))).is_some()
    }

    /// Gives up the lines that are left, for now. Returns their file if it has no more.
    pub fn end_turn(&mut self) -> Option<usize> {
        let file = self.current.take()?;
        self.files[file].note(&self.lines);
        self.lines.clear();
        (!self.queue(file, self.latest)).then_some(file)
    }

    /// Loads more lines, of which there may be none, and returns their file. `None` at the end of input.
    pub fn begin_turn(&mut self) -> Result<Option<usize>> {
        let Some(Reverse(Turn { latest, file, .. })) = self.waiting.pop() else { return Ok(None) };
        let input = &mut self.files[file];
        let open =
            self.open.take().filter(|(open, _)| *open == file).map_or_else(|| input.open(), |(_, open)| Ok(open));
        let open = open.map_err(file_error(&input.path))?;
        if let Some((_, starts)) = input.advance(self.passes) {
            self.lines.load(&open, starts, input.length).map_err(file_error(&input.path))?;
            (self.current, self.latest, self.open) = (Some(file), latest, Some((file, open)));
        }
        Ok(Some(file))
    }

    /// An error that names the line that was taken last.
    #[cold]
    pub fn refuse_line(&self, fault: &str) -> Error {
        let Some((file, open)) = &self.open else { return Error::fatal(fault) };
        file_error(&self.files[*file].path)(bad_line(open, self.lines.offset().saturating_sub(1), fault))
    }

    pub fn positions(&self) -> Vec<Position> {
        let lines = |index| Some(&self.lines).filter(|_| self.current == Some(index));
        self.files.iter().enumerate().filter_map(|(index, file)| file.position(lines(index))).collect()
    }

    pub fn rewind(&mut self, positions: &[Position]) -> Result {
        let mut by_name: BTreeMap<_, _> = self.files.iter_mut().map(|file| (file.name.clone(), file)).collect();
        positions.iter().try_for_each(|saved| match by_name.get_mut(&saved.name) {
            Some(file) => file.rewind(saved).map_err(file_error(&file.path)),
            None if saved.is_complete(self.passes) => Ok(()),
            None => Err(Error::fatal(format!(
                "{} was partly read at the checkpoint, and is no longer among the input; \
                 put it back, or start again with `--fresh`",
                saved.name
            ))),
        })
    }
}
