//! An executor: one thread that steps its tasks, and sleeps when none has work.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::{Task, earliest};
use crate::control::{Control, Halt};
use crate::flow::bell::Bell;

/// Giving way before sleeping lets senders on the same core refill the lanes, which keeps batches large.
const YIELDS: u32 = 2;

pub(crate) struct Executor {
    pub name: String,
    pub first_task: gale_topology::TaskId,
    /// Whether the next attempt may start while this one is still blocked in a spout's `next`.
    pub may_lag: bool,
    pub tasks: Vec<Box<dyn Task>>,
    pub bell: Arc<Bell>,
    /// Counts the rounds of its loop, so that others can see when it is stuck.
    pub turns: Arc<AtomicU64>,
}

impl Executor {
    pub fn step(&mut self) -> bool {
        self.tasks.iter_mut().fold(false, |worked, task| task.step() | worked)
    }

    pub fn rest(&mut self) -> Option<std::time::Instant> {
        earliest(self.tasks.iter_mut().map(|task| task.rest()))
    }

    pub fn run(mut self, control: &Control) {
        let mut orders_version = 0;
        loop {
            self.turns.store(self.turns.load(Relaxed) + 1, Relaxed);
            let rings = self.bell.rings();
            if let Some(halt) = control.new_orders(&mut orders_version).and_then(|orders| orders.halt) {
                return self.halt(halt);
            }
            if !self.step() && !self.is_rung_soon(rings) {
                let until = self.rest();
                self.bell.sleep(rings, until);
            }
        }
    }

    pub fn halt(mut self, halt: Halt) {
        self.tasks.iter_mut().for_each(|task| task.halt(halt));
    }

    fn is_rung_soon(&self, rings: u64) -> bool {
        (0..YIELDS).any(|_| {
            self.bell.rings() != rings || {
                std::thread::yield_now();
                self.bell.rings() != rings
            }
        })
    }
}
