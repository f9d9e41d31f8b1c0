//! When a spout is next called: its rate limit, and its back-off when idle.

use std::time::{Duration, Instant};

use crate::{Context, Error, Next, Result};

/// The shortest pause. Tuples that fall due within it leave together, and wake their receivers once.
const SHORTEST_PAUSE: Duration = Duration::from_micros(400);
const LONGEST_IDLE_PAUSE: Duration = Duration::from_millis(50);
/// How much of a delay a rate-limited spout may make up.
const CATCH_UP_SECONDS: f64 = 0.1;

pub(super) struct Pacing {
    /// Tuples a second for this task.
    rate: Option<f64>,
    /// Tuples that may be emitted now. It is negative after a call that emitted several.
    allowance: f64,
    refilled_at: Instant,
    limited_until: Instant,
    /// When the spout wants its next call; `None` to wait for a wake.
    wanted_at: Option<Instant>,
    idle_since: Option<Instant>,
}

impl Pacing {
    /// One task's share of its spout's rate.
    pub fn of(context: &Context, now: Instant) -> Result<Self> {
        let rate = match context.rate {
            Some(rate) if rate.is_nan() || rate <= 0.0 => return Err(Error::fatal("a rate must be above 0")),
            rate => rate.map(|rate| rate / f64::from(context.task_count())),
        };
        Ok(Self { rate, allowance: 1.0, refilled_at: now, limited_until: now, wanted_at: Some(now), idle_since: None })
    }

    pub fn due_at(&self) -> Option<Instant> {
        self.wanted_at.map(|wanted| wanted.max(self.limited_until))
    }

    pub fn wake(&mut self, now: Instant) {
        self.wanted_at = Some(now);
    }

    /// How many tuples a turn that starts now may emit.
    pub fn allowance(&mut self, now: Instant) -> u64 {
        let Some(rate) = self.rate else { return u64::MAX };
        let elapsed = now.saturating_duration_since(std::mem::replace(&mut self.refilled_at, now));
        self.allowance = (self.allowance + elapsed.as_secs_f64() * rate).min(1.0 + rate * CATCH_UP_SECONDS);
        self.allowance as u64
    }

    /// Notes a turn that emitted `emitted` tuples, and whose last call said `next` and was `idle` or not.
    pub fn turn_taken(&mut self, emitted: u64, next: Next, idle: bool, now: Instant) {
        if emitted > 0 {
            self.idle_since = None;
        }
        self.wanted_at = match next {
            Next::Poll if idle => {
                let idle_for = now.saturating_duration_since(*self.idle_since.get_or_insert(now));
                Some(now + (idle_for / 8).clamp(SHORTEST_PAUSE, LONGEST_IDLE_PAUSE))
            }
            Next::Poll => Some(now),
            Next::Sleep(pause) => now.checked_add(pause),
            Next::Wait | Next::End => None,
        };
        if let Some(rate) = self.rate {
            self.allowance -= emitted as f64;
            if self.allowance < 1.0 {
                // An hour at a time keeps any rate within what a clock can hold.
                let pause = Duration::from_secs_f64(((1.0 - self.allowance) / rate).clamp(0.0, 3600.0));
                self.limited_until = self.refilled_at + (pause + Duration::from_nanos(1)).max(SHORTEST_PAUSE);
            }
        }
    }
}
