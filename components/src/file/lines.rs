//! Reads a text file in stripes, so that several tasks can share it without agreeing on its length.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use super::layout::{BYTE_ORDER_MARK, LONGEST_RECORD, SAMPLE_BYTES, too_long};
use crate::records::Malformed;

/// A line belongs to the stripe in which it starts.
pub(super) const STRIPE_BYTES: u64 = 64 << 10;

/// The whole lines that start in one stripe, or in the rest of one.
#[derive(Default)]
pub(super) struct Lines {
    bytes: Vec<u8>,
    text: String,
    /// Where in the file the text starts.
    start: u64,
    at: usize,
    /// The line after the text, if loading had to stop at it.
    unreadable: Option<Unreadable>,
}

struct Unreadable {
    bytes: Vec<u8>,
    cause: Malformed,
    end: u64,
    /// Whether it has no ending.
    is_open: bool,
}

impl Lines {
    /// The next line, without its ending.
    #[inline]
    pub fn next(&mut self) -> Option<&str> {
        let rest = self.text.get(self.at..).filter(|rest| !rest.is_empty())?;
        let line = &rest[..memchr::memchr(b'\n', rest.as_bytes()).unwrap_or(rest.len())];
        self.at += line.len() + 1;
        Some(line.strip_suffix('\r').unwrap_or(line))
    }

    /// The line at which loading stopped, and why. Call it once there is no next line.
    pub fn take_unreadable(&mut self) -> Option<(Vec<u8>, Malformed)> {
        let Unreadable { bytes, cause, end, is_open } = self.unreadable.take()?;
        self.clear();
        (self.start, self.at) = (end, is_open.into());
        Some((bytes, cause))
    }

    /// Where in the file the lines that have been taken end.
    pub fn offset(&self) -> u64 {
        self.start + self.at.min(self.text.len()) as u64
    }

    /// Whether the last line has been taken, and had no ending.
    pub fn took_open_line(&self) -> bool {
        self.at > self.text.len()
    }

    pub fn clear(&mut self) {
        (self.at, self.unreadable) = (0, None);
        self.text.clear();
        self.bytes.clear();
    }

    /// Loads the lines that start at these offsets, taking the file to end at `length`.
    pub fn load(&mut self, file: &File, starts: Range<u64>, length: u64) -> io::Result<()> {
        self.clear();
        // The byte before them says whether a line starts at the first.
        let from = if starts.start <= BYTE_ORDER_MARK.len() as u64 { 0 } else { starts.start - 1 };
        let mut input = ReadAt::new(file, from..length);
        input.by_ref().take(starts.end - from).read_to_end(&mut self.bytes)?;
        if !self.bytes.contains(&b'\n') && cr_ends_lines_of(file, length)? {
            input.cr_ends_lines = true;
            cr_to_lf(&mut self.bytes);
        }
        let start = match starts.start.checked_sub(from + 1) {
            _ if from == 0 && self.bytes.starts_with(BYTE_ORDER_MARK) => BYTE_ORDER_MARK.len(),
            None => 0,
            Some(before) => {
                let newline = memchr::memchr(b'\n', &self.bytes[before as usize..]);
                newline.map_or(self.bytes.len(), |newline| before as usize + newline + 1)
            }
        };
        self.start = from + start as u64;
        if start < self.bytes.len() && !self.bytes.ends_with(b"\n") {
            let last_line = memchr::memrchr(b'\n', &self.bytes).map_or(0, |newline| newline + 1);
            let mut input = BufReader::with_capacity(1024, input);
            input.by_ref().take(LONGEST_RECORD as u64 + 1).read_until(b'\n', &mut self.bytes)?;
            if self.bytes.len() - last_line > LONGEST_RECORD {
                let is_whole = self.bytes.ends_with(b"\n");
                let rest = if is_whole { 0 } else { input.skip_until(b'\n')? };
                let (bytes, end) =
                    (self.bytes[last_line..][..SAMPLE_BYTES].to_vec(), from + (self.bytes.len() + rest) as u64);
                self.unreadable = Some(Unreadable { bytes, cause: too_long(), end, is_open: false });
                self.bytes.truncate(last_line);
            }
        }
        let mut lines = &self.bytes[start..];
        loop {
            let valid = match simdutf8::compat::from_utf8(lines) {
                Ok(text) => break self.text.push_str(text),
                Err(error) => error.valid_up_to(),
            };
            let (good, rest) = lines.split_at(memchr::memrchr(b'\n', &lines[..valid]).map_or(0, |newline| newline + 1));
            let bad = rest.split_inclusive(|byte| *byte == b'\n').next().unwrap_or(rest);
            let (end, is_open) = (self.start + (good.len() + bad.len()) as u64, !bad.ends_with(b"\n"));
            let bytes = bad.trim_ascii_end().to_vec();
            (self.unreadable, lines) = (Some(Unreadable { bytes, cause: Malformed::not_utf8(), end, is_open }), good);
        }
        Ok(())
    }
}

/// Reads part of a file without moving its cursor.
pub(super) struct ReadAt<'a> {
    file: &'a File,
    at: u64,
    end: u64,
    cr_ends_lines: bool,
}

impl<'a> ReadAt<'a> {
    pub fn new(file: &'a File, range: Range<u64>) -> Self {
        Self { file, at: range.start.min(range.end), end: range.end, cr_ends_lines: false }
    }
}

impl Read for ReadAt<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let wanted = (self.end - self.at).min(buffer.len() as u64) as usize;
        match self.file.read_at(&mut buffer[..wanted], self.at)? {
            0 if wanted > 0 => Err(io::Error::other("it shrank while it was being read")),
            read => {
                if self.cr_ends_lines {
                    cr_to_lf(&mut buffer[..read]);
                }
                self.at += read as u64;
                Ok(read)
            }
        }
    }
}

/// Whether a file's first stripe has lines, and all of them end in CR alone, as some Mac programs save them.
pub(super) fn cr_ends_lines(first: &[u8]) -> bool {
    !first.contains(&b'\n') && first.split_last().is_some_and(|(_, before)| before.contains(&b'\r'))
}

fn cr_ends_lines_of(file: &File, length: u64) -> io::Result<bool> {
    let mut first = Vec::new();
    ReadAt::new(file, 0..length.min(STRIPE_BYTES)).read_to_end(&mut first)?;
    Ok(cr_ends_lines(&first))
}

fn cr_to_lf(bytes: &mut [u8]) {
    bytes.iter_mut().filter(|byte| **byte == b'\r').for_each(|byte| *byte = b'\n');
}

/// Finds the numbers of lines, which stripes do not show. It goes on from the last one that it found.
#[derive(Default)]
pub(super) struct LineCounter {
    offset: u64,
    lines: u64,
    ending: Option<u8>,
}

impl LineCounter {
    pub fn line_at(&mut self, file: &File, offset: u64, length: u64) -> io::Result<u64> {
        if self.ending.is_none() || offset < self.offset {
            *self =
                Self { ending: Some(if cr_ends_lines_of(file, length)? { b'\r' } else { b'\n' }), ..Self::default() };
        }
        let mut between = BufReader::new(ReadAt::new(file, self.offset..offset));
        while let bytes @ [_, ..] = between.fill_buf()? {
            let (length, endings) = (bytes.len(), memchr::memchr_iter(self.ending.unwrap_or(b'\n'), bytes).count());
            between.consume(length);
            (self.offset, self.lines) = (self.offset + length as u64, self.lines + endings as u64);
        }
        Ok(self.lines + 1)
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    fn read(bytes: &[u8]) -> io::Result<Vec<String>> {
        let mut file = tempfile::tempfile()?;
        file.write_all(bytes)?;
        let (mut lines, mut all) = (Lines::default(), Vec::new());
        let length = bytes.len() as u64;
        for start in (0..length).step_by(STRIPE_BYTES as usize) {
            lines.load(&file, start..length.min(start + STRIPE_BYTES), length)?;
            while let Some(line) = lines.next() {
                all.push(line.to_owned());
            }
        }
        Ok(all)
    }

    #[test]
    fn every_line_is_read_once_wherever_a_stripe_ends() {
        let stripe = STRIPE_BYTES as usize;
        for ending in ["\n", "\r\n"] {
            for first in (stripe - 12..stripe + 3).chain([3 * stripe - 1, 3 * stripe + 7]) {
                let expected = ["x".repeat(first), "語".into(), String::new(), "é".repeat(stripe), "last".into()];
                assert_eq!(read(expected.join(ending).as_bytes()).unwrap(), expected);
                assert_eq!(read(format!("\u{feff}{}{ending}", expected.join(ending)).as_bytes()).unwrap(), expected);
            }
        }
        assert!(read(b"").unwrap().is_empty());
    }

    #[test]
    fn cr_alone_ends_a_line_only_in_a_file_that_has_no_other_ending() {
        let expected: Vec<_> = (0..30_000).map(|number| format!("line {number}")).collect();
        assert_eq!(read(expected.join("\r").as_bytes()).unwrap(), expected);
        assert_eq!(read(b"10%\r100%\ndone").unwrap(), ["10%\r100%", "done"]);
    }
}
