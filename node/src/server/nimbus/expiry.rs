//! When to drop the state of a killed topology. A clock that jumps must not make that happen early.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use gale_raft::state::{ClusterState, Command};

/// A leader waits at least this long, in case its clock was already wrong when it first looked.
const LEAST_WAIT: Duration = Duration::from_secs(3600);

/// When each kept state was first seen, and how long it had left then.
#[derive(Default)]
pub struct Expiry(BTreeMap<String, (Instant, Duration)>);

impl Expiry {
    /// Both the time of day and the time that has passed must say that a state is due.
    pub fn due(&mut self, state: &ClusterState, now: Instant, at_millis: u64) -> Vec<Command> {
        let mut known = std::mem::take(&mut self.0);
        let mut commands = Vec::new();
        for kept in state.kept.values() {
            let left = Duration::from_millis(kept.until_millis.saturating_sub(at_millis));
            let (seen, wait) = known.remove(&kept.id).unwrap_or((now, left.max(LEAST_WAIT)));
            self.0.insert(kept.id.clone(), (seen, wait));
            if left.is_zero() && now - seen >= wait {
                commands.push(Command::Expire { topology: kept.id.clone() });
            }
        }
        commands
    }
}
