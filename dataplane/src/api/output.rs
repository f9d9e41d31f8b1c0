//! Where a bolt emits, acks and fails.

use std::fmt;
use std::sync::{Arc, Weak};
use std::time::Instant;

use gale_topology::{DEFAULT_STREAM, Recovery, TaskId};
use gale_wire::report::TaskReport;
use smallvec::SmallVec;

use super::held::{Dropped, Held};
use crate::ack::Root;
use crate::ack::post::{AckBuffer, Notice};
use crate::flow::outbox::Outbox;
use crate::task::monitor::shortened;
use crate::{OwnedTuple, Row, Tuple};

/// What a bolt has done with one input stream.
#[derive(Clone, Copy, Default)]
pub(crate) struct Outcomes {
    pub executed: u64,
    pub failed: u64,
    /// Held and not settled, or given back for replay.
    pub unsettled: u64,
}

/// Where a bolt emits, acks and fails.
///
/// A tuple that cannot be emitted, such as one with the wrong number of fields, fails the call that emitted it.
pub struct Output {
    pub(crate) outbox: Outbox,
    pub(crate) acks: AckBuffer,
    pub(crate) outcomes: Vec<Outcomes>,
    pub(crate) now: Instant,
    pub(crate) dropped: Dropped,
    /// Why something that no replay brings back has been lost, if it has.
    pub(crate) loss: Option<String>,
    pub(crate) watermark: i64,
    pub(crate) wall_clock: i64,
    late: u64,
    pub(crate) recovery: Recovery,
    held_results: Vec<Weak<OwnedTuple>>,
    /// Where the tuple that was last held ends in its batch, until it is settled or the tuple loop pauses.
    pub(crate) last_held: Option<usize>,
    default_stream: Option<usize>,
    held_micros: u64,
    tasks: Vec<TaskId>,
}

impl Output {
    pub(crate) fn new(outbox: Outbox, acks: AckBuffer, inputs: usize, recovery: Recovery, now: Instant) -> Self {
        Self {
            default_stream: outbox.streams.iter().position(|stream| stream.declared.name == DEFAULT_STREAM),
            outbox,
            acks,
            outcomes: vec![Outcomes::default(); inputs],
            now,
            dropped: Arc::default(),
            loss: None,
            watermark: i64::MIN,
            wall_clock: 0,
            late: 0,
            recovery,
            held_results: Vec::new(),
            last_held: None,
            held_micros: 0,
            tasks: Vec::new(),
        }
    }

    /// Emits on the default stream. Inside `execute`, the tuple is anchored to the input.
    #[inline(always)]
    pub fn emit(&mut self, row: impl Row) {
        match self.default_stream {
            Some(stream) => self.outbox.send(stream, row),
            None => drop(self.outbox.find_stream(DEFAULT_STREAM)),
        }
    }

    /// Emits on a named stream, as [`Self::emit`] does.
    #[inline]
    pub fn emit_on(&mut self, stream: &str, row: impl Row) {
        if let Some(stream) = self.outbox.find_stream(stream) {
            self.outbox.send(stream, row);
        }
    }

    /// Starts a tuple on a named stream, to give it a task or other anchors.
    pub fn on(&mut self, stream: &str) -> Emission<'_> {
        self.outbox.refusal = None;
        Emission { stream: self.outbox.find_stream(stream), task: None, roots: None, out: self }
    }

    /// Starts a tuple on the default stream that is anchored to these held tuples and nothing else.
    pub fn anchored<'h>(&mut self, anchors: impl IntoIterator<Item = &'h Held>) -> Emission<'_> {
        self.on(DEFAULT_STREAM).anchored(anchors)
    }

    /// Starts a tuple on the default stream whose failure replays nothing.
    pub fn unanchored(&mut self) -> Emission<'_> {
        self.anchored([])
    }

    /// Keeps the tuple being executed, and its trees open, until it is acked or failed by hand.
    pub fn hold(&mut self, input: &Tuple<'_>) -> Held {
        self.count(input, |outcomes| outcomes.unsettled += 1);
        self.last_held = Some(input.end_address());
        let _result = self.outbox.anchors.roots().contains(&Root::FINAL).then(|| self.list_result(input));
        let anchors = &mut self.outbox.anchors;
        Held {
            tuple: input.to_owned(),
            end_address: input.end_address(),
            roots: anchors.roots().into(),
            _result,
            edge: anchors.new_edge(),
            since: self.now,
            dropped: Arc::clone(&self.dropped),
        }
    }

    /// Acks a held tuple.
    pub fn ack(&mut self, mut held: Held) {
        self.last_held.take_if(|end| *end == held.end_address);
        self.count(&held.tuple(), |outcomes| outcomes.unsettled = outcomes.unsettled.saturating_sub(1));
        self.held_micros += self.now.saturating_duration_since(held.since).as_micros() as u64;
        for root in held.roots.drain(..) {
            self.acks.add(root, held.edge);
        }
    }

    /// Fails a held tuple, and so each of its trees. The cause goes with a dead letter.
    pub fn fail(&mut self, mut held: Held, cause: impl fmt::Display) {
        self.last_held.take_if(|end| *end == held.end_address);
        self.count(&held.tuple(), |outcomes| {
            outcomes.unsettled = outcomes.unsettled.saturating_sub(1);
            outcomes.failed += 1;
        });
        self.fail_trees(held.roots.drain(..), &cause.to_string());
    }

    /// Restarts the time-out of a held tuple's trees.
    pub fn reset_timeout(&mut self, held: &Held) {
        for root in &held.roots {
            self.acks.directory.notify(&Notice::Extend(*root), true);
        }
    }

    /// Why an emit in this call was refused, if one was. Taking the cause keeps it from failing the call, so that
    /// a bolt can fail the held tuples that are at fault instead.
    pub fn take_refusal(&mut self) -> Option<String> {
        self.outbox.take_fault().map(|fault| fault.to_string())
    }

    /// The time at which the current batch or callback began. Under the test kit, it is the test's time.
    pub fn now(&self) -> Instant {
        self.now
    }

    /// Processing time, in milliseconds since 1970, as of [`Self::now`].
    pub fn wall_clock(&self) -> i64 {
        self.wall_clock
    }

    /// How far event time has come in every source, with no allowance for disorder. It is `i64::MIN` until
    /// that is known, and `i64::MAX` at the end of input.
    pub fn watermark(&self) -> i64 {
        self.watermark
    }

    /// Counts a tuple that came too late for its window.
    pub fn count_late(&mut self) {
        self.late += 1;
    }

    /// Emits on the default stream something that a replay of the input would not make again, such as a full
    /// window. If it fails, the topology returns to its last checkpoint. Outside `execute`, everything that a
    /// bolt with managed state emits is treated so.
    pub fn emit_from_state(&mut self, row: impl Row) {
        let roots = (self.recovery == Recovery::Replay).then(|| [Root::FINAL].into_iter().collect());
        Emission { roots, ..self.on(DEFAULT_STREAM) }.emit(row);
    }

    fn count(&mut self, input: &Tuple<'_>, change: impl FnOnce(&mut Outcomes)) {
        if let Some(outcomes) = self.outcomes.get_mut(input.input().index) {
            change(outcomes);
        }
    }

    fn list_result(&mut self, input: &Tuple<'_>) -> Arc<OwnedTuple> {
        if self.held_results.len() == self.held_results.capacity() {
            self.held_results.retain(|result| result.strong_count() > 0);
            self.held_results.reserve(self.held_results.len());
        }
        let result = Arc::new(input.to_owned());
        self.held_results.push(Arc::downgrade(&result));
        result
    }

    /// The held tuples that no spout can replay.
    pub(crate) fn held_results(&self) -> impl Iterator<Item = Arc<OwnedTuple>> {
        self.held_results.iter().filter_map(Weak::upgrade)
    }

    pub(crate) fn fail_trees(&mut self, roots: impl Iterator<Item = Root>, cause: &str) {
        // Where failures roll back, only calls have trees, and a failed call loses nothing.
        let mut roots = roots.peekable();
        if self.recovery == Recovery::Rollback && roots.peek().is_none() {
            self.loss = Some(cause.to_owned());
        }
        for root in roots {
            match root {
                Root::FINAL => self.loss = Some(cause.to_owned()),
                _ => self.acks.directory.notify(&Notice::Failed(root, shortened(cause)), true),
            }
        }
    }

    /// Has trees replayed without counting it against their retry limit.
    pub(crate) fn replay_trees(&mut self, roots: impl Iterator<Item = Root>, cause: &str) {
        for root in roots {
            match root {
                Root::FINAL => self.loss = Some(cause.to_owned()),
                _ => self.acks.directory.notify(&Notice::Lost(root), true),
            }
        }
    }

    /// Tells the anchors' trees of the edges made under them, and acks `edge` along with that.
    #[inline]
    pub(crate) fn settle_anchors(&mut self, edge: u64) {
        let edges = self.outbox.anchors.take_edges() ^ edge;
        if edges != 0 {
            for root in self.outbox.anchors.roots() {
                self.acks.add(*root, edges);
            }
        }
    }

    pub(crate) fn acked(&self) -> u64 {
        self.outcomes.iter().map(Outcomes::acked).sum()
    }

    pub(crate) fn executed(&self) -> u64 {
        self.outcomes.iter().map(|outcomes| outcomes.executed).sum()
    }

    pub(crate) fn fill_report(&self, report: &mut TaskReport, execute_nanos: u64) {
        self.outbox.fill_report(report);
        for (outcomes, counts) in self.outcomes.iter().zip(&mut report.inputs) {
            (counts.executed, counts.acked, counts.failed) = (outcomes.executed, outcomes.acked(), outcomes.failed);
        }
        report.counts.executed = self.executed();
        report.counts.acked = self.acked();
        report.counts.failed = self.outcomes.iter().map(|outcomes| outcomes.failed).sum();
        report.counts.late = self.late;
        report.counts.execute_nanos = execute_nanos;
        report.counts.latency_micros = execute_nanos / 1000 + self.held_micros;
    }
}

impl Outcomes {
    fn acked(&self) -> u64 {
        self.executed.saturating_sub(self.failed + self.unsettled)
    }
}

/// A tuple that a bolt is about to emit.
///
/// ```
/// # use gale_dataplane::*;
/// fn emit_total(out: &mut Output, batch: Vec<Held>, auditor: u32) {
///     out.on("totals").direct(auditor).anchored(&batch).emit([batch.len()]);
///     batch.into_iter().for_each(|held| out.ack(held));
/// }
/// ```
#[must_use = "nothing is sent until `emit`"]
pub struct Emission<'o> {
    out: &'o mut Output,
    stream: Option<usize>,
    task: Option<TaskId>,
    roots: Option<SmallVec<[Root; 2]>>,
}

impl<'o> Emission<'o> {
    /// Names the task that gets it, on a stream with a direct grouping.
    pub fn direct(mut self, task: TaskId) -> Self {
        self.task = Some(task);
        self
    }

    /// Anchors it to these held tuples, in place of the tuple being executed.
    pub fn anchored<'h>(mut self, anchors: impl IntoIterator<Item = &'h Held>) -> Self {
        let mut roots: SmallVec<_> = anchors.into_iter().flat_map(|held| &held.roots).copied().collect();
        // An edge that entered a tree twice would cancel itself.
        roots.sort_unstable();
        roots.dedup();
        self.roots = Some(roots);
        self
    }

    /// Anchors it to nothing, so that its failure replays nothing.
    pub fn unanchored(self) -> Self {
        self.anchored([])
    }

    /// Emits it, and returns the tasks that it goes to.
    pub fn emit(self, row: impl Row) -> &'o [TaskId] {
        row.with_values(|values| self.send(values))
    }

    fn send(self, values: &[crate::Value<'_>]) -> &'o [TaskId] {
        let Self { out, stream, task, roots } = self;
        let usual = roots.as_ref().map(|roots| {
            out.settle_anchors(0);
            let usual = SmallVec::<[Root; 2]>::from_slice(out.outbox.anchors.roots());
            out.outbox.anchors.set(roots.iter().copied());
            usual
        });
        if let Some(stream) = stream {
            out.outbox.route(stream, task, values);
        }
        if let Some(usual) = usual {
            out.settle_anchors(0);
            out.outbox.anchors.set(usual.into_iter());
        }
        if let Some(cause) = out.outbox.refusal.take() {
            // Otherwise acking the anchors would pass the refused tuple off as processed.
            if roots.is_some() || out.outbox.anchors.roots().is_empty() {
                out.fail_trees(roots.into_iter().flatten(), &cause);
            }
            return &[];
        }
        out.tasks.clear();
        out.tasks.extend(out.outbox.last_tasks());
        &out.tasks
    }
}
