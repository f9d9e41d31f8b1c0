//! Goes through one task's share of some files, a stripe or a block at a time and with one file open.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::fs::File;

use gale_dataplane::{Error, Result, SplitState};

use super::file_error;
use super::input::{InputFile, Position};
use super::layout::Layout;
use super::lines::Lines;
use super::outlet::Outlet;
use crate::records::Malformed;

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
    /// What is loaded of a file that is read in stripes.
    pub lines: Lines,
    files: Vec<InputFile>,
    passes: u64,
    /// Whether each file is a split with its own watermark.
    in_order: bool,
    has_started: bool,
    waiting: BinaryHeap<Reverse<Turn>>,
    current: Option<Turn>,
    open: Option<(usize, File)>,
}

impl Reader {
    pub fn new(files: Vec<InputFile>, passes: u64, in_order: bool) -> Self {
        Self { files, passes, in_order, ..Self::default() }
    }

    /// Passes on one record, or loads more. Says whether there is anything left to do.
    #[inline]
    pub fn step(&mut self, layout: &mut Layout, outlet: &mut impl Outlet) -> Result<bool> {
        let Some(file) = self.current.map(|turn| turn.file) else { return self.begin_turn(layout, outlet) };
        let took = match self.files[file].sequence() {
            Some(sequence) => sequence.take(layout, outlet)?,
            None => self.take_line(layout, outlet)?,
        };
        // There is no watermark until each file has shown a time, so each first gets a turn of one record.
        let mut is_first_time = false;
        if let (Some(time), Some(turn)) = (outlet.take_time(), &mut self.current) {
            is_first_time = turn.latest.is_none();
            turn.latest = turn.latest.max(Some(time));
        }
        if !took || is_first_time {
            self.end_turn(!took, outlet);
        }
        Ok(true)
    }

    #[inline]
    fn take_line(&mut self, layout: &mut Layout, outlet: &mut impl Outlet) -> Result<bool> {
        let start = self.lines.offset();
        let (bytes, cause) = match self.lines.next() {
            Some(line) => match layout.emit_line(line, outlet) {
                Ok(_) => return Ok(true),
                Err(cause) => (line.as_bytes().to_vec(), cause),
            },
            None => match self.lines.take_unreadable() {
                Some(unreadable) => unreadable,
                None => return Ok(false),
            },
        };
        self.refuse_line(start, &bytes, cause, outlet).map(|()| true)
    }

    #[cold]
    fn refuse_line(&mut self, start: u64, bytes: &[u8], cause: Malformed, outlet: &mut impl Outlet) -> Result {
        let Some((file, open)) = &self.open else { return Err(Error::fatal(cause)) };
        let input = &mut self.files[*file];
        let line = input.counter.line_at(open, start, input.length).map_err(file_error(&input.path))?;
        outlet.refuse(bytes, &format_args!("{}, line {line}", input.name), cause)
    }

    /// Has a file wait for its next turn, and says whether it needs one.
    fn queue(&mut self, file: usize, latest: Option<i64>) -> bool {
        let next = self.files[file].advance(self.passes);
        next.map(|(pass, _)| self.waiting.push(Reverse(Turn { pass, latest, file }))).is_some()
    }

    #[inline(never)]
    fn end_turn(&mut self, took_all: bool, outlet: &mut impl Outlet) {
        let Some(Turn { file, latest, .. }) = self.current.take() else { return };
        self.files[file].note(&self.lines, took_all);
        self.lines.clear();
        if !self.queue(file, latest) && self.in_order {
            outlet.set_split(file as u64, SplitState::Ended);
        }
    }

    /// Loads more, which may hold no record. Says whether there was more.
    #[inline(never)]
    fn begin_turn(&mut self, layout: &Layout, outlet: &mut impl Outlet) -> Result<bool> {
        if !std::mem::replace(&mut self.has_started, true) {
            for file in 0..self.files.len() {
                if self.queue(file, None) && self.in_order {
                    outlet.set_split(file as u64, SplitState::Behind);
                }
            }
        }
        let Some(Reverse(turn @ Turn { file, .. })) = self.waiting.pop() else { return Ok(false) };
        let input = &mut self.files[file];
        let open =
            self.open.take().filter(|(open, _)| *open == file).map_or_else(|| input.open(), |(_, open)| Ok(open));
        let open = open.map_err(file_error(&input.path))?;
        if let Some((pass, starts)) = input.advance(self.passes) {
            let loaded = match input.is_striped() {
                true => self.lines.load(&open, starts, input.length),
                false => input.read_on(pass, layout),
            };
            loaded.map_err(file_error(&input.path))?;
            (self.current, self.open) = (Some(turn), Some((file, open)));
        }
        if self.in_order {
            outlet.read_split(file as u64);
        }
        Ok(true)
    }

    pub fn positions(&self) -> Vec<Position> {
        let lines = |index| Some(&self.lines).filter(|_| self.current.is_some_and(|turn| turn.file == index));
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
