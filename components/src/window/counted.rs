//! Windows by count. They are regular windows over the places of a key's tuples, in the order of their times.

use std::collections::VecDeque;

use gale_dataplane::{Alarm, Bolt, Context, Output, OwnedKey, Result, States, Stored, Tuple};
use serde::{Deserialize, Serialize};

use super::panes::Panes;
use super::summary::{Summarizer, Summary};
use super::{Aggregate, Grid, Keeper};
use crate::clock::emit_late;

pub(super) struct Counted<A: Aggregate> {
    pub keeper: Keeper<A, Run<A::Partial>>,
    pub grid: Grid,
}

/// One key's tuples.
#[derive(Default, Serialize, Deserialize)]
#[serde(bound = "P: Stored")]
pub(super) struct Run<P> {
    counted: i64,
    panes: Panes<P>,
    /// The time of each pane's first tuple.
    first_times: VecDeque<i64>,
    last_time: i64,
    /// In event time, those that an earlier tuple may still come before, in order.
    uncounted: VecDeque<(i64, Summary<P>)>,
}

impl<P: Clone + Default> Run<P> {
    /// The next tuple's place. Starting at the length makes a window end after every slide.
    fn place(&self, grid: Grid) -> i64 {
        grid.length + self.counted
    }

    fn count(&mut self, time: i64) {
        (self.counted, self.last_time) = (self.counted + 1, time);
        self.first_times.resize(self.panes.len(), time);
    }

    fn push<A: Aggregate<Partial = P>>(&mut self, time: i64, tuple: Summary<P>, grid: Grid, by: &Summarizer<A>) {
        let place = self.place(grid);
        self.panes.insert(grid.pane(place).start, tuple, grid.first_end(place), by);
        self.count(time);
    }

    fn is_full(&self, grid: Grid) -> bool {
        self.panes.next_end() == Some(self.place(grid))
    }

    fn awaited(&self) -> Option<i64> {
        self.uncounted.front().map(|(time, _)| time + 1)
    }
}

impl<A: Aggregate> Counted<A> {
    /// Fires a key's next window, and says whether it had one.
    fn fire(&mut self, key: &OwnedKey, out: &mut Output) -> Result<bool> {
        let Keeper { keys, summarizer, .. } = &mut self.keeper;
        let Some(run) = keys.get_mut(key)? else { return Ok(false) };
        let (Some(&start), Some(total)) = (run.first_times.front(), run.panes.fire(self.grid, summarizer)) else {
            return Ok(false);
        };
        let end = run.last_time + 1;
        run.first_times.drain(..run.first_times.len().saturating_sub(run.panes.len()));
        if run.first_times.is_empty() && run.uncounted.is_empty() {
            keys.remove(key)?;
        }
        self.keeper.emit(key, start..end, total, out).map(|()| true)
    }

    fn put_in_order(&mut self, time: i64, input: &Tuple<'_>, out: &mut Output) -> Result {
        let Keeper { keys, clock, summarizer, .. } = &mut self.keeper;
        if time < clock.horizon(out) {
            return emit_late(input, out);
        }
        let tuple = summarizer.single(input)?;
        let run = keys.entry(input)?;
        clock.await_end(input, run.awaited(), time + 1)?;
        run.uncounted.insert(run.uncounted.partition_point(|(other, _)| *other <= time), (time, tuple));
        Ok(())
    }
}

impl<A: Aggregate> Bolt for Counted<A> {
    fn prepare(&mut self, context: &mut Context) -> Result {
        self.keeper.prepare(context)
    }

    fn state(&mut self, states: &mut States<'_>) {
        self.keeper.list(states);
    }

    fn execute(&mut self, input: &Tuple<'_>, out: &mut Output) -> Result {
        let (Keeper { keys, clock, summarizer, .. }, grid) = (&mut self.keeper, self.grid);
        let time = clock.read(input, out)?;
        if clock.is_event_time() {
            return self.put_in_order(time, input, out);
        }
        let is_full = if let Some(run) = keys.get_mut(input)?
            && let Some(pane) = run.panes.waiting(grid.pane(run.place(grid)).start)
        {
            summarizer.add(pane, input)?;
            run.count(time);
            run.is_full(grid)
        } else {
            let tuple = summarizer.single(input)?;
            let run = keys.entry(input)?;
            run.push(time, tuple, grid, summarizer);
            run.is_full(grid)
        };
        if is_full {
            let key = keys.key(input)?;
            self.fire(&key, out)?;
        }
        Ok(())
    }

    fn alarm(&mut self, alarm: &Alarm, out: &mut Output) -> Result {
        let Keeper { keys, clock, summarizer, .. } = &mut self.keeper;
        let Some(run) = keys.get_mut(&alarm.key)? else { return Ok(()) };
        if let Some((time, tuple)) = run.uncounted.pop_front() {
            run.push(time, tuple, self.grid, summarizer);
        }
        run.awaited().map_or(Ok(()), |end| clock.await_end(&alarm.key, None, end))?;
        if run.is_full(self.grid) {
            self.fire(&alarm.key, out)?;
        }
        Ok(())
    }

    fn finish(&mut self, out: &mut Output) -> Result {
        let keys: Vec<OwnedKey> = self.keeper.keys.iter().map(|(key, _)| key).collect();
        for key in keys {
            while self.fire(&key, out)? {}
        }
        Ok(())
    }
}
