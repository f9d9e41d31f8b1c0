//! A spout task's bookkeeping: its trees, replays, dead letters and outgoing batches.

mod commits;
mod failures;
mod watermarks;

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use gale_topology::{DEFAULT_STREAM, ERRORS_STREAM, Recovery, Settings, TaskId};
use gale_wire::report::Counts;

use self::commits::MOST_UNCOMMITTED;
use self::watermarks::Wave;
use super::{LINGER, earliest};
use crate::ack::MOST_TREES;
use crate::ack::post::{Mail, Mailbox, Notice};
use crate::ack::trees::{Slot, Trees};
use crate::control::Control;
use crate::flow::bell::Bell;
use crate::flow::outbox::Outbox;
use crate::time::Announcer;
use crate::time::splits::Splits;
use crate::tuple::write_value;
use crate::{Context, Error, Value};

/// Bounds what bolts can hold when `topology.max.spout.pending` is not set. Credit usually allows far fewer.
const DEFAULT_MOST_PENDING: usize = 1 << 18;
/// The spout pauses while its copies for replay take more than this.
const MOST_KEPT_BYTES: usize = 64 << 20;
/// A slot keeps a buffer up to this size for its next tuple.
const REUSED_BYTES: usize = 512;
/// How long one [`Notice::Hold`] pauses the spout.
const HOLD: Duration = Duration::from_millis(100);

#[derive(Clone, Copy)]
pub(crate) struct Address<'a> {
    /// `None` for the default stream.
    pub stream: Option<&'a str>,
    pub task: Option<TaskId>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Tracking {
    None,
    /// Gale replays it.
    Replayed,
    /// The spout is told what became of it.
    Id(u64),
}

/// What to tell the spout about one of its ids.
#[derive(Clone, Copy)]
pub(super) enum Outcome {
    Acked(u64),
    Failed(u64),
}

#[derive(Default)]
struct Pending {
    id: Option<u64>,
    /// Whether `values` holds a copy for Gale to replay.
    kept: bool,
    values: Vec<u8>,
    stream: usize,
    task: Option<TaskId>,
    failures: u32,
    wave: u32,
}

pub(crate) struct Source {
    pub outbox: Outbox,
    pub control: Arc<Control>,
    pub splits: Splits,
    /// What the spout has not been told yet.
    pub(super) outcomes: Vec<Outcome>,
    pub(super) listening: Listening,
    /// An error from outside the spout's own thread or calls.
    pub(super) error: Option<(&'static str, Error)>,
    /// Whether the companion thread knows that there may be something unsent.
    pub(super) watched: bool,
    trees: Trees<Pending>,
    mailbox: Arc<Mailbox>,
    mail: Mail,
    replays: BinaryHeap<Reverse<(Instant, Slot)>>,
    kept_bytes: usize,
    rules: Rules,
    counts: Counts,
    context: Context,
    /// The latest checkpoint whose barrier it has sent, and the latest that it knows to be complete.
    pub(super) passed: u64,
    pub(super) committed: u64,
    orders_version: u64,
    /// Completed trees since the last barrier, and before it.
    uncommitted: Vec<Slot>,
    committing: Vec<Slot>,
    /// `None` if nothing in the topology uses event time.
    announcer: Option<Announcer>,
    wave: Wave,
    /// Whether the spout has had the chance to name its splits.
    pub(super) has_started: bool,
    /// Whether the spout is active, and whether it also had room at the last look.
    pub(super) is_active: bool,
    is_free: bool,
    bell: Arc<Bell>,
    started: Instant,
    now: Instant,
    now_micros: u64,
    flushed_at: Instant,
    emitted_at_flush: u64,
    next_sweep: Instant,
    held_until: Option<Instant>,
}

/// What the companion thread has done with outcomes on behalf of an [`AckListener`](crate::AckListener).
#[derive(Default)]
pub(super) struct Listening {
    pub in_progress: bool,
    pub told_of_failure: bool,
}

struct Rules {
    tracked: bool,
    rewinds: bool,
    /// Whether a completed tree waits for a checkpoint before it is acked.
    defers: bool,
    most_pending: usize,
    timeout: Option<Duration>,
    default_stream: Option<usize>,
    /// The `errors` stream and the retry limit, if there are both and the stream has a reader.
    dead_letters: Option<(usize, u32)>,
}

fn most_pending(settings: &Settings) -> usize {
    settings.max_spout_pending.map_or(DEFAULT_MOST_PENDING, |most| (most as usize).min(MOST_TREES / 2))
}

impl Source {
    pub fn new(
        context: &Context,
        outbox: Outbox,
        mailbox: Arc<Mailbox>,
        bell: Arc<Bell>,
        control: Arc<Control>,
    ) -> Self {
        let (settings, rewinds) = (context.settings(), context.component().traits.rewinds);
        let stream = |name: &str| outbox.streams.iter().position(|stream| stream.declared.name == name);
        // A call is always tracked, so that its failure reaches its caller and nothing else.
        let takes_calls = context.component().function().is_some();
        let rules = Rules {
            tracked: takes_calls || context.topology().recovery == Recovery::Replay,
            rewinds,
            defers: !rewinds
                && !takes_calls
                && context.topology().components.iter().any(|component| component.traits.stateful),
            most_pending: most_pending(settings),
            timeout: settings.message_timeout,
            default_stream: stream(DEFAULT_STREAM),
            dead_letters: stream(ERRORS_STREAM)
                .filter(|index| !takes_calls && outbox.streams[*index].has_readers())
                .zip(settings.max_retries),
        };
        let (now, restored) = (control.now(), control.orders().completed);
        Self {
            outbox,
            control,
            splits: Splits::new(settings.watermark_idle),
            outcomes: Vec::new(),
            listening: Listening::default(),
            error: None,
            watched: false,
            trees: Trees::new(context.task, fastrand::u64(..)),
            mailbox,
            mail: Mail::default(),
            replays: BinaryHeap::new(),
            kept_bytes: 0,
            rules,
            counts: Counts::default(),
            context: context.clone(),
            passed: restored,
            committed: restored,
            orders_version: 0,
            uncommitted: Vec::new(),
            committing: Vec::new(),
            announcer: context.job.uses_event_time().then(|| Announcer::new(context.job.is_stepped)),
            wave: Wave::default(),
            has_started: false,
            is_active: false,
            is_free: false,
            bell,
            started: now,
            now,
            now_micros: 0,
            flushed_at: now,
            emitted_at_flush: 0,
            next_sweep: now,
            held_until: None,
        }
    }

    pub(super) fn follow_settings(&mut self, settings: &Settings) {
        (self.rules.most_pending, self.rules.timeout) = (most_pending(settings), settings.message_timeout);
    }

    fn read_clock(&mut self) {
        self.now = self.control.now();
        self.now_micros = (self.now - self.started).as_micros() as u64;
        self.outbox.judge_rate(self.now);
    }

    /// Prepares for an emit by a spout that may have been waiting for any length of time.
    pub fn resume_after_wait(&mut self) {
        self.read_clock();
        if !std::mem::replace(&mut self.watched, true) {
            self.bell.ring();
        }
    }

    /// Trees that have not completed, the failed ones that await replay included.
    #[inline]
    fn open_trees(&self) -> usize {
        self.trees.len() - self.backlog()
    }

    #[inline]
    pub fn has_room(&self) -> bool {
        self.open_trees() + self.outcomes.len() < self.rules.most_pending
            && self.backlog() < MOST_UNCOMMITTED
            && self.kept_bytes < MOST_KEPT_BYTES
            && !self.outbox.alert
            && self.held_until.is_none()
    }

    /// Whether every tree has been settled, and the spout told.
    pub(super) fn is_settled(&self) -> bool {
        self.open_trees() == 0
            && self.outcomes.is_empty()
            && !self.listening.in_progress
            && !self.listening.told_of_failure
    }

    #[inline]
    pub fn emit(&mut self, address: Address<'_>, tracking: Tracking, values: &[Value<'_>]) {
        self.track(address, tracking, values);
        if let Some(announcer) = &mut self.announcer {
            self.has_started = true;
            self.splits.heard(self.outbox.take_event_time());
            announcer.note_life();
        }
    }

    #[inline]
    fn track(&mut self, address: Address<'_>, tracking: Tracking, values: &[Value<'_>]) {
        let usual = self.rules.default_stream.filter(|_| address.stream.is_none());
        let Some(stream) = usual.or_else(|| self.outbox.find_stream(address.stream.unwrap_or(DEFAULT_STREAM))) else {
            return;
        };
        let id = if let Tracking::Id(id) = tracking { Some(id) } else { None };
        if self.outcomes.len() >= MOST_TREES {
            return self.overflow();
        }
        if !self.rules.tracked || tracking == Tracking::None {
            self.outbox.anchors.set(std::iter::empty());
            self.outbox.route(stream, address.task, values);
            self.outcomes.extend(id.map(Outcome::Acked));
            return;
        }
        let Some(slot) = self.trees.claim() else { return self.overflow() };
        let pending = self.trees.payload(slot);
        (pending.id, pending.stream, pending.task, pending.failures) = (id, stream, address.task, 0);
        pending.wave = self.wave.of(id);
        pending.kept = id.is_none() || self.rules.rewinds || self.rules.dead_letters.is_some();
        if pending.kept {
            values.iter().for_each(|value| write_value(&mut pending.values, *value));
            self.kept_bytes += pending.values.len();
        }
        self.launch(slot, stream, address.task, values);
    }

    #[cold]
    fn overflow(&mut self) {
        let cause = format!("it emitted more than {MOST_TREES} tracked tuples without returning");
        self.error.get_or_insert(("next", Error::fatal(cause)));
    }

    #[inline]
    fn launch(&mut self, slot: Slot, stream: usize, task: Option<TaskId>, values: &[Value<'_>]) {
        let root = self.trees.open(slot, self.now_micros);
        self.outbox.anchors.set(std::iter::once(root));
        self.outbox.route(stream, task, values);
        let edges = self.outbox.anchors.take_edges();
        // A refused tuple made no edge, and must not pass for a processed one.
        if !self.outbox.has_fault() {
            self.toggle(root, edges);
        }
    }

    #[inline]
    fn toggle(&mut self, root: crate::ack::Root, edges: u64) {
        if let Some((slot, born)) = self.trees.toggle(root, edges) {
            self.counts.acked += 1;
            self.counts.latency_micros += self.now_micros - born;
            let pending = self.trees.payload(slot);
            self.wave.settle(pending.wave);
            if self.rules.defers {
                return self.uncommitted.push(slot);
            }
            self.outcomes.extend(pending.id.map(Outcome::Acked));
            self.release(slot);
        }
    }

    #[inline]
    fn release(&mut self, slot: Slot) {
        let Pending { values, kept, .. } = self.trees.payload(slot);
        *kept = false;
        self.kept_bytes -= values.len();
        values.clear();
        values.shrink_to(REUSED_BYTES);
        self.trees.release(slot);
    }

    /// Reads the mail, judges time-outs, replays and sends. Returns the time, and whether there was any mail.
    pub(super) fn tend(&mut self) -> (Instant, bool) {
        let before = self.now;
        self.read_clock();
        if self.outbox.is_blocked() {
            self.counts.held_nanos += (self.now - before).as_nanos() as u64;
        }
        self.held_until.take_if(|until| *until <= self.now);
        let had_mail = self.read_mail();
        self.sweep();
        self.outbox.retry();
        self.replay();
        self.follow_checkpoints();
        let was_free = self.is_free && self.has_room();
        self.is_free = self.is_active && self.has_room();
        self.pass_watermark_on(if was_free { self.now - before } else { Duration::ZERO });
        if self.now - self.flushed_at >= LINGER {
            self.flush();
        }
        (self.now, had_mail)
    }

    fn read_mail(&mut self) -> bool {
        let mut mail = std::mem::take(&mut self.mail);
        self.mailbox.collect(&mut mail);
        for (root, edges) in &mail.acks {
            self.toggle(*root, *edges);
        }
        for notice in &mail.notices {
            match notice {
                Notice::Failed(root, cause) => {
                    self.trees.fail(*root).into_iter().for_each(|slot| self.fail(slot, Some(cause)))
                }
                Notice::Lost(root) => self.trees.fail(*root).into_iter().for_each(|slot| self.fail(slot, None)),
                Notice::AllLost => self.trees.fail_all().into_iter().for_each(|slot| self.fail(slot, None)),
                Notice::Extend(root) => self.trees.extend(*root, self.now_micros),
                Notice::Answer { call, text, .. } => self.context.monitor.calls.settle(*call, Ok(text.to_string())),
                Notice::Checkpoint(_) => (),
                Notice::Hold => self.held_until = Some(self.now + HOLD),
                Notice::Stalled => self.next_sweep = self.now + self.rules.timeout.unwrap_or_default(),
            }
        }
        self.mail = mail;
        !self.mail.is_empty()
    }

    /// Sends part-filled batches, and publishes the figures.
    pub(super) fn flush(&mut self) {
        if self.has_fresh_output() {
            self.control.note_changes();
        }
        (self.flushed_at, self.emitted_at_flush) = (self.now, self.outbox.emitted());
        self.outbox.flush();
        let mut report = self.context.monitor.report.lock();
        (report.counts, report.pending) = (self.counts, self.open_trees() as u64);
        self.outbox.fill_report(&mut report);
    }

    /// Whether anything has been emitted since the last flush.
    pub(super) fn has_fresh_output(&self) -> bool {
        self.outbox.emitted() != self.emitted_at_flush
    }

    /// When part-filled batches should leave at the latest.
    pub(super) fn flush_due(&self) -> Instant {
        self.flushed_at + LINGER
    }

    /// When [`Self::tend`] is next needed if no bell rings.
    pub(super) fn next_duty(&self) -> Option<Instant> {
        let sweeps = self.rules.timeout.is_some() && self.open_trees() > 0;
        earliest([sweeps.then_some(self.next_sweep), self.next_replay(), self.held_until, self.next_watermark_duty()])
    }

    /// Forgets the ids of a spout that is being replaced: its successor would take them for its own.
    pub(super) fn forget_ids(&mut self) {
        self.outcomes.clear();
        self.listening = Listening::default();
        self.trees.payloads().for_each(|pending| pending.id = None);
    }
}
