//! The bolt that acks by hand.

use crate::{Alarm, Bolt, Context, Held, Output, Result, States, Tuple};

/// A bolt that is handed each input to keep, and gives it to [`Output::ack`] or [`Output::fail`] when it chooses.
///
/// An input that it drops times out, and those that it keeps are replayed if its task is rebuilt. The callbacks
/// other than `execute` are those of [`Bolt`].
///
/// ```
/// use gale::{Held, ManualBolt, Output, Result};
///
/// /// Adds up pairs. If a sum fails, both of its numbers are replayed.
/// struct Pairs(Option<Held>);
///
/// impl ManualBolt for Pairs {
///     fn execute(&mut self, second: Held, out: &mut Output) -> Result {
///         let Some(first) = self.0.take() else {
///             self.0 = Some(second);
///             return Ok(());
///         };
///         out.anchored([&first, &second]).emit([first.tuple().int("n")? + second.tuple().int("n")?]);
///         out.ack(first);
///         out.ack(second);
///         Ok(())
///     }
/// }
///
/// let mut test = gale::testing::BoltTest::new(["n"], |t| t.manual_bolt("pairs", || Pairs(None)).emits(["sum"]))?;
/// let first = test.feed([2]);
/// assert!(test.acked().is_empty());
/// let second = test.feed([3]);
/// assert_eq!((test.emitted(), test.acked()), (gale::json!([[5]]), vec![first, second]));
/// # Ok::<(), gale::Error>(())
/// ```
#[allow(unused_variables)]
pub trait ManualBolt: Send + 'static {
    /// Called once, before anything else.
    fn prepare(&mut self, context: &mut Context) -> Result {
        Ok(())
    }

    /// See [`Bolt::update`].
    fn update(&mut self, context: &mut Context) -> Result {
        Ok(())
    }

    /// Lists the fields that are managed state. Acking by hand still limits the topology to at-least-once.
    fn state(&mut self, states: &mut States<'_>) {}

    /// Takes one tuple. An error fails it, whatever has been done with it.
    fn execute(&mut self, input: Held, out: &mut Output) -> Result;

    /// Called once each tick period.
    fn tick(&mut self, out: &mut Output) -> Result {
        Ok(())
    }

    /// Called when one of its [`Timers`](crate::Timers) is due.
    fn alarm(&mut self, alarm: &Alarm, out: &mut Output) -> Result {
        Ok(())
    }

    /// See [`Bolt::before_checkpoint`].
    fn before_checkpoint(&mut self, out: &mut Output) -> Result {
        Ok(())
    }

    /// See [`Bolt::output_watermark`].
    fn output_watermark(&self, input: i64) -> i64 {
        input
    }

    /// Called after [`Context::waker`] was woken.
    fn woken(&mut self, out: &mut Output) -> Result {
        Ok(())
    }

    /// The input has run out, apart from replays: settle what is kept, or the topology cannot finish.
    fn drain(&mut self, out: &mut Output) -> Result {
        Ok(())
    }

    /// Finite input has been fully processed: emit final results.
    fn finish(&mut self, out: &mut Output) -> Result {
        Ok(())
    }

    /// Called last, when the topology has finished or been killed.
    fn cleanup(&mut self) -> Result {
        Ok(())
    }
}

pub(crate) struct Manual<B>(pub B);

impl<B: ManualBolt> Bolt for Manual<B> {
    fn prepare(&mut self, context: &mut Context) -> Result {
        self.0.prepare(context)
    }

    fn update(&mut self, context: &mut Context) -> Result {
        self.0.update(context)
    }

    #[inline]
    fn execute(&mut self, input: &Tuple<'_>, out: &mut Output) -> Result {
        self.0.execute(out.hold(input), out)
    }

    fn tick(&mut self, out: &mut Output) -> Result {
        self.0.tick(out)
    }

    fn state(&mut self, states: &mut States<'_>) {
        self.0.state(states);
    }

    fn alarm(&mut self, alarm: &Alarm, out: &mut Output) -> Result {
        self.0.alarm(alarm, out)
    }

    fn before_checkpoint(&mut self, out: &mut Output) -> Result {
        self.0.before_checkpoint(out)
    }

    fn output_watermark(&self, input: i64) -> i64 {
        self.0.output_watermark(input)
    }

    fn woken(&mut self, out: &mut Output) -> Result {
        self.0.woken(out)
    }

    fn drain(&mut self, out: &mut Output) -> Result {
        self.0.drain(out)
    }

    fn finish(&mut self, out: &mut Output) -> Result {
        self.0.finish(out)
    }

    fn cleanup(&mut self) -> Result {
        self.0.cleanup()
    }
}
