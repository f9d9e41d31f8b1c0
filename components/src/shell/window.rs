//! How far a bolt's child has come in its input, and so how much more it may be given.
//!
//! Inputs are numbered from 1. A child reads in order, so an ack, or the reply to a heartbeat, shows that it has
//! passed every input before. What waits in front of it is kept to a moment's work, however slow it is.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// How much of the child's work may wait for it.
const QUEUED_WORK: Duration = Duration::from_millis(100);
/// One to work on and one to read next.
const SMALLEST: u64 = 2;
const LARGEST: u64 = 2048;
const HEARTBEAT_PERIOD: Duration = Duration::from_secs(1);

struct Heartbeat {
    /// The last input before it, and how many the child had yet to pass when it was sent.
    after: u64,
    ahead: u64,
    /// The ticks before it.
    ticks: u64,
    sent_at: Instant,
}

pub(super) struct Window {
    written: u64,
    passed: u64,
    size: u64,
    largest: u64,
    ticks: u64,
    /// The inputs and ticks before the last heartbeat that was answered.
    answered: Option<(u64, u64)>,
    /// Unanswered ones. There are several only after a doubtful `sync`.
    heartbeats: VecDeque<Heartbeat>,
    /// Whether a `sync` is certain to come.
    awaits_sync: bool,
    last_heartbeat: Option<Instant>,
}

impl Window {
    pub fn new(most_pending: Option<u32>) -> Self {
        let largest = most_pending.map_or(LARGEST, |most| u64::from(most).clamp(1, LARGEST));
        Self {
            written: 0,
            passed: 0,
            size: SMALLEST.min(largest),
            largest,
            ticks: 0,
            answered: None,
            heartbeats: VecDeque::new(),
            awaits_sync: false,
            last_heartbeat: None,
        }
    }

    pub fn next_input(&self) -> u64 {
        self.written + 1
    }

    pub fn add_input(&mut self) {
        self.written += 1;
    }

    /// The last input that the child is known to have read.
    pub fn passed(&self) -> u64 {
        self.passed
    }

    pub fn waiting(&self) -> u64 {
        self.written - self.passed
    }

    pub fn has_room(&self) -> bool {
        self.waiting() < self.size
    }

    pub fn pass(&mut self, input: u64) {
        if input <= self.written {
            self.passed = self.passed.max(input);
        }
    }

    /// Numbers a tick, unless too many wait already: a child that is slower than its ticks would drown in them.
    pub fn add_tick(&mut self) -> Option<u64> {
        (self.ticks - self.answered.map_or(0, |(_, ticks)| ticks) < 4).then(|| {
            self.ticks += 1;
            self.ticks
        })
    }

    /// Whether the child has got past its own set-up.
    pub fn has_begun(&self) -> bool {
        self.answered.is_some() || self.passed > 0
    }

    /// Whether a heartbeat that followed the last input has been answered.
    pub fn is_caught_up(&self) -> bool {
        self.answered.map_or(0, |(inputs, _)| inputs) == self.written
    }

    pub fn awaits_sync(&self) -> bool {
        self.awaits_sync
    }

    /// Says whether to send a heartbeat now, and if so counts it as sent.
    pub fn take_heartbeat(&mut self, now: Instant, is_draining: bool) -> bool {
        let is_due = self.last_heartbeat.is_none_or(|last| now.saturating_duration_since(last) >= HEARTBEAT_PERIOD)
            || 2 * self.waiting() >= self.size
            || self.answered.is_some_and(|(_, ticks)| self.ticks > ticks + 1)
            || is_draining && !self.is_caught_up();
        let sends = is_due && !self.awaits_sync;
        if sends {
            let (after, ahead, ticks) = (self.written, self.waiting(), self.ticks);
            self.heartbeats.push_back(Heartbeat { after, ahead, ticks, sent_at: now });
            (self.awaits_sync, self.last_heartbeat) = (true, Some(now));
        }
        sends
    }

    /// Notes a `sync`. One that is `doubtful` proves nothing, and another heartbeat takes its place.
    pub fn sync(&mut self, now: Instant, doubtful: bool) {
        self.awaits_sync = false;
        if doubtful && self.heartbeats.len() as u64 <= 2 * LARGEST {
            return;
        }
        let Some(Heartbeat { after, ahead, ticks, sent_at }) = self.heartbeats.pop_front() else { return };
        self.pass(after);
        self.answered = Some((after, ticks));
        if ahead > 0 {
            let fitting = ahead as f64 * QUEUED_WORK.div_duration_f64(now.saturating_duration_since(sent_at));
            // It grows only with use, so that a quiet spell proves nothing about a burst.
            self.size = (fitting as u64).min(self.size.max(4 * ahead)).max(SMALLEST).min(self.largest);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Fills the window, and has a child that never acks work through it, some times over.
    fn settle(window: &mut Window, now: &mut Instant, each: Duration) -> u64 {
        for _ in 0..10 {
            while window.has_room() {
                window.add_input();
            }
            assert!(window.take_heartbeat(*now, false));
            *now += each * window.waiting() as u32;
            window.sync(*now, false);
        }
        window.size
    }

    #[test]
    fn it_follows_the_childs_pace() {
        let (mut window, mut now) = (Window::new(None), Instant::now());
        assert_eq!(settle(&mut window, &mut now, Duration::from_micros(10)), LARGEST);
        assert_eq!(settle(&mut window, &mut now, Duration::from_micros(999)), 100);
        assert_eq!(settle(&mut window, &mut now, Duration::from_secs(5)), SMALLEST);
        assert_eq!(settle(&mut Window::new(Some(7)), &mut now, Duration::ZERO), 7);
    }

    #[test]
    fn a_sync_after_an_error_does_not_pass_for_a_reply() {
        let (mut window, now) = (Window::new(None), Instant::now());
        window.add_input();
        assert!(window.take_heartbeat(now, true));
        window.sync(now, true);
        assert!(!window.is_caught_up());
        assert!(window.take_heartbeat(now, true), "it may have been the reply, so no other need come");
        window.sync(now, false);
        assert!(window.is_caught_up());
    }
}
