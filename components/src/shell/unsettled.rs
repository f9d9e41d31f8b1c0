//! The inputs that a bolt's child has neither acked nor failed, within a bound on their memory.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use gale_dataplane::Held;

const MOST_BYTES: usize = 64 << 20;
/// Roughly what an entry takes apart from its tuple.
const ENTRY_BYTES: usize = 256;

struct Entry {
    held: Held,
    bytes: usize,
    since: Instant,
}

#[derive(Default)]
pub(super) struct Unsettled {
    entries: BTreeMap<u64, Entry>,
    bytes: usize,
    /// Inputs up to this one may have been given up without the child's knowing.
    forgotten: u64,
}

impl Unsettled {
    /// Makes room by forgetting the oldest inputs, as far as no tree waits for them.
    pub fn add(&mut self, input: u64, held: Held, bytes: usize, now: Instant) {
        let bytes = bytes + ENTRY_BYTES;
        self.bytes += bytes;
        self.entries.insert(input, Entry { held, bytes, since: now });
        while !self.has_room() && self.forget_oldest_if(|_, entry| !entry.held.is_tracked()).is_some() {}
    }

    pub fn has_room(&self) -> bool {
        self.bytes < MOST_BYTES
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn get(&self, input: u64) -> Option<&Held> {
        self.entries.get(&input).map(|entry| &entry.held)
    }

    pub fn take(&mut self, input: u64) -> Option<Held> {
        let entry = self.entries.remove(&input)?;
        self.bytes -= entry.bytes;
        Some(entry.held)
    }

    /// Whether the child itself has settled this input, or was never given it.
    pub fn is_finished(&self, input: u64) -> bool {
        input > self.forgotten && !self.entries.contains_key(&input)
    }

    /// Those after an input, oldest first.
    pub fn after(&self, input: u64) -> impl Iterator<Item = (u64, &Held)> {
        self.entries.range(input + 1..).map(|(input, entry)| (*input, &entry.held))
    }

    /// Counts the age of those after an input from now.
    pub fn renew_after(&mut self, input: u64, now: Instant) {
        self.entries.range_mut(input + 1..).for_each(|(_, entry)| entry.since = now);
    }

    /// Forgets inputs that the child has read and kept for longer than `age`, and says whether any was tracked.
    pub fn expire(&mut self, passed: u64, age: Duration, now: Instant) -> bool {
        let is_old = |input, entry: &Entry| input <= passed && now.saturating_duration_since(entry.since) > age;
        std::iter::from_fn(|| self.forget_oldest_if(is_old)).filter(Held::is_tracked).count() > 0
    }

    fn forget_oldest_if(&mut self, condition: impl FnOnce(u64, &Entry) -> bool) -> Option<Held> {
        let (&input, _) = self.entries.first_key_value().filter(|(input, entry)| condition(**input, entry))?;
        self.forgotten = input;
        self.take(input)
    }
}
