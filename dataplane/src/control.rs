//! What the tasks of one worker share: their orders, the clock, checkpoints, and a way to raise trouble.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::time::{Duration, Instant, SystemTime};

use gale_wire::report::Phase;
use gale_wire::worker::Mode;
use parking_lot::Mutex;

use crate::ack::post::{Directory, Notice};
use crate::checkpoint::blob::Section;
use crate::checkpoint::schedule::{Gathered, Schedule};
use crate::engine::Job;
use crate::flow::bell::Bell;
use crate::flow::pool::Pool;
use crate::link::Outages;
use crate::state::Cut;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Orders {
    /// The revision of the secrets that the worker holds.
    pub secrets: u64,
    pub mode: Mode,
    /// Unknown until every worker is listening.
    pub epoch: Option<u64>,
    /// Whether every link has been up. Spouts wait for it, or their first trees would wait instead.
    pub linked: bool,
    /// The bolts here whose first `prepare` has not returned. Spouts and links wait for them, for the same reason.
    pub preparing: usize,
    /// How often a link has come back, which may have lost markers.
    pub relinks: u64,
    /// The latest checkpoint to have begun.
    pub cut: Cut,
    /// The latest checkpoint known to be complete.
    pub completed: u64,
    /// Changes with [`Control::amended`].
    pub amendment: u32,
    pub halt: Option<Halt>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Halt {
    /// Components clean up.
    CleanUp,
    /// Components that a checkpoint cannot restore are kept for the next attempt.
    RollBack,
    /// Components are only dropped.
    Abandon,
}

#[derive(Clone)]
pub(crate) enum Clock {
    System,
    /// Moved by hand, with all tasks stepped by one thread. It holds the instant and the time since 1970.
    Stepped(Arc<Mutex<(Instant, Duration)>>),
}

impl Clock {
    pub fn now(&self) -> Instant {
        match self {
            Self::System => Instant::now(),
            Self::Stepped(now) => now.lock().0,
        }
    }

    /// Milliseconds since 1970.
    pub fn wall(&self) -> i64 {
        let since_1970 = match self {
            Self::System => SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default(),
            Self::Stepped(now) => now.lock().1,
        };
        since_1970.as_millis() as i64
    }
}

pub(crate) struct Control {
    pub pool: Pool,
    pub clock: Clock,
    /// Rung when the worker may have something to report or save.
    pub news: Arc<Bell>,
    /// Changes every few milliseconds and with new orders. Tuple loops watch it instead of reading the clock.
    pub pulse: AtomicU32,
    /// The job with its latest settings, if they have changed during this attempt.
    pub amended: Mutex<Option<Arc<Job>>>,
    pub outages: Outages,
    executors: Vec<Arc<Bell>>,
    directory: Arc<Directory>,
    /// `None` if the topology takes no checkpoints.
    schedule: Option<Mutex<Schedule>>,
    has_changes: AtomicBool,
    orders: Mutex<Orders>,
    orders_version: AtomicU64,
    trouble: Mutex<Option<Phase>>,
}

/// What a [`Control`] is made from.
pub(crate) struct ControlSetup {
    pub pool: Pool,
    pub clock: Clock,
    pub news: Arc<Bell>,
    pub executors: Vec<Arc<Bell>>,
    pub directory: Arc<Directory>,
    pub schedule: Option<Schedule>,
    pub restored: u64,
}

impl Control {
    pub const PULSE: Duration = Duration::from_millis(20);

    pub fn new(ControlSetup { pool, clock, news, executors, directory, schedule, restored }: ControlSetup) -> Self {
        let cut = Cut { checkpoint: restored, full: true };
        let orders = Orders {
            secrets: 0,
            mode: Mode::Inactive,
            epoch: None,
            linked: false,
            preparing: 0,
            relinks: 0,
            cut,
            completed: restored,
            amendment: 0,
            halt: None,
        };
        let (pulse, outages, has_changes, orders_version, trouble) = Default::default();
        let (schedule, orders) = (schedule.map(Mutex::new), Mutex::new(orders));
        Self {
            pool,
            clock,
            news,
            pulse,
            amended: Mutex::default(),
            outages,
            executors,
            directory,
            schedule,
            has_changes,
            orders,
            orders_version,
            trouble,
        }
    }

    pub fn now(&self) -> Instant {
        self.clock.now()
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
        let mut orders = self.orders.lock();
        let before = *orders;
        change(&mut orders);
        if *orders != before {
            drop(orders);
            self.orders_version.fetch_add(1, SeqCst);
            self.pulse.fetch_add(1, Relaxed);
            self.executors.iter().for_each(|bell| bell.ring());
            self.news.ring();
        }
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

/// Checkpoints.
impl Control {
    pub fn takes_checkpoints(&self) -> bool {
        self.schedule.is_some()
    }

    /// Notes that the next checkpoint has something to save.
    pub fn note_changes(&self) {
        if !self.has_changes.load(Relaxed) {
            self.has_changes.store(true, Relaxed);
        }
    }

    /// Begins the next checkpoint if it is due, and otherwise says when it will be.
    pub fn poll_checkpoint(&self) -> Option<Instant> {
        let (checkpoint, due) = self.schedule.as_ref()?.lock().next(self.has_changes.load(Relaxed))?;
        if due > self.now() {
            return Some(due);
        }
        if self.begin_checkpoint(checkpoint) {
            self.directory.notify(&Notice::Checkpoint(checkpoint), true);
        }
        None
    }

    /// Says whether this began it.
    pub fn begin_checkpoint(&self, checkpoint: u64) -> bool {
        // Held until the orders are out, so that whoever finds the checkpoint begun also finds them.
        let Some(mut schedule) = self.schedule.as_ref().map(Mutex::lock) else { return false };
        let Some(cut) = schedule.begin(checkpoint, self.now()) else { return false };
        self.has_changes.store(false, Relaxed);
        self.order(|orders| (orders.cut, orders.completed) = (cut, orders.completed.max(checkpoint - 1)));
        true
    }

    /// Has checkpoints taken without a pause until this one has begun.
    pub fn want_checkpoint(&self, checkpoint: u64) {
        self.schedule.iter().for_each(|schedule| schedule.lock().want(checkpoint));
        self.poll_checkpoint();
    }

    pub fn complete_checkpoint(&self, checkpoint: u64) {
        self.schedule.iter().for_each(|schedule| schedule.lock().complete(checkpoint));
        self.order(|orders| orders.completed = orders.completed.max(checkpoint));
        self.poll_checkpoint();
    }

    pub fn deposit(&self, section: Section, pause: Duration) {
        if self.schedule.as_ref().is_some_and(|schedule| schedule.lock().deposit(section, pause)) {
            self.news.ring();
        }
    }

    /// The checkpoint under way, once every task has saved its section and if none is in trouble.
    pub fn gather(&self) -> Option<Gathered> {
        self.schedule.as_ref()?.lock().gather().filter(|_| self.trouble().is_none())
    }
}
