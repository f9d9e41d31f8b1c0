//! When a spout's watermark leaves.

use std::time::{Duration, Instant};

use super::Source;
use crate::flow::lane::Marker;
use crate::task::earliest;
use crate::time::Watermark;

/// How often a silent spout looks at whether a split has fallen idle.
const IDLE_CHECK: Duration = Duration::from_millis(100);

/// Holds a watermark until the trees before it have completed, or a replay would be late.
#[derive(Default)]
pub(super) struct Wave {
    /// What trees that open now belong to.
    pub number: u32,
    /// The watermark, and how many trees of earlier waves are unsettled.
    held: Option<(Watermark, usize)>,
}

impl Wave {
    /// Notes that a tree of this wave will not be emitted again.
    #[inline]
    pub fn settle(&mut self, number: u32) {
        if let Some((_, unsettled)) = self.held.as_mut().filter(|_| number != self.number) {
            *unsettled = unsettled.saturating_sub(1);
        }
    }
}

impl Source {
    /// `was_free` is for how long the spout could have emitted since the last call.
    pub(super) fn pass_watermark_on(&mut self, was_free: Duration) {
        let unsettled = self.open_trees();
        let Some(announcer) = &mut self.announcer else { return };
        self.splits.pass(was_free);
        let knows_times = !self.context.component().time_fields.is_empty();
        if self.wave.held.is_some() || !self.has_started {
            announcer.withdraw();
        } else if announcer.offer(self.splits.watermark(knows_times), self.now) {
            self.wave =
                Wave { number: self.wave.number.wrapping_add(1), held: announcer.take(self.now).zip(Some(unsettled)) };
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
        earliest([self.announcer.as_ref()?.due_at(), may_fall_idle.then(|| self.now + IDLE_CHECK)])
    }
}
