//! Sizes a lane's credit in time. A queue sized in bytes would be minutes long in front of a slow bolt.

use std::time::Duration;

/// A new lane's credit in bytes: a tuple or two, until the receiver's pace is known.
pub(crate) const FIRST_WINDOW: usize = 32;
/// How much of the receiver's work may be queued, and how long a measurement is remembered.
const QUEUE_SECONDS: f64 = 0.1;
/// The most credit, in full batches.
const MOST_BATCHES: usize = 4;

/// How fast a task has lately consumed its input, waits for its own receivers included.
#[derive(Default)]
pub(crate) struct Pace {
    bytes: f64,
    seconds: f64,
}

impl Pace {
    pub fn record(&mut self, bytes: usize, took: Duration) {
        let kept = (-took.as_secs_f64() / QUEUE_SECONDS).exp();
        self.bytes = self.bytes * kept + bytes as f64;
        self.seconds = self.seconds * kept + took.as_secs_f64();
    }

    /// The credit for one of `lanes` lanes that has just delivered `delivered` bytes. It grows only with use.
    pub fn window(&self, current: usize, delivered: usize, lanes: usize, batch_bytes: usize) -> usize {
        let share = self.bytes / self.seconds * QUEUE_SECONDS / lanes as f64;
        current.max(4 * delivered).min(share as usize).clamp(1, MOST_BATCHES * batch_bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settle(pace: &mut Pace, mut window: usize, per_byte: Duration) -> usize {
        for _ in 0..40 {
            let batch = (window / 2).clamp(10, 32_768);
            pace.record(batch, per_byte * batch as u32);
            window = pace.window(window, batch, 1, 32_768);
        }
        window
    }

    #[test]
    fn credit_follows_the_receivers_pace() {
        let mut pace = Pace::default();
        let fast = settle(&mut pace, FIRST_WINDOW, Duration::from_nanos(1));
        assert_eq!(fast, 4 * 32_768);
        let slow = settle(&mut pace, fast, Duration::from_millis(1));
        assert!((95..=105).contains(&slow), "{slow}");
    }
}
