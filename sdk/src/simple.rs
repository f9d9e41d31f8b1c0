//! Closures and iterators as spouts and bolts.

use crate::{Bolt, Context, Keyed, Next, Output, Result, Rewindable, Row, Spout, SpoutOutput, States, Stored, Tuple};

#[derive(Clone)]
pub(crate) struct FnBolt<F>(pub F);

impl<F: FnMut(&Tuple<'_>, &mut Output) -> Result + Send + 'static> Bolt for FnBolt<F> {
    #[inline(always)]
    fn execute(&mut self, input: &Tuple<'_>, out: &mut Output) -> Result {
        (self.0)(input, out)
    }
}

pub(crate) struct KeyedFnBolt<V, F> {
    pub values: Keyed<V>,
    pub execute: F,
}

impl<V, F> Bolt for KeyedFnBolt<V, F>
where
    V: Stored + Default,
    F: Fn(&mut V, &Tuple<'_>, &mut Output) -> Result + Send + 'static,
{
    fn state(&mut self, states: &mut States<'_>) {
        states.add("state", &mut self.values);
    }

    #[inline(always)]
    fn execute(&mut self, input: &Tuple<'_>, out: &mut Output) -> Result {
        (self.execute)(self.values.entry(input)?, input, out)
    }
}

#[derive(Clone)]
pub(crate) struct FnSpout<F>(pub F);

impl<F: FnMut(&mut SpoutOutput<'_>) -> Result<Next> + Send + 'static> Spout for FnSpout<F> {
    fn next(&mut self, out: &mut SpoutOutput<'_>) -> Result<Next> {
        (self.0)(out)
    }
}

/// A number of tasks, and the next row of one of them. Its earlier rows have been emitted.
type Share = (usize, usize);

/// Task `i` of `n` emits the rows `i`, `i + n`, and so on.
#[derive(Clone)]
pub(crate) struct IterSpout<I> {
    rows: I,
    /// How many have been taken from `rows`.
    taken: usize,
    share: Share,
    /// Those of an earlier number of tasks, until it has passed them.
    inherited: Vec<Share>,
}

impl<I> IterSpout<I> {
    pub fn new(rows: I) -> Self {
        Self { rows, taken: 0, share: (1, 0), inherited: Vec::new() }
    }
}

fn has_emitted((tasks, next): Share, row: usize) -> bool {
    row < next && (next - row).is_multiple_of(tasks)
}

impl<I: Iterator<Item: Row> + Send + 'static> Spout for IterSpout<I> {
    fn open(&mut self, context: &mut Context) -> Result {
        self.share = (context.task_count() as usize, context.task_index() as usize);
        Ok(())
    }

    fn state(&mut self, states: &mut States<'_>) {
        states.rewindable(self);
    }

    fn next(&mut self, out: &mut SpoutOutput<'_>) -> Result<Next> {
        let (tasks, next) = &mut self.share;
        while self.inherited.iter().any(|share| has_emitted(*share, *next)) {
            *next += *tasks;
        }
        self.inherited.retain(|(_, end)| end > next);
        let Some(row) = self.rows.nth(*next - self.taken) else { return Ok(Next::End) };
        (self.taken, *next) = (*next + 1, *next + *tasks);
        out.emit(row);
        Ok(Next::Poll)
    }
}

impl<I> Rewindable for IterSpout<I> {
    type Position = Share;

    fn positions(&self) -> Vec<Share> {
        self.inherited.iter().copied().chain([self.share]).collect()
    }

    fn rewind(&mut self, mut positions: Vec<Share>) -> Result {
        positions.sort_unstable();
        positions.dedup();
        for share in positions {
            if share.0 != self.share.0 {
                self.inherited.push(share);
            } else if has_emitted(share, self.share.1) {
                self.share = share;
            }
        }
        Ok(())
    }
}
