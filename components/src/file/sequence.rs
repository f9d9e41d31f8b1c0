//! Takes the records of one stream in order: a CSV file, a compressed or growing one, or standard input.

use std::io::{self, Read};

use gale_dataplane::{Error, Result};

use super::feed::{Feed, Place};
use super::header::{self, Columns};
use super::layout::{BYTE_ORDER_MARK, Layout, SAMPLE_BYTES, too_long};
use super::lines::{STRIPE_BYTES, cr_ends_lines};
use super::outlet::Outlet;
use crate::records::csv::{Splitter, unclosed};
use crate::records::{Format, Malformed, Record, utf8};

pub(super) type Text = Box<dyn Read + Send>;

/// How a stream is divided into records, as its start has shown.
enum Framing {
    /// With the byte that ends them.
    Lines(u8),
    Rows(Splitter, Columns),
}

pub(super) struct Sequence {
    /// For messages.
    pub name: String,
    text: Text,
    feed: Feed,
    framing: Option<Framing>,
}

impl Sequence {
    pub fn new(name: String, text: Text) -> Self {
        Self { name, text, feed: Feed::default(), framing: None }
    }

    /// Goes on at a place. `text_from` gives the text from any offset. `None` if it is no longer the same text.
    pub fn resume(
        name: String,
        place: Place,
        layout: &Layout,
        mut text_from: impl FnMut(u64) -> io::Result<Text>,
    ) -> io::Result<Option<Self>> {
        if place.offset == 0 {
            return Ok(Some(Self::new(name, text_from(0)?)));
        }
        let mut text = text_from(place.tail_start())?;
        let Some(feed) = Feed::resume(place, &mut text)? else { return Ok(None) };
        let mut start = Self::new(name, text_from(0)?);
        while start.framing.is_none() && !start.feed.ended {
            start.feed.ended |= !start.fill()?;
            start.find_framing(layout).map_err(io::Error::other)?;
        }
        Ok(Some(Self { text, feed, ..start }))
    }

    pub fn place(&self) -> Place {
        self.feed.place()
    }

    /// Reads more, and says whether there is anything new to take.
    pub fn fill(&mut self) -> io::Result<bool> {
        self.feed.fill(&mut self.text)
    }

    /// Whether the stream has ended. Once `take` finds nothing, all of it has then been taken.
    pub fn has_ended(&self) -> bool {
        self.feed.ended
    }

    /// Has what is pending taken as if the stream had ended.
    pub fn end_here(&mut self) {
        self.feed.ended = true;
    }

    /// Whether it holds the start of a record.
    pub fn is_in_record(&self) -> bool {
        !self.feed.pending().is_empty()
    }

    /// Whether the last record that was taken had no line ending.
    pub fn took_open_line(&self) -> bool {
        self.feed.line() > 1 && !matches!(self.feed.last_taken(), Some(b'\n' | b'\r'))
    }

    /// Passes on the next record, good or bad, and says whether a whole one had been read.
    #[inline]
    pub fn take(&mut self, layout: &mut Layout, outlet: &mut impl Outlet) -> Result<bool> {
        if self.framing.is_none() {
            self.find_framing(layout).map_err(|cause| Error::fatal(format!("{}: {cause}", self.name)))?;
        }
        loop {
            let found = match &mut self.framing {
                Some(Framing::Lines(ending)) => next_line(&self.feed, *ending, layout, outlet),
                Some(Framing::Rows(splitter, columns)) => next_row(&self.feed, splitter, columns, layout, outlet),
                None => return Ok(false),
            };
            let Some(Found { length, lines, emitted }) = found else {
                self.feed.shorten_long_line();
                return Ok(false);
            };
            let is_record = emitted.or_else(|cause| self.refuse(length, cause, outlet).map(|()| true))?;
            self.feed.take(length, lines);
            if is_record {
                return Ok(true);
            }
        }
    }

    #[cold]
    fn refuse(&self, length: usize, cause: Malformed, outlet: &mut impl Outlet) -> Result {
        let shown = if self.feed.is_too_long(length) { length.min(SAMPLE_BYTES) } else { length };
        let bytes = without_ending(&self.feed.pending()[..shown], b'\n');
        outlet.refuse(bytes, &format_args!("{}, line {}", self.name, self.feed.line()), cause)
    }

    /// Takes nothing until the framing is known, so that no place is ever inside a title.
    #[cold]
    fn find_framing(&mut self, layout: &Layout) -> Result<(), String> {
        let (all, ended) = (self.feed.pending(), self.feed.ended);
        let bytes = all.strip_prefix(BYTE_ORDER_MARK).unwrap_or(all);
        let mark = all.len() - bytes.len();
        if bytes.is_empty() || !ended && BYTE_ORDER_MARK.starts_with(all) {
            return Ok(());
        }
        if layout.format != Format::Csv {
            let first = &bytes[..bytes.len().min(STRIPE_BYTES as usize)];
            if ended || first.len() == STRIPE_BYTES as usize || first.contains(&b'\n') {
                self.framing = Some(Framing::Lines(if cr_ends_lines(first) { b'\r' } else { b'\n' }));
                self.feed.take(mark, 0);
            }
        } else if let Some(heading) = header::find(bytes, ended || self.feed.is_too_long(all.len()), layout)? {
            self.framing = Some(Framing::Rows(heading.splitter, heading.columns));
            self.feed.take(mark + heading.length, heading.lines);
        }
        Ok(())
    }
}

/// The start of what is pending, and whether a record was emitted for it.
struct Found {
    length: usize,
    lines: u64,
    emitted: Result<bool, Malformed>,
}

#[inline]
fn without_ending(line: &[u8], ending: u8) -> &[u8] {
    let line = line.strip_suffix(&[ending]).unwrap_or(line);
    line.strip_suffix(b"\r").unwrap_or(line)
}

#[inline]
fn line_length(feed: &Feed, ending: Option<usize>) -> Option<usize> {
    ending.map(|at| at + 1).or(Some(feed.pending().len()).filter(|length| feed.ended && *length > 0))
}

#[inline]
fn next_line(feed: &Feed, ending: u8, layout: &mut Layout, outlet: &mut impl Outlet) -> Option<Found> {
    let length = line_length(feed, memchr::memchr(ending, feed.pending()))?;
    let line = without_ending(&feed.pending()[..length], ending);
    // The ending of a line that was taken without it is no line of its own.
    if line.is_empty() && feed.line() > 1 && feed.last_taken() != Some(ending) {
        return Some(Found { length, lines: 0, emitted: Ok(false) });
    }
    let text = if feed.is_too_long(length) { Err(too_long()) } else { utf8(line) };
    Some(Found { length, lines: 1, emitted: text.and_then(|text| layout.emit_line(text, outlet)) })
}

#[inline]
fn next_row(
    feed: &Feed,
    splitter: &mut Splitter,
    columns: &Columns,
    layout: &mut Layout,
    outlet: &mut impl Outlet,
) -> Option<Found> {
    let (pending, conversions) = (feed.pending(), &mut layout.decoder.conversions);
    conversions.commas_likely = splitter.delimiter == b';';
    let row = match splitter.split(pending, feed.ended) {
        Some(row) if !feed.is_too_long(row.length) => row,
        None if !feed.is_too_long(pending.len()) => return None,
        // Either its first line is too long, or a quote has run on.
        _ => match line_length(feed, memchr::memchr2(b'\n', b'\r', pending))? {
            length if feed.is_too_long(length) => return Some(Found { length, lines: 1, emitted: Err(too_long()) }),
            _ => unclosed(pending)?,
        },
    };
    let mut record = Record::default();
    let is_filler = |byte: &u8| byte.is_ascii_whitespace() || b",;|".contains(byte);
    let is_last = feed.ended && pending[row.length..].iter().all(is_filler);
    let cells = if is_last { row.cells.and_then(header::refuse_totals) } else { row.cells };
    let mut emitted = cells.and_then(|cells| columns.pick(cells, &mut record));
    if let Ok(true) = emitted {
        emitted = conversions.apply(&mut record).map(|()| outlet.emit(&record)).map(|()| true);
    }
    Some(Found { length: row.length, lines: row.lines, emitted })
}

#[cfg(test)]
mod tests {
    use super::super::layout::LONGEST_RECORD;
    use super::*;

    /// Starts again from its place after each record.
    fn read(bytes: impl Into<Vec<u8>>, mut layout: Layout) -> Result<Vec<String>> {
        let (bytes, mut place, mut records) =
            (std::sync::Arc::<[u8]>::from(bytes.into()), Place::default(), Vec::new());
        let text_from = |offset| {
            let mut text = io::Cursor::new(bytes.clone());
            text.set_position(offset);
            Ok(Box::new(text) as Text)
        };
        loop {
            let mut sequence = Sequence::resume("a".into(), place, &layout, text_from)?.unwrap();
            while !sequence.take(&mut layout, &mut records)? {
                if !sequence.fill()? {
                    return Ok(records);
                }
            }
            place = sequence.place();
        }
    }

    fn csv(text: impl Into<Vec<u8>>) -> Result<Vec<String>> {
        read(text, Layout::of(Format::Csv, &["user_id", "note"]))
    }

    #[test]
    fn csv_as_people_save_it_reads_like_the_clean_file() {
        for text in [
            "user_id,note\n007,a b\n2,\"x,\n\"\"y\"\"\"\n",
            "\u{feff}User ID;NOTE\r\n007;a b\r\n2;\"x,\n\"\"y\"\"\"",
            "Notes, by user\n\n,,\nnote\tage\tuserId\t\n\na b\t1\t007\t\n\t\t\n\"x,\n\"\"y\"\"\"\t2\t2\n\n",
            "sep=|\r\"user_id\"|\"note\"\r\"007\"|\"a b\"||\ruser_id|note\r2|\"x,\n\"\"y\"\"\"\r",
            "user_id, note\n007, \"a b\"\n2 ,\"x,\n\"\"y\"\"\"\n",
        ] {
            assert_eq!(csv(text).unwrap(), ["007|a b", "2|x,\n\"y\""], "{text:?}");
        }
        assert!(["", "\u{feff}", "\n,\n", "user_id,note"].iter().all(|text| csv(*text).unwrap().is_empty()));
    }

    #[test]
    fn a_bad_row_is_named_and_the_rest_are_read() {
        let expected = [
            "1|a\nb",
            "a, line 4: it has 1 columns, and the header has 2",
            "a, line 5: it is not UTF-8 text",
            "a, line 6: it has 3 columns, and the header has 2",
            "a, line 7: it opens a quote that is never closed",
            "6|e",
        ];
        assert_eq!(csv(*b"user_id,note\n1,\"a\nb\"\n2\n3,caf\xe9\n4,c,d\n5,\"d\n6,e\n").unwrap(), expected);
    }

    #[test]
    fn a_last_row_of_totals_is_not_taken_for_data() {
        let expected = ["total|1", "7|2", "a, line 4: it looks like the totals of the rows above it"];
        assert_eq!(csv("user_id;note\ntotal;1\n7;2\nGrand Total:;3,0\n;\n").unwrap(), expected);
    }

    #[test]
    fn a_header_that_does_not_fit_is_explained() {
        let refusal = |text| csv(text).unwrap_err().to_string();
        assert!(
            refusal("Title\nuser;note\n1;a\n").contains("the closest is line 2, [user, note], which lacks [user_id]")
        );
        assert!(refusal("User ID,userid,note\n").contains("several columns of its header could be `user_id`"));
    }

    #[test]
    fn lines_end_in_any_of_the_usual_ways() {
        for text in ["a\n\nb\n", "\u{feff}a\r\n\r\nb", "a\r\rb\r"] {
            assert_eq!(read(text, Layout::of(Format::Lines, &[])).unwrap(), ["a", "", "b"], "{text:?}");
        }
    }

    #[test]
    fn a_record_that_is_too_long_is_passed_over() {
        let text = ["n\n1\n", &"x".repeat(LONGEST_RECORD + (9 << 20)), "\n2\n"].concat();
        let expected = ["n", "1", "a, line 3: it is longer than 60 MiB", "2"];
        assert_eq!(read(text.clone(), Layout::of(Format::Lines, &[])).unwrap(), expected);
        assert_eq!(read(text, Layout::of(Format::Csv, &["n"])).unwrap(), expected[1..]);
    }
}
