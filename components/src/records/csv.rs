//! Splits rows of CSV into cells, and writes cells.

use csv_core::{ReadRecordResult, Reader, ReaderBuilder};

use super::numbers::plain_number;
use super::{Malformed, utf8};

/// Reads one row at a time from the start of some bytes.
pub(crate) struct Splitter {
    pub delimiter: u8,
    parser: Box<Reader>,
    unquoted: Vec<u8>,
    ends: Vec<usize>,
}

pub(crate) struct Row<'a> {
    /// How many bytes it takes, with its ending.
    pub length: usize,
    pub lines: u64,
    pub cells: Result<Cells<'a>, Malformed>,
}

#[derive(Clone, Copy)]
pub(crate) struct Cells<'a> {
    text: &'a str,
    ends: &'a [usize],
    /// How many bytes lie between two cells.
    gap: usize,
}

impl<'a> Cells<'a> {
    #[inline]
    pub fn len(self) -> usize {
        self.ends.len()
    }

    /// A cell that the row lacks is empty.
    #[inline]
    pub fn get(self, index: usize) -> &'a str {
        let Some(end) = self.ends.get(index) else { return "" };
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before] + self.gap);
        self.text.get(start..*end).unwrap_or_default()
    }

    pub fn iter(self) -> impl Iterator<Item = &'a str> + Clone {
        (0..self.len()).map(move |index| self.get(index))
    }
}

impl Splitter {
    pub fn new(delimiter: u8) -> Self {
        let parser = Box::new(ReaderBuilder::new().delimiter(delimiter).build());
        Self { delimiter, parser, unquoted: Vec::new(), ends: Vec::new() }
    }

    /// The first row. `None` if there is none, or if it may go on and the bytes have not `ended`.
    #[inline]
    pub fn split<'a>(&'a mut self, bytes: &'a [u8], ended: bool) -> Option<Row<'a>> {
        let end = match memchr::memchr3(b'\n', b'\r', b'"', bytes) {
            Some(quote) if bytes[quote] == b'"' => return self.split_quoted(bytes, ended),
            found => found.or((ended && !bytes.is_empty()).then_some(bytes.len()))?,
        };
        // With no quote in it, each delimiter ends a cell, and the cells can stay where they are.
        let length = past_ending(bytes, end, ended)?;
        self.ends.clear();
        self.ends.extend(memchr::memchr_iter(self.delimiter, &bytes[..end]));
        self.ends.push(end);
        Some(Row { length, lines: 1, cells: utf8(&bytes[..end]).map(|text| Cells { text, ends: &self.ends, gap: 1 }) })
    }

    fn split_quoted<'a>(&'a mut self, bytes: &'a [u8], ended: bool) -> Option<Row<'a>> {
        self.parser.reset();
        self.ends.resize(self.ends.capacity().max(16), 0);
        let (mut read, mut written, mut cells) = (0, 0, 0);
        while read <= bytes.len() {
            // One more line ending shows whether the last row is inside a quote.
            let input = match &bytes[read..] {
                [] if ended => b"\n",
                [] => return None,
                rest => rest,
            };
            let (result, took, wrote, found) =
                self.parser.read_record(input, &mut self.unquoted[written..], &mut self.ends[cells..]);
            (read, written, cells) = (read + took, written + wrote, cells + found);
            match result {
                ReadRecordResult::OutputFull => self.unquoted.resize((2 * written).max(1024), 0),
                ReadRecordResult::OutputEndsFull => self.ends.resize(2 * cells, 0),
                ReadRecordResult::InputEmpty | ReadRecordResult::End => (),
                ReadRecordResult::Record => {
                    let (row, length) = (&bytes[..read - 1], past_ending(bytes, read - 1, ended)?);
                    let lines = 1 + line_endings(row);
                    // A stray quote pairs up with one in a later row, and would swallow the rows between.
                    if lines > 1 && memchr::memchr_iter(b'"', row).count() % 2 == 1 {
                        break;
                    }
                    let text = utf8(row).and_then(|_| utf8(&self.unquoted[..written]));
                    let cells = text.map(|text| Cells { text, ends: &self.ends[..cells], gap: 0 });
                    return Some(Row { length, lines, cells });
                }
            }
        }
        unclosed(bytes)
    }
}

/// Blames the first line alone, so that the rows after it are still read.
pub(crate) fn unclosed<'a>(bytes: &[u8]) -> Option<Row<'a>> {
    let length = past_ending(bytes, memchr::memchr2(b'\n', b'\r', bytes).unwrap_or(bytes.len()), true)?;
    Some(Row { length, lines: 1, cells: Err(Malformed("it opens a quote that is never closed".to_owned())) })
}

#[inline]
fn past_ending(bytes: &[u8], end: usize, ended: bool) -> Option<usize> {
    match bytes[end..] {
        [] => Some(end),
        [b'\r'] => ended.then_some(end + 1),
        [b'\r', b'\n', ..] => Some(end + 2),
        _ => Some(end + 1),
    }
}

fn line_endings(row: &[u8]) -> u64 {
    let endings = memchr::memchr2_iter(b'\n', b'\r', row);
    endings.filter(|at| !row[*at..].starts_with(b"\r\n")).count() as u64
}

/// Writes cells with the `csv` crate's quoting.
pub(super) struct CellWriter(csv_core::Writer);

impl CellWriter {
    pub fn new() -> Self {
        Self(csv_core::Writer::new())
    }

    /// Text that a spreadsheet would run as a formula gets an apostrophe in front, which marks it as text.
    pub fn write(&self, text: &str, into: &mut Vec<u8>) {
        let is_formula = (text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@']))
            && plain_number(text).is_none();
        // Some spreadsheets also split at semicolons and tabs, which could start a formula in mid-text.
        if !is_formula && !self.0.should_quote(text.as_bytes()) && !text.contains([';', '\t']) {
            return into.extend_from_slice(text.as_bytes());
        }
        into.extend_from_slice(if is_formula { b"\"'" } else { b"\"" });
        let start = into.len();
        into.resize(start + 2 * text.len(), 0);
        let (_, _, written) = csv_core::quote(text.as_bytes(), &mut into[start..], b'"', b'\\', true);
        into.truncate(start + written);
        into.push(b'"');
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(500))]

        #[test]
        fn rows_come_back_as_the_csv_crate_wrote_them_wherever_the_bytes_are_cut(
            rows in prop::collection::vec(prop::collection::vec("[a語,\"\r\n ]{0,4}|x{2000}", 2..20), 1..4),
            crlf: bool,
            cut: prop::sample::Index,
        ) {
            let terminator = if crlf { csv::Terminator::CRLF } else { csv::Terminator::Any(b'\n') };
            let mut writer = csv::WriterBuilder::new().flexible(true).terminator(terminator).from_writer(Vec::new());
            rows.iter().for_each(|row| writer.write_record(row).unwrap());
            let bytes = writer.into_inner().unwrap();
            let (mut splitter, mut at, mut read) = (Splitter::new(b','), 0, Vec::<Vec<String>>::new());
            for (end, ended) in [(cut.index(bytes.len()), false), (bytes.len(), true)] {
                while let Some(row) = splitter.split(&bytes[at..end], ended) {
                    at += row.length;
                    read.push(row.cells.unwrap().iter().map(str::to_owned).collect());
                }
            }
            prop_assert_eq!(read, rows);
        }
    }

    #[test]
    fn a_stray_quote_costs_only_its_own_line() {
        for text in ["1,\"abc,x\n2,\"def\",y\n", "1,\"abc,x\n2,def,y\n"] {
            let mut splitter = Splitter::new(b',');
            let row = splitter.split(text.as_bytes(), true).unwrap();
            assert!(row.cells.is_err() && row.length == 9, "{text}");
        }
    }

    #[test]
    fn no_text_becomes_a_formula() {
        let written = |text| {
            let mut bytes = Vec::new();
            CellWriter::new().write(text, &mut bytes);
            String::from_utf8(bytes).unwrap()
        };
        let texts = ["=1+1", " @x", "-2+3", "\tx", "a;=1", "say \"a,b\"", "-5.5", "plain"];
        let cells =
            ["\"'=1+1\"", "\"' @x\"", "\"'-2+3\"", "\"'\tx\"", "\"a;=1\"", "\"say \"\"a,b\"\"\"", "-5.5", "plain"];
        assert_eq!(texts.map(written), cells);
    }
}
