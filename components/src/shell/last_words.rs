//! Logs what a child prints, and keeps the end of it to explain the child's death.

use std::collections::VecDeque;
use std::io;
use std::process::ChildStderr;
use std::sync::mpsc::{Receiver, sync_channel};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use gale_dataplane::{hide_secrets, lines_without_secrets};

/// A longer line is logged in pieces.
const LONGEST_LINE: usize = 16 << 10;
const KEPT_BYTES: usize = 3000;
/// How long standard error may stay open after the child has ended. A grandchild may be holding it.
const LAST_WAIT: Duration = Duration::from_millis(500);

pub(super) struct LastWords {
    kept: Kept,
    /// Disconnects when standard error has been read to its end.
    reading: Receiver<()>,
}

#[derive(Clone, Default)]
struct Kept(Arc<Mutex<VecDeque<u8>>>);

impl Kept {
    fn lock(&self) -> MutexGuard<'_, VecDeque<u8>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn add(&self, line: &[u8]) {
        let mut kept = self.lock();
        kept.extend(line[line.len().saturating_sub(KEPT_BYTES)..].iter().chain(b"\n"));
        let excess = kept.len().saturating_sub(KEPT_BYTES);
        kept.drain(..excess);
    }

    fn log(&self, source: &str, line: &[u8]) {
        for piece in line.trim_ascii_end().chunks(LONGEST_LINE) {
            tracing::info!("{source}: {}", String::from_utf8_lossy(piece));
            self.add(piece);
        }
    }
}

impl LastWords {
    /// Reads standard error on a thread of its own, so that the child never waits to write there.
    pub fn listen(stderr: ChildStderr) -> io::Result<Self> {
        let (kept, span) = (Kept::default(), tracing::Span::current());
        let (open, reading) = sync_channel(0);
        let shared = kept.clone();
        thread::Builder::new().name("shell-stderr".to_owned()).spawn(move || {
            let (_open, _logging_as_task) = (open, span.entered());
            lines_without_secrets(stderr, |line| shared.log("stderr", line));
        })?;
        Ok(Self { kept, reading })
    }

    /// Logs text from standard output that is no frame.
    pub fn stray(&self, text: &[u8]) {
        hide_secrets(text).split('\n').for_each(|line| self.kept.log("stdout", line.as_bytes()));
    }

    /// Keeps a message that has been logged already.
    pub fn keep(&self, message: &str) {
        self.kept.add(hide_secrets(message.trim_end()).as_bytes());
    }

    /// Waits until all that an ended child wrote has been logged.
    pub fn finish(&self) {
        _ = self.reading.recv_timeout(LAST_WAIT);
    }

    /// A sentence to follow the cause of death, or nothing if the child said nothing.
    pub fn sentence(&self) -> String {
        match String::from_utf8_lossy(self.kept.lock().make_contiguous()).trim() {
            "" => String::new(),
            words => format!(". Its last words:\n{words}"),
        }
    }
}
