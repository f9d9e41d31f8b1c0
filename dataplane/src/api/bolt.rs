//! The bolt trait.

use crate::task::feed::Feed;
use crate::{Alarm, Context, Output, Result, States, Tuple};

/// A step or a sink. Each task has its own instance, called from one thread, where it may block.
///
/// What `execute` emits is anchored to its input. The input is acked when it returns `Ok`, and failed when it
/// returns an error or panics. To settle an input later, [hold](Output::hold) it.
///
/// ```
/// # use gale_dataplane::*;
/// struct Split;
///
/// impl Bolt for Split {
///     fn execute(&mut self, input: &Tuple, out: &mut Output) -> Result {
///         for word in input.text("line")?.split_whitespace() {
///             out.emit([word]);
///         }
///         Ok(())
///     }
/// }
/// ```
#[allow(unused_variables)]
pub trait Bolt: Send + 'static {
    /// Called once, before anything else.
    fn prepare(&mut self, context: &mut Context) -> Result {
        Ok(())
    }

    /// The topology's settings have been changed while it runs, and `context` has the new ones. An error here
    /// makes the cluster take them back.
    fn update(&mut self, context: &mut Context) -> Result {
        Ok(())
    }

    /// Lists the fields that are managed state. They are restored after `prepare`, and saved by checkpoints.
    fn state(&mut self, states: &mut States<'_>) {}

    /// Handles one tuple.
    fn execute(&mut self, input: &Tuple<'_>, out: &mut Output) -> Result;

    /// Called every `topology.tick.tuple.freq.secs` or [`Context::tick_every`], however busy the task is.
    fn tick(&mut self, out: &mut Output) -> Result {
        Ok(())
    }

    /// One of its [`Timers`](crate::Timers) is due.
    fn alarm(&mut self, alarm: &Alarm, out: &mut Output) -> Result {
        Ok(())
    }

    /// A checkpoint is about to be taken. What is emitted here belongs to it. The last call comes after
    /// `finish`, or when a kill has drained the input.
    fn before_checkpoint(&mut self, out: &mut Output) -> Result {
        Ok(())
    }

    /// The watermark to pass on when its input's is `input`. A bolt that holds tuples back in event time
    /// returns the earliest time that it may still emit.
    fn output_watermark(&self, input: i64) -> i64 {
        input
    }

    /// Called after [`Context::waker`] was woken.
    fn woken(&mut self, out: &mut Output) -> Result {
        Ok(())
    }

    /// Called before acks leave the task. A sink writes what it has buffered here; on an error, the tuples
    /// since the last flush are replayed.
    fn flush(&mut self) -> Result {
        Ok(())
    }

    /// The input has run out, apart from replays: release any tuples that were held for a fuller batch.
    fn drain(&mut self, out: &mut Output) -> Result {
        Ok(())
    }

    /// Finite input has been fully processed: emit final results. An error here fails the topology.
    fn finish(&mut self, out: &mut Output) -> Result {
        Ok(())
    }

    /// Called last, when the topology has finished or been killed. An instance that is replaced after an
    /// error is only dropped.
    fn cleanup(&mut self) -> Result {
        Ok(())
    }

    /// Whether it can take another tuple. After saying no, it must use its waker or tick to be asked again.
    fn is_ready(&self) -> bool {
        true
    }

    /// Whether work that it has started elsewhere may still emit. The end of input waits for it.
    fn is_busy(&self) -> bool {
        false
    }

    /// For a bolt that works elsewhere: the share of its capacity, up to 1, that is in use now. It counts as time
    /// spent executing, which autoscaling goes by.
    fn occupancy(&self) -> f64 {
        0.0
    }

    /// Compiles the tuple loop for each bolt type, so that there is one dynamic call for a whole batch.
    #[doc(hidden)]
    fn execute_batch(&mut self, feed: &mut Feed<'_>, out: &mut Output) -> Result {
        feed.run(self, out)
    }
}
