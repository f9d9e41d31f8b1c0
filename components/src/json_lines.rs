//! Buffers tuples as JSON Lines for the sinks that write them.

use gale_dataplane::{Error, Result, Tuple};

/// A sink writes before its flush once it has buffered this much.
const FULL_BYTES: usize = 256 << 10;

#[derive(Default)]
pub(crate) struct JsonLines(Vec<u8>);

impl JsonLines {
    /// Adds a whole line or nothing, and says whether the buffer is now full.
    pub fn push(&mut self, tuple: &Tuple<'_>) -> Result<bool> {
        let start = self.0.len();
        if let Err(error) = serde_json::to_writer(&mut self.0, tuple) {
            self.0.truncate(start);
            return Err(Error::reject(format!("the tuple cannot be written as JSON: {error}")).without_place());
        }
        self.0.push(b'\n');
        Ok(self.0.len() >= FULL_BYTES)
    }

    /// Gives the buffered lines, if there are any, to `write`, and forgets them if that succeeds.
    pub fn drain(&mut self, write: impl FnOnce(&[u8]) -> Result) -> Result {
        if !self.0.is_empty() {
            write(&self.0)?;
            self.0.clear();
            self.0.shrink_to(2 * FULL_BYTES);
        }
        Ok(())
    }
}
