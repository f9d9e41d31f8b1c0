//! Works out a bolt's watermark from its lanes', and when to pass it on.

use std::time::{Duration, Instant};

use gale_topology::{Component, Role};

use super::splits::Split;
use super::{Announcer, Watermark};
use crate::Context;
use crate::flow::inbox::InLane;
use crate::flow::lane::Marker;
use crate::flow::sender::Course;

/// A bolt that is always busy stops taking input once a watermark has waited this long for it.
const LONGEST_BUSY_WAIT: Duration = Duration::from_millis(200);
/// The most silence that one sign of life from a sender can vouch for.
const MOST_SILENCE_AT_ONCE: Duration = Duration::from_secs(1);

struct Lane {
    course: Course,
    /// Identifies the sending bolt, if it only passes watermarks on.
    relay: Option<usize>,
    has_ended: bool,
    /// `None` holds everything back.
    heard: Option<Watermark>,
    heard_at: Instant,
    /// Where the time field first exists, each lane is a split.
    split: Split,
    /// The latest time among the tuples that came out of order.
    latest_mixed: Option<i64>,
}

pub(crate) struct LaneTimes {
    lanes: Vec<Lane>,
    is_origin: bool,
    idle_after: Duration,
    /// The input's watermark; the outer `None` says that it must be worked out again.
    input: Option<Option<Watermark>>,
    /// The furthest that it, or a timer that has fired, has been.
    pub reached: Option<i64>,
    announcer: Announcer,
    busy_since: Option<Instant>,
}

impl LaneTimes {
    pub fn new(lanes: &[InLane], context: &Context, now: Instant) -> Self {
        let is_relay = |component: &Component| component.role == Role::Bolt && component.time_fields.is_empty();
        let relays: Vec<_> = context.topology().task_ranges().filter(|(component, _)| is_relay(component)).collect();
        let lane = |lane: &InLane| Lane {
            course: lane.course,
            relay: relays.iter().position(|(_, tasks)| tasks.contains(&lane.task)),
            has_ended: false,
            heard: None,
            heard_at: now,
            split: Split::default(),
            latest_mixed: None,
        };
        Self {
            lanes: lanes.iter().map(lane).collect(),
            is_origin: !context.component().time_fields.is_empty(),
            idle_after: context.settings().watermark_idle,
            input: None,
            reached: None,
            announcer: Announcer::new(context.job.is_stepped),
            busy_since: None,
        }
    }

    pub fn note(&mut self, lane: usize, marker: Marker, now: Instant) {
        let lane = &mut self.lanes[lane];
        let watermark = match marker {
            Marker::Time(watermark) => watermark,
            Marker::End { complete: true, .. } => {
                Watermark { time: lane.heard.and_then(|heard| heard.time), idle: true }
            }
            Marker::Mixed => return (lane.heard, self.input) = (None, None),
            _ => return,
        };
        lane.has_ended = matches!(marker, Marker::End { .. });
        if lane.heard.replace(watermark).is_none() {
            // What came before was not in its source's order.
            lane.latest_mixed = lane.latest_mixed.max(std::mem::take(&mut lane.split).watermark(self.idle_after).time);
        }
        if watermark.idle && lane.latest_mixed.is_some() {
            // Every split has been read to its end, so the furthest counts.
            lane.split.heard(lane.latest_mixed.take());
        }
        // Silence counts only while the sender is seen to send elsewhere, never while it is held back.
        let since = now - std::mem::replace(&mut lane.heard_at, now);
        lane.split.silence += if watermark.idle { self.idle_after } else { since.min(MOST_SILENCE_AT_ONCE) };
        self.announcer.note_life();
        self.input = None;
    }

    /// Notes the latest event time emitted for a lane's tuples or, with no lane, by the bolt's own accord.
    pub fn emitted(&mut self, lane: Option<usize>, time: Option<i64>) {
        if self.is_origin && (lane.is_some() || time.is_some()) {
            let lanes = lane.map_or(0..self.lanes.len(), |lane| lane..lane + 1);
            self.lanes[lanes].iter_mut().for_each(|lane| lane.split.heard(time));
            self.input = None;
        }
    }

    pub fn input(&mut self) -> Option<Watermark> {
        let input = *self.input.get_or_insert_with(|| {
            if self.lanes.iter().any(|lane| lane.course != Course::Back && lane.heard.is_none()) {
                None
            } else if self.is_origin {
                let forward = self.lanes.iter().filter(|lane| lane.course != Course::Back);
                Watermark::combine(forward.map(|lane| lane.split.watermark(self.idle_after)))
            } else {
                let senders = self.lanes.chunk_by(|a, b| a.relay.is_some() && a.relay == b.relay);
                Watermark::combine(senders.filter_map(slowest))
            }
        });
        self.reached = self.reached.max(input.and_then(|input| input.time));
        input
    }

    /// The watermark to send now, if any. It never overtakes what a busy bolt has yet to emit.
    pub fn next_output(&mut self, output: Option<Watermark>, is_busy: bool, now: Instant) -> Option<Watermark> {
        let is_due = self.announcer.offer(output, now);
        self.busy_since = if is_due && is_busy { self.busy_since.or(Some(now)) } else { None };
        (is_due && !is_busy).then(|| self.announcer.take(now)).flatten()
    }

    /// Whether to pass [`Marker::Mixed`] on.
    pub fn retract(&mut self) -> bool {
        !self.is_origin && self.announcer.retract()
    }

    /// For a task that can send nothing now.
    pub fn withdraw(&mut self) {
        self.announcer.withdraw();
        self.busy_since = None;
    }

    pub fn is_overdue(&self, now: Instant) -> bool {
        self.busy_since.is_some_and(|since| now - since >= LONGEST_BUSY_WAIT)
    }

    pub fn next_duty(&self) -> Option<Instant> {
        self.announcer.due_at().filter(|_| self.busy_since.is_none())
    }
}

/// The tasks of a bolt that only passes watermarks on all hear the same ones. So when a source wakes, a task
/// that still says that it is idle is only behind the others.
fn slowest(lanes: &[Lane]) -> Option<Watermark> {
    let live = lanes.iter().filter(|lane| !lane.has_ended).filter_map(|lane| lane.heard);
    let slowest = live.reduce(|a, b| Watermark { time: a.time.min(b.time), idle: a.idle && b.idle });
    slowest.or_else(|| Watermark::combine(lanes.iter().filter_map(|lane| lane.heard)))
}
