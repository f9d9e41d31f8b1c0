//! Where watermarks arise: the latest event time in each split of a task's input.

use std::collections::BTreeMap;
use std::time::Duration;

use super::Watermark;

/// How a spout stands with one split of its input; see [`SpoutOutput::set_split`](crate::SpoutOutput::set_split).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SplitState {
    /// It has records that have not been read. It holds the watermark back for as long as it takes.
    Behind,
    /// All that it has is read. It holds the watermark back until it has been silent for
    /// `topology.watermark.idle.secs`.
    #[default]
    CaughtUp,
    /// It will have no more records.
    Ended,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Split {
    pub state: SplitState,
    latest: Option<i64>,
    /// For how long it could have had a record and did not.
    pub silence: Duration,
}

impl Split {
    /// Notes a record, and the latest event time among what was emitted for it.
    #[inline]
    pub fn heard(&mut self, time: Option<i64>) {
        (self.latest, self.silence) = (self.latest.max(time), Duration::ZERO);
    }

    pub fn watermark(&self, idle_after: Duration) -> Watermark {
        let idle = match self.state {
            SplitState::Behind => false,
            SplitState::CaughtUp => self.silence >= idle_after,
            SplitState::Ended => true,
        };
        Watermark { time: self.latest, idle }
    }
}

/// A spout task's splits. Until it names one, it has a single split that is caught up.
pub(crate) struct Splits {
    splits: Vec<Split>,
    places: BTreeMap<u64, usize>,
    current: usize,
    idle_after: Duration,
}

impl Splits {
    pub fn new(idle_after: Duration) -> Self {
        Self { splits: vec![Split::default()], places: BTreeMap::new(), current: 0, idle_after }
    }

    fn place(&mut self, id: u64) -> usize {
        let next = self.places.len();
        let place = *self.places.entry(id).or_insert(next);
        self.splits.resize(self.places.len(), Split::default());
        place
    }

    pub fn select(&mut self, id: u64) {
        self.current = self.place(id);
    }

    pub fn set(&mut self, id: u64, state: SplitState) {
        let place = self.place(id);
        self.splits[place].state = state;
    }

    #[inline]
    pub fn heard(&mut self, time: Option<i64>) {
        self.splits[self.current].heard(time);
    }

    /// Notes time in which the spout was free to emit.
    pub fn pass(&mut self, elapsed: Duration) {
        self.splits
            .iter_mut()
            .filter(|split| split.state == SplitState::CaughtUp)
            .for_each(|split| split.silence += elapsed);
    }

    /// Whether time alone may change the watermark.
    pub fn may_fall_idle(&self) -> bool {
        self.splits.iter().any(|split| split.state == SplitState::CaughtUp && split.silence < self.idle_after)
    }

    /// Whether a spout that does not know the times mixes, or has yet to start, splits that are behind.
    pub fn is_mixed(&self, knows_times: bool) -> bool {
        !knows_times && self.splits.iter().filter(|split| split.state == SplitState::Behind).nth(1).is_some()
    }

    /// `None` while it [is mixed](Self::is_mixed).
    pub fn watermark(&self, knows_times: bool) -> Option<Watermark> {
        let all = self.splits.iter().map(|split| split.watermark(self.idle_after));
        Watermark::combine(all).filter(|_| !self.is_mixed(knows_times))
    }
}
