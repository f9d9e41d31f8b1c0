//! How near in time two tuples must be to pair up.

use std::fmt;
use std::ops::Range;

use super::{LEFT, Side};
use crate::window::Grid;

#[derive(Clone, Copy)]
pub(super) enum Reach {
    Window(Grid),
    /// How much earlier and later than the left tuple the right one may be.
    Interval {
        before: i64,
        after: i64,
    },
}

impl Reach {
    /// The times of a tuple's partners. It is kept until their end has closed.
    pub fn partners(self, side: Side, time: i64) -> Range<i64> {
        match self {
            Self::Window(grid) => grid.pane(time),
            Self::Interval { before, after } if side == LEFT => time - before..time + after + 1,
            Self::Interval { before, after } => time - after..time + before + 1,
        }
    }

    /// Whether some of a tuple's partners may already have gone.
    pub fn is_late(self, time: i64, horizon: i64) -> bool {
        match self {
            Self::Window(grid) => grid.first_end(time) <= horizon,
            Self::Interval { .. } => time < horizon,
        }
    }

    /// The window that holds a time, if there are windows.
    pub fn window(self, time: i64) -> Option<Range<i64>> {
        if let Self::Window(grid) = self { Some(grid.pane(time)) } else { None }
    }
}

impl fmt::Display for Reach {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Window(grid) => write!(f, "in windows of {}ms", grid.length),
            Self::Interval { before, after } => write!(f, "from {before}ms before to {after}ms after"),
        }
    }
}
