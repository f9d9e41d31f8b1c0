//! Which of a worker's links are down, since when, and why.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// A link that is down or silent for less than this is not reported.
pub(super) const BRIEF: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(crate) struct Outages {
    /// By the other worker's index.
    own: Mutex<BTreeMap<usize, Outage>>,
    /// The workers that say that one of their links is down.
    elsewhere: Mutex<BTreeSet<usize>>,
}

struct Outage {
    since: Instant,
    cause: String,
}

impl Outages {
    /// Notes the latest reason why a link is down. An outage that is already known keeps its start.
    pub(super) fn note(&self, other: usize, since: Instant, cause: String) {
        let mut outages = self.own.lock();
        let since = outages.get(&other).map_or(since, |known| known.since);
        outages.insert(other, Outage { since, cause });
    }

    pub(super) fn end(&self, other: usize) {
        self.own.lock().remove(&other);
    }

    pub(super) fn has_own(&self) -> bool {
        !self.own.lock().is_empty()
    }

    pub(super) fn hear(&self, other: usize, has_outage: bool) {
        let mut elsewhere = self.elsewhere.lock();
        match has_outage {
            true => elsewhere.insert(other),
            false => elsewhere.remove(&other),
        };
    }

    /// Whether any link of the topology is down. A tree may cross it, or wait behind a barrier that has to.
    pub fn is_any(&self) -> bool {
        self.has_own() || !self.elsewhere.lock().is_empty()
    }

    /// The other worker and the cause, for each outage that is more than brief.
    pub fn lasting(&self, now: Instant) -> BTreeMap<u32, String> {
        let outages = self.own.lock();
        let lasting = outages.iter().filter(|(_, outage)| now - outage.since >= BRIEF);
        lasting.map(|(other, outage)| (*other as u32, outage.cause.clone())).collect()
    }
}
