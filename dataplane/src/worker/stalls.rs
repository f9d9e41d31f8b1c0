//! Notices a bolt that does not return from a call.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use gale_topology::TaskId;
use gale_wire::report::Stall;
use gale_wire::worker::REPORT_INTERVAL;

use crate::flow::bell::Bell;
use crate::task::executor::Executor;

/// A shorter call is not reported.
const LONG_CALL: Duration = Duration::from_secs(10);

/// Watches one executor from outside its thread.
pub(super) struct Lookout {
    component: String,
    task: TaskId,
    turns: Arc<AtomicU64>,
    bell: Arc<Bell>,
    turns_seen: u64,
    /// Counted in looks rather than read from a clock, so that a pause of the whole process adds nothing.
    stalled: Duration,
}

impl Lookout {
    pub fn new(executor: &Executor) -> Self {
        Self {
            component: executor.name.clone(),
            task: executor.first_task,
            turns: Arc::clone(&executor.turns),
            bell: Arc::clone(&executor.bell),
            turns_seen: 0,
            stalled: Duration::ZERO,
        }
    }

    /// Call this once in each [`REPORT_INTERVAL`]. An executor that waits for input or credit is not stalled.
    pub fn look(&mut self) {
        let turns = self.turns.load(Relaxed);
        let is_stalled = std::mem::replace(&mut self.turns_seen, turns) == turns && !self.bell.is_waited_on();
        self.stalled = if is_stalled { self.stalled + REPORT_INTERVAL } else { Duration::ZERO };
    }

    pub fn stall(&self) -> Option<Stall> {
        let stall = || Stall { component: self.component.clone(), task: self.task, length: self.stalled };
        (self.stalled >= LONG_CALL).then(stall)
    }
}
