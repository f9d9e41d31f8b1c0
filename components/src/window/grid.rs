//! Where regular windows start and end.

use std::ops::Range;

use crate::span::Span;

/// A window starts at each multiple of the slide. The starts and ends cut the line into panes, at most two a slide,
/// so that each window is made of whole panes.
#[derive(Clone, Copy)]
pub(crate) struct Grid {
    pub length: i64,
    pub slide: i64,
}

impl Grid {
    pub fn new(length: Span, slide: Span) -> Self {
        Self { length: length.units().max(1), slide: slide.units().max(1) }
    }

    /// The first end after a time, which is that of the first window to hold it.
    pub fn first_end(self, time: i64) -> i64 {
        time - (time - self.length).rem_euclid(self.slide) + self.slide
    }

    /// The end of the last window to hold a time.
    pub fn last_end(self, time: i64) -> i64 {
        time - time.rem_euclid(self.slide) + self.length
    }

    /// The pane that holds a time.
    pub fn pane(self, time: i64) -> Range<i64> {
        let (start, end) = (self.last_end(time) - self.length, self.first_end(time));
        start.max(end - self.slide)..end.min(start + self.slide)
    }
}
