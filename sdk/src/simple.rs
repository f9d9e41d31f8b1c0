//! Closures and iterators as spouts and bolts.

use crate::{Bolt, Context, Next, Output, Result, Row, Spout, SpoutOutput, Tuple};

#[derive(Clone)]
pub(crate) struct FnBolt<F>(pub F);

impl<F: FnMut(&Tuple<'_>, &mut Output) -> Result + Send + 'static> Bolt for FnBolt<F> {
    #[inline(always)]
    fn execute(&mut self, input: &Tuple<'_>, out: &mut Output) -> Result {
        (self.0)(input, out)
    }
}

#[derive(Clone)]
pub(crate) struct FnSpout<F>(pub F);

impl<F: FnMut(&mut SpoutOutput<'_>) -> Result<Next> + Send + 'static> Spout for FnSpout<F> {
    fn next(&mut self, out: &mut SpoutOutput<'_>) -> Result<Next> {
        (self.0)(out)
    }
}

/// Task `i` of `n` emits the rows `i`, `i + n`, and so on.
#[derive(Clone)]
pub(crate) struct IterSpout<I> {
    rows: I,
    skip: usize,
    other_tasks: usize,
}

impl<I> IterSpout<I> {
    pub fn new(rows: I) -> Self {
        Self { rows, skip: 0, other_tasks: 0 }
    }
}

impl<I: Iterator<Item: Row> + Send + 'static> Spout for IterSpout<I> {
    fn open(&mut self, context: &mut Context) -> Result {
        (self.skip, self.other_tasks) = (context.task_index() as usize, context.task_count() as usize - 1);
        Ok(())
    }

    fn next(&mut self, out: &mut SpoutOutput<'_>) -> Result<Next> {
        let Some(row) = self.rows.nth(std::mem::replace(&mut self.skip, self.other_tasks)) else {
            return Ok(Next::End);
        };
        out.emit(row);
        Ok(Next::Poll)
    }
}
