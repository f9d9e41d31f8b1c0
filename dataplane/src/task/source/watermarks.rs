//! When a spout's watermark leaves.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use super::Source;
use crate::ack::MOST_TREES;
use crate::flow::lane::Marker;
use crate::task::earliest;
use crate::time::{Announcer, SplitState, Watermark};

/// How often a silent spout looks at whether a split has fallen idle.
const IDLE_CHECK: Duration = Duration::from_millis(100);
/// How long a spout has to emit a failed id again, if trees have no time-out.
const RESEND_WAIT: Duration = Duration::from_secs(30);

/// Holds a watermark until the trees before it have completed, or a replay would be late.
#[derive(Default)]
pub(super) struct Wave {
    /// What trees that open now belong to.
    pub number: u32,
    /// The watermark, and how many trees of earlier waves are unsettled.
    held: Option<(Watermark, usize)>,
    /// The failed ids that the spout may yet emit again, each with its wave and the end of the wait for it.
    failed: HashMap<u64, (u32, Instant)>,
    /// Those ids and ends in order, among others that have come back.
    waits: VecDeque<(Instant, u64)>,
}

impl Wave {
    /// Notes that a tree of this wave will not be emitted again.
    #[inline]
    pub fn settle(&mut self, number: u32) {
        if let Some((_, unsettled)) = self.held.as_mut().filter(|_| number != self.number) {
            *unsettled = unsettled.saturating_sub(1);
        }
    }

    /// The wave of a new tree: the failed one's, if it has the same id.
    #[inline]
    pub fn of(&mut self, id: Option<u64>) -> u32 {
        let failed = id.filter(|_| !self.failed.is_empty()).and_then(|id| self.failed.remove(&id));
        failed.map_or(self.number, |(wave, _)| wave)
    }

    /// For a new attempt, which has yet to hear any watermark.
    pub fn restarted(self) -> Self {
        Self { held: None, ..self }
    }

    fn end_waits(&mut self, now: Instant) {
        while let Some(&(end, id)) = self.waits.front() {
            let is_awaited = self.failed.get(&id).is_some_and(|(_, latest)| *latest == end);
            if is_awaited && end > now && self.waits.len() <= MOST_TREES {
                break;
            }
            self.waits.pop_front();
            if is_awaited {
                self.give_up(id);
            }
        }
    }

    fn give_up(&mut self, id: u64) {
        if let Some((wave, _)) = self.failed.remove(&id) {
            self.settle(wave);
        }
    }
}

impl Source {
    /// Holds the watermark back for a failed tree that only the spout can emit again.
    pub(super) fn await_resend(&mut self, id: Option<u64>, wave: u32) {
        let Some(id) = id.filter(|_| self.announcer.is_some()) else { return self.wave.settle(wave) };
        let end = self.now + self.rules.timeout.unwrap_or(RESEND_WAIT);
        self.wave.waits.push_back((end, id));
        self.wave.give_up(id);
        self.wave.failed.insert(id, (wave, end));
    }

    pub fn give_up(&mut self, id: u64) {
        self.wave.give_up(id);
    }

    /// If its splits will now be mixed, that is said at once, ahead of their records.
    pub fn set_split(&mut self, split: u64, state: SplitState) {
        self.splits.set(split, state);
        let is_mixed = state == SplitState::Behind && self.splits.is_mixed(self.knows_times());
        if is_mixed && self.announcer.as_mut().is_some_and(Announcer::retract) {
            self.wave.held = None;
            self.outbox.mark(Marker::Mixed);
        }
    }

    fn knows_times(&self) -> bool {
        !self.context.component().time_fields.is_empty()
    }

    /// `was_free` is for how long the spout could have emitted since the last call.
    pub(super) fn pass_watermark_on(&mut self, was_free: Duration) {
        self.wave.end_waits(self.now);
        let (unsettled, knows_times) = (self.open_trees() + self.wave.failed.len(), self.knows_times());
        let Some(announcer) = &mut self.announcer else { return };
        self.splits.pass(was_free);
        if self.wave.held.is_some() || !self.has_started {
            announcer.withdraw();
        } else if announcer.offer(self.splits.watermark(knows_times), self.now) {
            self.wave.number = self.wave.number.wrapping_add(1);
            self.wave.held = announcer.take(self.now).zip(Some(unsettled));
        }
        if let Some((watermark, _)) = self.wave.held.take_if(|(_, unsettled)| *unsettled == 0) {
            self.outbox.mark(Marker::Time(watermark));
            // The splits may have moved on while it was held.
            announcer.offer(self.splits.watermark(knows_times), self.now);
        }
    }

    /// `End` stands for every later watermark.
    pub(in crate::task) fn stop_watermarks(&mut self) {
        self.announcer = None;
    }

    pub(super) fn next_watermark_duty(&self) -> Option<Instant> {
        let may_fall_idle = self.is_free && self.splits.may_fall_idle();
        let wait_ends = self.wave.waits.front().map(|(end, _)| *end);
        earliest([self.announcer.as_ref()?.due_at(), wait_ends, may_fall_idle.then(|| self.now + IDLE_CHECK)])
    }
}
