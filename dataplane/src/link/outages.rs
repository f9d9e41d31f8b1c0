//! Which of a worker's links are down, since when, and why.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// A link that is down or silent for less than this is not reported.
pub(super) const BRIEF: Duration = Duration::from_secs(3);

/// By the other worker's index.
#[derive(Default)]
pub(crate) struct Outages(Mutex<BTreeMap<usize, Outage>>);

struct Outage {
    since: Instant,
    cause: String,
}

impl Outages {
    /// Notes the latest reason why a link is down. An outage that is already known keeps its start.
    pub(super) fn note(&self, other: usize, since: Instant, cause: String) {
        let mut outages = self.0.lock();
        let since = outages.get(&other).map_or(since, |known| known.since);
        outages.insert(other, Outage { since, cause });
    }

    pub(super) fn end(&self, other: usize) {
        self.0.lock().remove(&other);
    }

    pub fn is_any(&self) -> bool {
        !self.0.lock().is_empty()
    }

    /// The other worker and the cause, for each outage that is more than brief.
    pub fn lasting(&self, now: Instant) -> BTreeMap<u32, String> {
        let outages = self.0.lock();
        let lasting = outages.iter().filter(|(_, outage)| now - outage.since >= BRIEF);
        lasting.map(|(other, outage)| (*other as u32, outage.cause.clone())).collect()
    }
}
