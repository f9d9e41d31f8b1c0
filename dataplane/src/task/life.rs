//! What spout and bolt tasks share: following orders, recording errors, backing off, and announcing their end.

use std::sync::Arc;
use std::time::{Duration, Instant};

use gale_topology::Recovery;

use super::monitor::shortened;
use super::{WakeFlag, back_off};
use crate::api::error::Severity;
use crate::control::{Control, Orders};
use crate::flow::lane::Marker;
use crate::flow::outbox::Outbox;
use crate::{Context, Error};

const REBUILD_PAUSES: (Duration, Duration) = (Duration::from_millis(10), Duration::from_secs(5));
/// With the pauses between them, these take about five seconds.
const MOST_FALSE_STARTS: u32 = 10;

pub(crate) struct Life {
    pub context: Context,
    pub control: Arc<Control>,
    pub wake: Arc<WakeFlag>,
    pub orders: Orders,
    pub span: tracing::Span,
    /// It met a fatal error, and does nothing more.
    pub dead: bool,
    /// When the next instance may be built.
    pub rebuild_at: Instant,
    /// Whether its instance may have other settings than its context.
    pub(super) is_amended: bool,
    orders_version: u64,
    /// The revision of the secrets that its instance was last compared with.
    secrets: u64,
    failures: u32,
    false_starts: u32,
    /// The task's count of work done at its last failure. More since then resets the back-off.
    done_at_failure: u64,
    /// The latest of each kind of marker sent in this epoch, to repeat over a link that has come back.
    announced: Vec<Marker>,
}

impl Life {
    pub fn new(context: Context, control: Arc<Control>, wake: Arc<WakeFlag>) -> Self {
        Self {
            span: tracing::error_span!(parent: None, "task", component = context.component().id, id = context.task),
            orders: control.orders(),
            rebuild_at: control.now(),
            context,
            control,
            wake,
            dead: false,
            is_amended: true,
            orders_version: 0,
            secrets: 0,
            failures: 0,
            false_starts: 0,
            done_at_failure: 0,
            announced: Vec::new(),
        }
    }

    pub fn follow_orders(&mut self, outbox: &mut Outbox) {
        let Some(orders) = self.control.new_orders(&mut self.orders_version) else { return };
        if orders.epoch != self.orders.epoch {
            self.announced.clear();
        } else if orders.relinks != self.orders.relinks {
            self.announced.iter().for_each(|marker| outbox.mark(*marker));
        }
        if orders.amendment != self.orders.amendment {
            self.read_amendment();
        }
        self.orders = orders;
    }

    /// Says once that a secret in its options has been renewed, so that its instance must be replaced.
    pub fn takes_renewed_secret(&mut self) -> bool {
        let is_due = std::mem::replace(&mut self.secrets, self.orders.secrets) != self.secrets
            && self.context.must_rebuild_for_secrets();
        if is_due {
            tracing::info!("starting anew, with a renewed secret");
        }
        is_due
    }

    /// Sends a marker unless it has been sent, and says whether it was new.
    pub fn announce(&mut self, marker: Marker, outbox: &mut Outbox) -> bool {
        let new = !self.announced.contains(&marker);
        if new {
            self.announced.retain(|earlier| std::mem::discriminant(earlier) != std::mem::discriminant(&marker));
            self.announced.push(marker);
            outbox.mark(marker);
        }
        new
    }

    /// The checkpoint that a task must commit before it closes, when it ends after `passed`. It is asked for.
    pub fn last_checkpoint_after(&self, passed: u64) -> u64 {
        self.control.want_checkpoint(passed + 1);
        passed + u64::from(self.control.takes_checkpoints())
    }

    /// Call this only after the task's final figures have been published.
    pub fn set_ended(&self, epoch: Option<u64>) {
        if std::mem::replace(&mut *self.context.monitor.ended.lock(), epoch) != epoch {
            self.control.news.ring();
        }
    }

    /// Records a callback's error, stops the topology if it is fatal, and returns its full message.
    pub fn record(&mut self, callback: &str, error: &Error) -> String {
        let message = format!("`{}` failed in {callback}: {error}", self.context.component().id);
        self.context.monitor.record_error(&message);
        if error.severity() == Severity::Topology {
            self.dead = true;
            self.control.fail(shortened(&message));
        }
        message
    }

    /// Notes that an instance has been given up, after the task had done `done` work in all.
    pub fn plan_rebuild(&mut self, done: u64) {
        let progressed = std::mem::replace(&mut self.done_at_failure, done) != done;
        self.failures = if progressed { 1 } else { self.failures.saturating_add(1) };
        self.rebuild_at = self.control.now() + back_off(self.failures, REBUILD_PAUSES.0, REBUILD_PAUSES.1);
    }

    /// Records that an instance could not be built or restored, and plans another if that may help.
    pub fn note_false_start(&mut self, callback: &str, error: &Error, done: u64) {
        let message = self.record(callback, error);
        self.plan_rebuild(done);
        // Storm retries for ever. Where errors roll back, a task starts once an attempt, so these are in a row.
        if self.context.topology().recovery == Recovery::Rollback && !error.is_outage() {
            self.false_starts += 1;
            if self.false_starts >= MOST_FALSE_STARTS {
                self.dead = true;
                self.control.fail(shortened(&format!("a task failed to start {MOST_FALSE_STARTS} times: {message}")));
            }
        }
    }

    /// Reports results that no replay will bring back.
    pub fn lose_results(&mut self, cause: String) {
        self.dead = true;
        match self.context.topology().rolls_back() {
            true => self.control.ask_for_rollback(shortened(&cause)),
            false => self.control.fail(shortened(&cause)),
        }
    }
}
