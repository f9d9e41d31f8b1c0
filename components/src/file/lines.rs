//! Reads a text file in stripes, so that several tasks can share it without agreeing on its length.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;

/// A line belongs to the stripe in which it starts.
pub(super) const STRIPE_BYTES: u64 = 64 << 10;
/// Leaves room for the line in a tuple, and in a dead letter.
const LONGEST_LINE: usize = 60 << 20;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// The whole lines that start in one stripe, or in the rest of one.
#[derive(Default)]
pub(super) struct Lines {
    bytes: Vec<u8>,
    text: String,
    /// Where in the file the text starts.
    start: u64,
    at: usize,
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

    /// Where in the file the lines that have been taken end.
    pub fn offset(&self) -> u64 {
        self.start + self.at.min(self.text.len()) as u64
    }

    /// Whether the last line has been taken, and had no ending.
    pub fn took_open_line(&self) -> bool {
        self.at > self.text.len()
    }

    pub fn clear(&mut self) {
        self.at = 0;
        self.text.clear();
        self.bytes.clear();
    }

    /// Loads the lines that start at these offsets, taking the file to end at `length`.
    pub fn load(&mut self, file: &File, starts: Range<u64>, length: u64) -> io::Result<()> {
        self.clear();
        // The byte before them says whether a line starts at the first.
        let from = if starts.start <= BYTE_ORDER_MARK.len() as u64 { 0 } else { starts.start - 1 };
        let mut input = ReadAt { file, at: from, end: length, cr_ends_lines: false };
        input.by_ref().take(starts.end - from).read_to_end(&mut self.bytes)?;
        if !self.bytes.contains(&b'\n') && cr_ends_lines(file, length)? {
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
            BufReader::with_capacity(1024, input.take(LONGEST_LINE as u64 + 1)).read_until(b'\n', &mut self.bytes)?;
            if self.bytes.len() - last_line > LONGEST_LINE {
                return Err(bad_line(
                    file,
                    from + last_line as u64,
                    &format!("is longer than {} MiB", LONGEST_LINE >> 20),
                ));
            }
        }
        match simdutf8::compat::from_utf8(&self.bytes[start..]) {
            Ok(text) => self.text.push_str(text),
            Err(error) => {
                let at = from + (start + error.valid_up_to()) as u64;
                return Err(bad_line(file, at, "is not UTF-8 text; save or convert the file as UTF-8"));
            }
        }
        Ok(())
    }
}

struct ReadAt<'a> {
    file: &'a File,
    at: u64,
    end: u64,
    cr_ends_lines: bool,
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

/// Whether the file's first stripe has lines, and all of them end in CR alone, as some Mac programs save them.
fn cr_ends_lines(file: &File, length: u64) -> io::Result<bool> {
    let mut first = Vec::new();
    ReadAt { file, at: 0, end: length.min(STRIPE_BYTES), cr_ends_lines: false }.read_to_end(&mut first)?;
    Ok(!first.contains(&b'\n') && first.split_last().is_some_and(|(_, before)| before.contains(&b'\r')))
}

fn cr_to_lf(bytes: &mut [u8]) {
    bytes.iter_mut().filter(|byte| **byte == b'\r').for_each(|byte| *byte = b'\n');
}

/// Names the line that holds the byte at `offset`.
pub(super) fn bad_line(file: &File, offset: u64, fault: &str) -> io::Error {
    let before = BufReader::new(ReadAt {
        file,
        at: 0,
        end: offset,
        cr_ends_lines: cr_ends_lines(file, offset).unwrap_or(false),
    })
    .bytes()
    .map_while(Result::ok);
    io::Error::new(
        io::ErrorKind::InvalidData,
        format!("line {} {fault}", 1 + before.filter(|byte| *byte == b'\n').count()),
    )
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

    #[test]
    fn bad_text_is_refused_with_its_line() {
        let bytes = ["fine\n".repeat(30_000).as_bytes(), b"caf\xe9\n"].concat();
        assert!(read(&bytes).unwrap_err().to_string().starts_with("line 30001 is not UTF-8"));
        let bytes = ["a\n", &"b".repeat(LONGEST_LINE + 1)].concat();
        assert_eq!(read(bytes.as_bytes()).unwrap_err().to_string(), "line 2 is longer than 60 MiB");
    }
}
