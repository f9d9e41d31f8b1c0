//! The tuple loop: gives a batch to a bolt, and acks each run as it completes.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use gale_topology::TaskId;

use crate::flow::batch::{read_run, read_tuple};
use crate::{Bolt, Input, Output, Result, Tuple};

/// A batch and how far a bolt has come in it. The loop can stop after any tuple, and go on later.
pub(crate) struct Cursor {
    pub lane: usize,
    pub batch: Vec<u8>,
    pub taken_at: Instant,
    /// Where the current run starts.
    run_at: usize,
    /// Where the next tuple is, once the run has begun.
    at: usize,
    /// Tuples executed and not yet counted.
    executed: u64,
    /// A tuple of this run has failed, so the run must never be acked.
    failed: bool,
}

impl Cursor {
    pub fn new(lane: usize, batch: Vec<u8>, taken_at: Instant) -> Self {
        Self { lane, batch, taken_at, run_at: 0, at: 0, executed: 0, failed: false }
    }

    pub fn is_done(&self) -> bool {
        self.run_at >= self.batch.len()
    }
}

/// One turn of a bolt at a batch.
pub struct Feed<'a> {
    pub(crate) cursor: &'a mut Cursor,
    pub(crate) inputs: &'a [Option<Arc<Input>>],
    pub(crate) sender: TaskId,
    pub(crate) pulse: &'a AtomicU32,
}

impl Feed<'_> {
    /// Executes tuples until the batch ends, one fails, or the task has something else to see to.
    #[inline(always)]
    pub(crate) fn run<B: Bolt + ?Sized>(&mut self, bolt: &mut B, out: &mut Output) -> Result {
        let (pulse, sender) = (self.pulse, self.sender);
        let beat = pulse.load(Relaxed);
        let Cursor { batch, run_at, at, executed, failed, .. } = &mut *self.cursor;
        let batch = batch.as_slice();
        let mut goes_on = true;
        while goes_on && let Some(run) = read_run(batch, *run_at) {
            let Some(Some(input)) = self.inputs.get(run.stream) else {
                *run_at = batch.len();
                return Err(crate::Error::fatal(format!("task {sender} sent a stream that is not read here")));
            };
            out.outbox.anchors.set(run.roots());
            let mut next = run.body.max(*at);
            let mut count = *executed;
            *at = next;
            while goes_on && let Some((start, length)) = read_tuple(batch, next) {
                next = start + length;
                count += 1;
                (*at, *executed) = (next, count);
                bolt.execute(&Tuple::of_sound(&batch[start..], length, input, sender), out)?;
                if out.outbox.alert {
                    // The caller looks for a fault, and blames this tuple for it.
                    return Ok(());
                }
                goes_on = pulse.load(Relaxed) == beat && bolt.is_ready();
            }
            out.outcomes[input.index].executed += std::mem::take(executed);
            if read_tuple(batch, next).is_none() {
                out.settle_anchors(if std::mem::take(failed) { 0 } else { run.edge });
                *run_at = next;
            }
        }
        Ok(())
    }

    /// Tidies up after [`Self::run`], however it ended. A `failure` fails the last tuple executed.
    pub(crate) fn pause(&mut self, out: &mut Output, failure: Option<&str>) {
        let cursor = &mut *self.cursor;
        let is_held = out.last_held.take() == Some(cursor.batch.as_ptr().addr() + cursor.at);
        let mut edge = 0;
        if let Some(run) = read_run(&cursor.batch, cursor.run_at)
            && let Some(Some(input)) = self.inputs.get(run.stream)
            && cursor.at >= run.body
        {
            out.outcomes[input.index].executed += std::mem::take(&mut cursor.executed);
            if let Some(cause) = failure {
                let outcomes = &mut out.outcomes[input.index];
                outcomes.failed += 1;
                outcomes.unsettled = outcomes.unsettled.saturating_sub(is_held.into());
                out.fail_trees(run.roots(), cause);
                cursor.failed = true;
            }
            if read_tuple(&cursor.batch, cursor.at).is_none() {
                edge = if std::mem::take(&mut cursor.failed) { 0 } else { run.edge };
                cursor.run_at = cursor.at;
            }
        }
        out.settle_anchors(edge);
        out.outbox.anchors.set(std::iter::empty());
    }
}
