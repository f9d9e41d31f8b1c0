//! One key's regular windows, as the panes that have tuples.
//!
//! A tuple goes to one pane. Firing takes a constant number of merges on average, whatever the overlap, because the
//! window's panes are queued in two stacks.

use std::collections::VecDeque;

use gale_dataplane::Stored;
use serde::{Deserialize, Serialize};

use super::summary::{Summarizer, Summary, Tally, Total};
use super::{Aggregate, Grid};

/// Each pane's start and summary, in order.
type Queue<P> = VecDeque<(i64, Summary<P>)>;

#[derive(Default, Serialize, Deserialize)]
#[serde(bound = "P: Stored")]
pub(super) struct Panes<P> {
    /// The end of the next window to fire, unless there are no panes.
    next_end: i64,
    queue: Queue<P>,
    /// Made again from the panes whenever it is missing.
    #[serde(skip)]
    stacks: Option<Box<Stacks<P>>>,
}

/// Sums up the panes that have been in a window which has fired. They are the first in the queue.
struct Stacks<P> {
    entered: usize,
    /// For each of the oldest panes, last first: its merge with the later ones among them.
    older: Vec<P>,
    /// One of the oldest panes has changed since.
    older_is_stale: bool,
    /// The merge of the other panes that have entered, and the tallies of them all.
    newer: P,
    tallies: Box<[Tally]>,
}

impl<P: Clone + Default> Panes<P> {
    pub fn len(&self) -> usize {
        self.queue.len()
    }

    /// The end of the next window to fire.
    pub fn next_end(&self) -> Option<i64> {
        (!self.queue.is_empty()).then_some(self.next_end)
    }

    #[inline]
    fn find(&self, start: i64) -> Result<usize, usize> {
        match self.queue.back() {
            Some((last, _)) if *last == start => Ok(self.queue.len() - 1),
            Some((last, _)) if *last < start => Err(self.queue.len()),
            _ => self.queue.binary_search_by_key(&start, |(start, _)| *start),
        }
    }

    /// A pane that a tuple can simply be added to, as no window of it has fired.
    #[inline]
    pub fn waiting(&mut self, start: i64) -> Option<&mut Summary<P>> {
        let entered = self.stacks.as_ref().map_or(0, |stacks| stacks.entered);
        let index = self.find(start).ok().filter(|index| *index >= entered)?;
        Some(&mut self.queue[index].1)
    }

    /// Adds to any pane, old or new. `end` is that of its first window that is still open.
    pub fn insert<A>(&mut self, start: i64, added: Summary<P>, end: i64, summarizer: &Summarizer<A>)
    where
        A: Aggregate<Partial = P>,
    {
        if self.next_end().is_none_or(|next_end| end < next_end) {
            (self.next_end, self.stacks) = (end, None);
        }
        let found = self.find(start);
        let (Ok(index) | Err(index)) = found;
        if let Some(stacks) = self.stacks.as_mut().filter(|stacks| index < stacks.entered) {
            stacks.entered += usize::from(found.is_err());
            stacks.tally(&added, Tally::add);
            if index >= stacks.older.len() {
                summarizer.aggregate.merge(&mut stacks.newer, &added.0);
            } else {
                stacks.older.extend(found.is_err().then(P::default));
                stacks.older_is_stale = true;
            }
        }
        match found {
            Ok(index) => summarizer.merge(&mut self.queue[index].1, &added),
            Err(index) => self.queue.insert(index, (start, added)),
        }
    }

    /// Closes the next window, and drops the panes that are in no later one.
    pub fn fire<A: Aggregate<Partial = P>>(&mut self, grid: Grid, summarizer: &Summarizer<A>) -> Option<Total<P>> {
        let end = self.next_end()?;
        let total = if grid.length == grid.slide {
            self.queue.pop_front()?.1.into()
        } else {
            let stacks = self.stacks.get_or_insert_with(|| Stacks::new(summarizer.empty()));
            let total = stacks.total_until(end, &self.queue, &summarizer.aggregate);
            stacks.drop_until(end + grid.slide - grid.length, &mut self.queue, &summarizer.aggregate);
            total
        };
        if let Some((start, _)) = self.queue.front() {
            self.next_end = grid.first_end(*start).max(end + grid.slide);
        }
        Some(total)
    }
}

impl<P: Clone + Default> Stacks<P> {
    fn new(Summary(newer, tallies): Summary<P>) -> Box<Self> {
        Box::new(Self { entered: 0, older: Vec::new(), older_is_stale: false, newer, tallies })
    }

    fn tally(&mut self, pane: &Summary<P>, change: impl Fn(&mut Tally, &Tally)) {
        self.tallies.iter_mut().zip(&pane.1).for_each(|(tally, other)| change(tally, other));
    }

    fn total_until(&mut self, end: i64, queue: &Queue<P>, aggregate: &impl Aggregate<Partial = P>) -> Total<P> {
        for (_, pane) in queue.range(self.entered..).take_while(|(start, _)| *start < end) {
            aggregate.merge(&mut self.newer, &pane.0);
            self.tally(pane, Tally::add);
            self.entered += 1;
        }
        if self.older_is_stale {
            self.stack_older(self.older.len(), queue, aggregate);
        }
        let mut total = self.older.last().cloned().unwrap_or_default();
        aggregate.merge(&mut total, &self.newer);
        Total::new(total, &self.tallies)
    }

    fn drop_until(&mut self, start: i64, queue: &mut Queue<P>, aggregate: &impl Aggregate<Partial = P>) {
        let mut older_ran_out = false;
        while let Some((_, pane)) = queue.pop_front_if(|(first, _)| *first < start) {
            self.tally(&pane, Tally::subtract);
            self.entered = self.entered.saturating_sub(1);
            older_ran_out |= self.older.pop().is_none();
        }
        if older_ran_out {
            self.stack_older(self.entered, queue, aggregate);
            self.newer = P::default();
        }
    }

    fn stack_older(&mut self, panes: usize, queue: &Queue<P>, aggregate: &impl Aggregate<Partial = P>) {
        self.older.clear();
        for (_, pane) in queue.range(..panes).rev() {
            let mut onward = pane.0.clone();
            self.older.last().into_iter().for_each(|later| aggregate.merge(&mut onward, later));
            self.older.push(onward);
        }
        self.older_is_stale = false;
    }
}
