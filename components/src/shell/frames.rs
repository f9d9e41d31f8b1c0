//! Cuts a child's output into the texts that end with a line `end`, and tells frames from stray prints.

use std::io::{self, Read};

use gale_dataplane::MAX_TUPLE_BYTES;
use memchr::memchr;

/// The most that may come before a line `end`.
pub(super) const MAX_FRAME_BYTES: usize = MAX_TUPLE_BYTES;
/// What a pipe holds.
pub(super) const READ_BYTES: usize = 64 << 10;

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Piece<'a> {
    /// A line that cannot be part of a frame.
    Stray(&'a [u8]),
    /// What came before a line `end`: usually one frame, perhaps with stray text before it.
    Ended(&'a [u8]),
}

/// Output that has been read and not yet handled.
#[derive(Default)]
pub(super) struct Frames {
    buffer: Vec<u8>,
    /// Where the next piece, and the line being looked at, start.
    start: usize,
    line: usize,
    /// How far the search for that line's end has come.
    searched: usize,
    filled: usize,
}

impl Frames {
    /// Reads once, and returns how many bytes came.
    pub fn read_from(&mut self, source: &mut impl Read) -> io::Result<usize> {
        if self.start > 0 {
            self.buffer.copy_within(self.start..self.filled, 0);
            let gone = std::mem::take(&mut self.start);
            (self.line, self.searched, self.filled) = (self.line - gone, self.searched - gone, self.filled - gone);
            if self.buffer.len() > 4 * READ_BYTES {
                self.buffer.truncate(self.filled);
                self.buffer.shrink_to_fit();
            }
        }
        self.buffer.resize(self.buffer.len().max(self.filled + READ_BYTES), 0);
        let length = source.read(&mut self.buffer[self.filled..])?;
        self.filled += length;
        Ok(length)
    }

    pub fn next(&mut self) -> Option<Piece<'_>> {
        while let Some(offset) = memchr(b'\n', &self.buffer[self.searched..self.filled]) {
            let (start, line, end) = (self.start, self.line, self.searched + offset);
            (self.line, self.searched) = (end + 1, end + 1);
            let text = &self.buffer[line..end];
            if matches!(text, b"end" | b"end\r") {
                self.start = end + 1;
                return Some(Piece::Ended(&self.buffer[start..line]));
            }
            if start == line && text.first() != Some(&b'{') && !text.contains(&b'{') {
                self.start = end + 1;
                return Some(Piece::Stray(text));
            }
        }
        self.searched = self.filled;
        None
    }

    /// What still waits for its line `end`.
    pub fn unfinished(&self) -> &[u8] {
        &self.buffer[self.start..self.filled]
    }
}

/// Where the JSON object at the end of a text starts. It looks backwards, as anything at all may come before.
pub(super) fn start_of_last_object(text: &[u8]) -> Option<usize> {
    let text = text.trim_ascii_end();
    let (mut depth, mut in_string) = (0_usize, false);
    for (at, byte) in text.iter().enumerate().rev().filter(|_| text.ends_with(b"}")) {
        match byte {
            b'"' => in_string ^= text[..at].iter().rev().take_while(|byte| **byte == b'\\').count() % 2 == 0,
            b'}' if !in_string => depth += 1,
            b'{' if !in_string && depth <= 1 => return Some(at),
            b'{' if !in_string => depth -= 1,
            _ => {}
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_are_the_same_however_the_output_is_cut() {
        let output = b"hello\n{\"a\":\n\"end\"}\nend\n{1}\n...{}\r\nend\r\n{";
        for size in 1..=output.len() {
            let (mut frames, mut pieces) = (Frames::default(), Vec::new());
            for mut chunk in output.chunks(size) {
                frames.read_from(&mut chunk).unwrap();
                while let Some(piece) = frames.next() {
                    pieces.push(format!("{piece:?}"));
                }
            }
            let expected =
                [Piece::Stray(b"hello"), Piece::Ended(b"{\"a\":\n\"end\"}\n"), Piece::Ended(b"{1}\n...{}\r\n")];
            assert_eq!(pieces, expected.map(|piece| format!("{piece:?}")));
            assert_eq!(frames.unfinished(), b"{");
        }
    }

    #[test]
    fn a_frame_is_found_after_any_stray_text() {
        let frame = r#"{"tuple": ["}\"{", "\\", {"a": {}}]}"#;
        for stray in ["", "50%", "{\"a\": 1}", "{\"a\": ", "\"", "}\n{\n", "\\"] {
            assert_eq!(start_of_last_object(format!("{stray}{frame}\n").as_bytes()), Some(stray.len()), "{stray}");
        }
        assert_eq!(start_of_last_object(b"{} and more"), None);
    }
}
