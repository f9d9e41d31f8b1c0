//! Reads a file that may grow, or be truncated and grow again, between any two reads.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

const CHECKED_BYTES: usize = 1024;

/// What a read gives if the file no longer holds what was read before.
#[derive(Debug, thiserror::Error)]
#[error("it has been truncated")]
struct Truncated;

pub(super) fn is_truncation(error: &io::Error) -> bool {
    error.get_ref().is_some_and(|cause| cause.is::<Truncated>())
}

pub(super) struct Growing {
    file: Arc<File>,
    at: u64,
    /// The bytes before `at`.
    recent: Vec<u8>,
    /// Whether its end is the end, rather than `WouldBlock`.
    is_finished: bool,
}

impl Growing {
    pub fn new(file: Arc<File>, at: u64, is_finished: bool) -> Self {
        Self { file, at, recent: Vec::new(), is_finished }
    }
}

impl Read for Growing {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.file.read_at(buffer, self.at)?;
        // Checked after the read: only then does it show that the new bytes follow the old.
        let before = &mut [0; CHECKED_BYTES][..self.recent.len()];
        match self.file.read_exact_at(before, self.at - self.recent.len() as u64) {
            Ok(()) if *before == *self.recent => (),
            Err(error) if error.kind() != ErrorKind::UnexpectedEof => return Err(error),
            _ => return Err(io::Error::other(Truncated)),
        }
        self.at += read as u64;
        self.recent.extend_from_slice(&buffer[read.saturating_sub(CHECKED_BYTES)..read]);
        self.recent.drain(..self.recent.len().saturating_sub(CHECKED_BYTES));
        if read == 0 && !self.is_finished && !buffer.is_empty() { Err(ErrorKind::WouldBlock.into()) } else { Ok(read) }
    }
}
