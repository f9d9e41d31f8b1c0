//! The nodes that a worker can dial, and which of them it follows.
//!
//! A node repeats the plan for as long as it is in touch with the leader. The worker follows its own node while that
//! does so, and otherwise the first other one that does: its guide.

use std::sync::Arc;
use std::time::Duration;

use gale_wire::tls::{Endpoint, Identity, Stream};
use gale_wire::worker::PLAN_INTERVAL;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout};

/// The place of the worker's own node among the addresses.
pub(super) const HOME: usize = 0;

/// A guide that is silent for this long is lost. There must be time to reach another before the leader gives up.
const PATIENCE: Duration = PLAN_INTERVAL.saturating_mul(3);
const DIAL_LIMIT: Duration = Duration::from_secs(2);
pub(super) const REDIAL_PAUSE: Duration = Duration::from_millis(200);

/// The nodes that a worker can dial.
pub struct Nodes {
    pub(super) endpoint: Arc<Endpoint>,
    addresses: Mutex<Vec<String>>,
    guide: Mutex<Guide>,
}

#[derive(Clone, Copy)]
struct Guide {
    place: usize,
    until: Instant,
}

impl Guide {
    fn hear(&mut self, place: usize, now: Instant) -> bool {
        let follows = place == HOME || place == self.place || now >= self.until;
        if follows {
            *self = Self { place, until: now + PATIENCE };
        }
        follows
    }
}

impl Nodes {
    /// The worker's own node comes first.
    pub fn new(endpoint: Arc<Endpoint>, addresses: Vec<String>) -> Self {
        let guide = Guide { place: HOME, until: Instant::now() + PATIENCE };
        Self { endpoint, addresses: Mutex::new(addresses), guide: Mutex::new(guide) }
    }

    /// Takes note of the cluster's present nodes. The worker's own keeps its place.
    pub(super) fn update(&self, mut others: Vec<String>) {
        let mut addresses = self.addresses.lock();
        addresses.truncate(HOME + 1);
        others.retain(|other| !addresses.contains(other));
        addresses.append(&mut others);
    }

    pub(super) fn count(&self) -> usize {
        self.addresses.lock().len()
    }

    pub(super) async fn dial(&self, place: usize) -> Option<Stream> {
        let address = self.addresses.lock().get(place)?.clone();
        timeout(DIAL_LIMIT, self.endpoint.connect(&address, &Identity::Node)).await.ok()?.ok()
    }

    /// The place of the node that it follows, if any is in touch with a leader.
    pub(super) fn guide(&self) -> Option<usize> {
        let Guide { place, until } = *self.guide.lock();
        (Instant::now() < until).then_some(place)
    }

    pub(super) async fn wait_for_guide(&self) -> usize {
        loop {
            if let Some(place) = self.guide() {
                return place;
            }
            sleep(REDIAL_PAUSE).await;
        }
    }

    /// Notes that a node has sent the plan, and says whether to follow it.
    pub(super) fn hear(&self, place: usize) -> bool {
        self.guide.lock().hear(place, Instant::now())
    }

    /// Notes that the connection to a node has ended.
    pub(super) fn lose(&self, place: usize) {
        let mut guide = self.guide.lock();
        if guide.place == place {
            guide.until = Instant::now();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_follows_one_node_at_a_time_and_its_own_before_any() {
        let start = Instant::now();
        let mut guide = Guide { place: HOME, until: start + PATIENCE };
        assert!(!guide.hear(1, start));
        let later = start + PATIENCE;
        assert_eq!([2, 1, 2, HOME, 2].map(|place| guide.hear(place, later)), [true, false, true, true, false]);
    }
}
