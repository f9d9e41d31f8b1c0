//! A window on a stream of text, which knows how far the stream has been taken.

use std::io::{self, ErrorKind, Read};

use serde::{Deserialize, Serialize};

use super::layout::{LONGEST_RECORD, SAMPLE_BYTES};

const BLOCK_BYTES: usize = 64 << 10;
/// While one record keeps growing, so do the reads, up to this.
const LARGEST_READ: usize = 8 << 20;
/// How much of the text before a place tells it from any other text.
const TAIL_BYTES: usize = 1024;

/// A point between two records.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Place {
    pub offset: u64,
    /// How many lines come before it.
    pub lines: u64,
    /// The checksum of the text just before it.
    tail: u32,
}

impl Place {
    /// The place after this text, which starts its stream.
    pub fn after(text: &[u8]) -> Self {
        Self { offset: text.len() as u64, lines: 0, tail: tail_sum(text) }
    }

    /// Where to read from to go on at it.
    pub fn tail_start(self) -> u64 {
        self.offset.saturating_sub(TAIL_BYTES as u64)
    }
}

fn tail_sum(text: &[u8]) -> u32 {
    crc32fast::hash(&text[text.len().saturating_sub(TAIL_BYTES)..])
}

#[derive(Default)]
pub(super) struct Feed {
    bytes: Vec<u8>,
    at: usize,
    offset: u64,
    lines: u64,
    /// How much has been cut from the middle of a line that is too long.
    dropped: u64,
    /// Whether nothing follows what is here.
    pub ended: bool,
}

impl Feed {
    /// Goes on at a place, given the text from its `tail_start`. `None` if that is not the text that was there.
    pub fn resume(place: Place, text: &mut dyn Read) -> io::Result<Option<Self>> {
        let (mut feed, wanted) = (Self::default(), place.offset - place.tail_start());
        feed.read(text, wanted)?;
        (feed.at, feed.offset, feed.lines) = (feed.bytes.len(), place.offset, place.lines);
        Ok((feed.at as u64 == wanted && feed.place() == place).then_some(feed))
    }

    pub fn place(&self) -> Place {
        Place { offset: self.offset, lines: self.lines, tail: tail_sum(&self.bytes[..self.at]) }
    }

    /// The number of the line that is pending.
    pub fn line(&self) -> u64 {
        self.lines + 1
    }

    #[inline]
    pub fn pending(&self) -> &[u8] {
        &self.bytes[self.at..]
    }

    /// The last byte that was taken.
    pub fn last_taken(&self) -> Option<u8> {
        self.bytes[..self.at].last().copied()
    }

    #[inline]
    pub fn take(&mut self, length: usize, lines: u64) {
        self.at += length;
        self.offset += length as u64 + std::mem::take(&mut self.dropped);
        self.lines += lines;
    }

    /// Whether a record that takes this much of what is pending is too long.
    #[inline]
    pub fn is_too_long(&self, length: usize) -> bool {
        self.dropped > 0 || length > LONGEST_RECORD
    }

    /// Keeps memory bounded, when all that is pending is one unfinished line.
    pub fn shorten_long_line(&mut self) {
        if self.is_too_long(self.pending().len()) && self.pending().len() > SAMPLE_BYTES + TAIL_BYTES {
            self.dropped += self.bytes.drain(self.at + SAMPLE_BYTES..self.bytes.len() - TAIL_BYTES).len() as u64;
        }
    }

    /// Reads more, and says whether anything has changed. A stream with no more for now gives `WouldBlock`.
    pub fn fill(&mut self, text: &mut dyn Read) -> io::Result<bool> {
        self.at -= self.bytes.drain(..self.at.saturating_sub(TAIL_BYTES)).len();
        let (before, wanted) = ((self.bytes.len(), self.ended), self.pending().len().clamp(BLOCK_BYTES, LARGEST_READ));
        self.bytes.shrink_to(2 * (self.bytes.len() + wanted));
        self.bytes.reserve(wanted);
        self.read(text, wanted as u64)?;
        Ok((self.bytes.len(), self.ended) != before)
    }

    fn read(&mut self, text: &mut dyn Read, wanted: u64) -> io::Result<()> {
        self.ended = match text.take(wanted).read_to_end(&mut self.bytes) {
            Ok(read) => (read as u64) < wanted,
            Err(error) if error.kind() == ErrorKind::WouldBlock => false,
            Err(error) => return Err(error),
        };
        Ok(())
    }
}
