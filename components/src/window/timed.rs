//! Tumbling and sliding windows by time.

use std::ops::Range;

use gale_dataplane::{Alarm, Bolt, Context, Output, Result, States, Tuple};

use super::panes::Panes;
use super::{Aggregate, Grid, Keeper};
use crate::clock::emit_late;

pub(super) struct Timed<A: Aggregate> {
    keeper: Keeper<A, Panes<A::Partial>>,
    grid: Grid,
    /// The pane of the last tuple and the end of its last window, which spare the next tuple a division.
    pane: Range<i64>,
    last_end: i64,
}

impl<A: Aggregate> Timed<A> {
    pub fn new(keeper: Keeper<A, Panes<A::Partial>>, grid: Grid) -> Self {
        Self { keeper, grid, pane: 0..0, last_end: 0 }
    }

    #[inline(never)]
    fn insert(&mut self, input: &Tuple<'_>, horizon: i64) -> Result {
        let Keeper { keys, clock, summarizer, .. } = &mut self.keeper;
        let (added, end) = (summarizer.single(input)?, self.grid.first_end(self.pane.start.max(horizon)));
        let panes = keys.entry(input)?;
        clock.await_end(input, panes.next_end(), end)?;
        panes.insert(self.pane.start, added, end, summarizer);
        Ok(())
    }
}

impl<A: Aggregate> Bolt for Timed<A> {
    fn prepare(&mut self, context: &mut Context) -> Result {
        self.keeper.prepare(context)
    }

    fn state(&mut self, states: &mut States<'_>) {
        self.keeper.list(states);
    }

    #[inline]
    fn execute(&mut self, input: &Tuple<'_>, out: &mut Output) -> Result {
        let Keeper { keys, clock, summarizer, .. } = &mut self.keeper;
        let (time, horizon) = (clock.read(input, out)?, clock.horizon(out));
        if !self.pane.contains(&time) {
            (self.pane, self.last_end) = (self.grid.pane(time), self.grid.last_end(time));
        }
        if self.last_end <= horizon {
            return emit_late(input, out);
        }
        match keys.get_mut(input)?.and_then(|panes| panes.waiting(self.pane.start)) {
            Some(pane) => summarizer.add(pane, input),
            None => self.insert(input, horizon),
        }
    }

    fn alarm(&mut self, alarm: &Alarm, out: &mut Output) -> Result {
        let Keeper { keys, clock, summarizer, .. } = &mut self.keeper;
        let (key, end) = (&alarm.key, clock.reached(alarm));
        let Some(panes) = keys.get_mut(key)? else { return Ok(()) };
        let total = panes.fire(self.grid, summarizer);
        match panes.next_end() {
            Some(next_end) => clock.await_end(key, None, next_end)?,
            None => drop(keys.remove(key)?),
        }
        total.map_or(Ok(()), |total| self.keeper.emit(key, end - self.grid.length..end, total, out))
    }

    fn output_watermark(&self, input: i64) -> i64 {
        let clock = &self.keeper.clock;
        clock.onward(input, |horizon| clock.earliest_read(self.grid.first_end(horizon), self.grid.length))
    }

    fn finish(&mut self, out: &mut Output) -> Result {
        while let Some(alarm) = self.keeper.clock.pop() {
            self.alarm(&alarm, out)?;
        }
        Ok(())
    }
}
