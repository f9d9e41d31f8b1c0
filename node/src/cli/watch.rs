//! Waits for a topology to change, through elections and restarts of nodes.

use std::thread;
use std::time::{Duration, Instant};

use gale_wire::api::TopologyPage;

use super::client::Client;
use super::error::{Error, Result};
use super::output::tell;

/// The pause grows, so that a short wait ends promptly and a long one costs little.
const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);
/// Topologies outlive the nodes' processes, so it is worth waiting for those to come back.
const OUTAGE_PATIENCE: Duration = Duration::from_secs(120);

/// The topology's page once `done` holds, or `None` once the topology is gone.
pub fn watch(client: &Client, id: &str, mut done: impl FnMut(&TopologyPage) -> bool) -> Result<Option<TopologyPage>> {
    let mut pause = FIRST_PAUSE;
    let mut outage: Option<Instant> = None;
    loop {
        match client.topology(id) {
            Ok(page) if done(&page) => return Ok(Some(page)),
            Ok(_) => outage = None,
            Err(error) if error.is_not_found() => return Ok(None),
            Err(Error::Unavailable(_)) if outage.is_none() => {
                tell(&format!("The cluster does not answer; trying for {} s more", OUTAGE_PATIENCE.as_secs()));
                outage = Some(Instant::now());
            }
            Err(Error::Unavailable(_)) if outage.is_some_and(|start| start.elapsed() < OUTAGE_PATIENCE) => {}
            Err(error) => return Err(error),
        }
        thread::sleep(pause);
        pause = LONGEST_PAUSE.min(pause * 5 / 4);
    }
}
