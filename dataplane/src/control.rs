//! What the tasks of one worker share: their orders, the clock, and a way to raise trouble.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::time::{Duration, Instant};

use gale_wire::report::Phase;
use gale_wire::worker::Mode;
use parking_lot::Mutex;

use crate::flow::bell::Bell;
use crate::flow::pool::Pool;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Orders {
    pub mode: Mode,
    /// Unknown until every worker is listening.
    pub epoch: Option<u64>,
    /// Whether every link has been up. Spouts wait for it, or their first trees would wait instead.
    pub linked: bool,
    /// How often a link has come back, which may have lost markers.
    pub relinks: u64,
    pub halt: Option<Halt>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Halt {
    /// Components clean up, which makes output final.
    CleanUp,
    /// Components are only dropped.
    Abandon,
}

pub(crate) enum Clock {
    System,
    /// Moved by hand, with all tasks stepped by one thread.
    Stepped(Mutex<Instant>),
}

pub(crate) struct Control {
    pub pool: Pool,
    pub clock: Clock,
    /// Rung when the worker's phase may have changed.
    pub news: Arc<Bell>,
    /// Changes every few milliseconds and with new orders. Tuple loops watch it instead of reading the clock.
    pub pulse: AtomicU32,
    executors: Vec<Arc<Bell>>,
    orders: Mutex<Orders>,
    orders_version: AtomicU64,
    trouble: Mutex<Option<Phase>>,
}

impl Control {
    pub const PULSE: Duration = Duration::from_millis(20);

    pub fn new(pool: Pool, clock: Clock, news: Arc<Bell>, executors: Vec<Arc<Bell>>) -> Self {
        let orders = Orders { mode: Mode::Inactive, epoch: None, linked: false, relinks: 0, halt: None };
        let (pulse, orders_version, trouble) = Default::default();
        Self { pool, clock, news, pulse, executors, orders: Mutex::new(orders), orders_version, trouble }
    }

    pub fn now(&self) -> Instant {
        match &self.clock {
            Clock::System => Instant::now(),
            Clock::Stepped(now) => *now.lock(),
        }
    }

    pub fn is_stepped(&self) -> bool {
        matches!(self.clock, Clock::Stepped(_))
    }

    pub fn orders(&self) -> Orders {
        *self.orders.lock()
    }

    /// The orders, if they have changed since `version`.
    pub fn new_orders(&self, version: &mut u64) -> Option<Orders> {
        let current = self.orders_version.load(SeqCst);
        (std::mem::replace(version, current) != current).then(|| self.orders())
    }

    pub fn order(&self, change: impl FnOnce(&mut Orders)) {
        change(&mut self.orders.lock());
        self.orders_version.fetch_add(1, SeqCst);
        self.pulse.fetch_add(1, Relaxed);
        self.executors.iter().for_each(|bell| bell.ring());
        self.news.ring();
    }

    pub fn fail(&self, cause: String) {
        let mut trouble = self.trouble.lock();
        if !matches!(*trouble, Some(Phase::Failed { .. })) {
            *trouble = Some(Phase::Failed { cause });
        }
        self.news.ring();
    }

    pub fn ask_for_rollback(&self, cause: String) {
        self.trouble.lock().get_or_insert(Phase::NeedsRollback { cause });
        self.news.ring();
    }

    pub fn trouble(&self) -> Option<Phase> {
        self.trouble.lock().clone()
    }
}
