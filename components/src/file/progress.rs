//! How far each split of one file has been read.
//!
//! A task reads its stripes of a file in order, so one mark serves for all of its splits. After a change of
//! parallelism, those that it inherited keep their own marks until it has passed them.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// Every earlier pass has been emitted, and in this one every line that starts before the offset.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Mark {
    pub pass: u64,
    pub offset: u64,
}

/// Ranges of splits in order, each with its mark.
pub(super) type Marks = Vec<(Range<u32>, Mark)>;

pub(super) struct Progress {
    /// This task's splits of the file.
    pub splits: Range<u32>,
    /// All of them have come at least this far.
    pub reached: Mark,
    inherited: Marks,
}

impl Progress {
    pub fn new(splits: Range<u32>) -> Self {
        Self { splits, reached: Mark::default(), inherited: Marks::new() }
    }

    /// Takes over those of the marks that are for this task's splits, and says whether there were any.
    pub fn inherit(&mut self, marks: &Marks) -> bool {
        let before = self.inherited.len();
        let own = |splits: &Range<u32>| splits.start.max(self.splits.start)..splits.end.min(self.splits.end);
        let marks = marks.iter().map(|(splits, mark)| (own(splits), *mark));
        self.inherited.extend(marks.filter(|(splits, _)| !splits.is_empty()));
        self.inherited.sort_by_key(|(splits, _)| splits.start);
        self.inherited.len() > before
    }

    pub fn of(&self, split: u32) -> Mark {
        let inherited = self.inherited.iter().find(|(splits, _)| splits.contains(&split));
        inherited.map_or(self.reached, |(_, mark)| self.reached.max(*mark))
    }

    /// The marks to save, given that it has since come as far as `reached`.
    pub fn marks(&self, reached: Mark) -> Marks {
        let (mut marks, mut next) = (Marks::new(), self.splits.start);
        for (splits, mark) in self.inherited.iter().filter(|(_, mark)| *mark > reached) {
            marks.extend([(next..splits.start, reached), (splits.clone(), *mark)]);
            next = splits.end;
        }
        marks.push((next..self.splits.end, reached));
        marks.retain(|(splits, _)| !splits.is_empty());
        marks
    }
}
