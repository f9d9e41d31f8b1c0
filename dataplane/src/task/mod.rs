//! Runs spouts and bolts: a task drives one instance, and an executor's thread drives some tasks.

mod amend;
pub(crate) mod bolt;
mod companion;
pub(crate) mod executor;
pub(crate) mod feed;
pub(crate) mod guard;
pub(crate) mod keep;
pub(crate) mod life;
pub(crate) mod monitor;
mod pacing;
pub(crate) mod progress;
pub(crate) mod saver;
pub(crate) mod source;
pub(crate) mod spout;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::task::Wake;
use std::time::{Duration, Instant};

use crate::control::Halt;
use crate::flow::bell::Bell;

/// The longest that a busy task keeps a part-filled batch or an ack.
const LINGER: Duration = Duration::from_millis(4);

pub(crate) trait Task: Send {
    /// Does a bounded amount of work, and says whether there was any.
    fn step(&mut self) -> bool;

    /// Sends what it has before its thread sleeps, and says when it next needs a step if no bell rings.
    fn rest(&mut self) -> Option<Instant>;

    fn halt(&mut self, halt: Halt);
}

/// What a component's [`Waker`](std::task::Waker) sets.
pub(crate) struct WakeFlag {
    woken: AtomicBool,
    bell: Arc<Bell>,
}

impl WakeFlag {
    pub fn new(bell: Arc<Bell>) -> Arc<Self> {
        Arc::new(Self { woken: AtomicBool::new(false), bell })
    }

    fn take(&self) -> bool {
        self.woken.load(SeqCst) && self.woken.swap(false, SeqCst)
    }
}

impl Wake for WakeFlag {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if !self.woken.swap(true, SeqCst) {
            self.bell.ring();
        }
    }
}

fn earliest(times: impl IntoIterator<Item = Option<Instant>>) -> Option<Instant> {
    times.into_iter().flatten().min()
}

/// A pause that is nothing after one failure, and doubles from `first` to `longest` with each further one.
fn back_off(failures: u32, first: Duration, longest: Duration) -> Duration {
    failures.checked_sub(2).map_or(Duration::ZERO, |doublings| (first * (1 << doublings.min(20))).min(longest))
}
