//! Waiting for a named condition.

use std::fmt::Debug;
use std::thread;
use std::time::{Duration, Instant};

/// Long enough for a debug build on two loaded cores. Only a failing test waits this long.
pub(crate) const PATIENCE: Duration = Duration::from_secs(120);

const POLL_INTERVAL: Duration = Duration::from_millis(25);

/// Calls `look` until `accept` likes what it sees, and returns that.
///
/// After two minutes it panics with the condition's name and the last thing seen.
#[track_caller]
pub fn wait_for<T: Debug>(condition: &str, look: impl FnMut() -> T, accept: impl FnMut(&T) -> bool) -> T {
    wait_within(PATIENCE, condition, look, accept)
}

/// [`wait_for`] with another time limit.
#[track_caller]
pub fn wait_within<T: Debug>(
    limit: Duration,
    condition: &str,
    mut look: impl FnMut() -> T,
    mut accept: impl FnMut(&T) -> bool,
) -> T {
    let started = Instant::now();
    loop {
        let seen = look();
        if accept(&seen) {
            return seen;
        }
        assert!(started.elapsed() < limit, "waited {limit:?} in vain until {condition}; last seen: {seen:?}");
        thread::sleep(POLL_INTERVAL);
    }
}
