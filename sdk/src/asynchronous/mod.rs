//! Async bolts: what an author writes, and how many of its calls run at once.

mod call;
mod driver;

use std::time::Duration;

use gale_dataplane::PackError;

pub(crate) use self::driver::Driver;
use crate::rows::OwnedRow;
use crate::{Alarm, Context, Output, Result, Row, States, TaskId, Tuple};

/// The most calls that a task may have in flight.
const MOST_CALLS: usize = 1 << 20;

/// A bolt that waits for I/O without blocking its executor, for many tuples at once.
///
/// A task's calls share its instance and all run on its executor's thread, so they need not be `Send`, and a `Cell`
/// or `RefCell` serves for what they change. They can use [`tokio`]'s sockets, timers and `spawn`.
///
/// When a call returns `Ok`, what it emitted is sent, anchored to its input, and the input is acked. An error, a
/// panic or a time-out sends nothing and fails that input alone. If the error [rebuilds](crate::Error) the task,
/// the other calls finish first.
///
/// ```
/// use std::time::Duration;
///
/// use gale::{AsyncBolt, AsyncOutput, Calls, Result, Tuple};
///
/// struct Delay;
///
/// impl AsyncBolt for Delay {
///     async fn execute(&self, input: &Tuple<'_>, out: &mut AsyncOutput) -> Result {
///         gale::tokio::time::sleep(Duration::from_millis(input.field("millis")?)).await;
///         out.emit(input);
///         Ok(())
///     }
/// }
///
/// let mut test = gale::testing::BoltTest::new(["millis"], |topology| {
///     topology.async_bolt("delay", Calls::ordered(100), || Delay).emits(["millis"])
/// })?;
/// test.feed([20]);
/// test.feed([1]);
/// test.finish()?;
/// assert_eq!(test.emitted(), gale::json!([[20], [1]]));
/// # Ok::<(), gale::Error>(())
/// ```
#[allow(unused_variables, async_fn_in_trait)]
pub trait AsyncBolt: 'static {
    /// Called once, before anything else. The executor waits for it.
    async fn prepare(&mut self, context: &mut Context) -> Result {
        Ok(())
    }

    /// See [`Bolt::update`](crate::Bolt::update). Calls may be under way.
    fn update(&self, context: &mut Context) -> Result {
        Ok(())
    }

    /// Lists managed state, which it keeps in a `RefCell` and never borrows across an `await`.
    fn state(&self, states: &mut States<'_>) {}

    /// Handles one tuple.
    async fn execute(&self, input: &Tuple<'_>, out: &mut AsyncOutput) -> Result;

    /// Called when one of its [`Timers`](crate::Timers) is due.
    fn alarm(&self, alarm: &Alarm, out: &mut Output) -> Result {
        Ok(())
    }

    /// See [`Bolt::before_checkpoint`](crate::Bolt::before_checkpoint).
    fn before_checkpoint(&self, out: &mut Output) -> Result {
        Ok(())
    }

    /// See [`Bolt::output_watermark`](crate::Bolt::output_watermark).
    fn output_watermark(&self, input: i64) -> i64 {
        input
    }

    /// Called last, when the topology has finished or been killed. The executor waits for it.
    async fn cleanup(&self) -> Result {
        Ok(())
    }
}

#[derive(Clone)]
pub(crate) struct AsyncFnBolt<F>(pub F);

impl<F: AsyncFn(&Tuple<'_>, &mut AsyncOutput) -> Result + 'static> AsyncBolt for AsyncFnBolt<F> {
    async fn execute(&self, input: &Tuple<'_>, out: &mut AsyncOutput) -> Result {
        (self.0)(input, out).await
    }
}

/// How each task of an [`AsyncBolt`] runs its calls. At the bound it takes no more input, which holds back its
/// senders.
///
/// ```
/// let calls = gale::Calls::unordered(64).timeout(std::time::Duration::from_secs(2));
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Calls {
    most: usize,
    ordered: bool,
    timeout: Option<Duration>,
}

impl Calls {
    /// At most this many in flight. Each one's tuples leave when it ends.
    pub fn unordered(most: usize) -> Self {
        Self { most, ordered: false, timeout: None }
    }

    /// At most this many in flight. Their tuples leave in the order of their inputs, and a call that waits for an
    /// earlier one still counts. An input that fails is replayed, and so comes later.
    pub fn ordered(most: usize) -> Self {
        Self { ordered: true, ..Self::unordered(most) }
    }

    /// Cancels a call, and fails its input, after this long. The default is `topology.message.timeout.secs`.
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    pub(crate) fn mistake(self) -> Option<String> {
        let most = self.most;
        (!(1..=MOST_CALLS).contains(&most)).then(|| format!("its calls must number from 1 to {MOST_CALLS}, not {most}"))
    }
}

/// Where one call of an [`AsyncBolt`] emits. The tuples leave when the call has succeeded.
pub struct AsyncOutput {
    emits: Vec<Emit>,
    fault: Option<PackError>,
}

struct Emit {
    /// `None` for the default stream.
    stream: Option<String>,
    task: Option<TaskId>,
    row: OwnedRow,
}

impl AsyncOutput {
    /// Emits on the default stream.
    pub fn emit(&mut self, row: impl Row) {
        self.keep(None, None, row);
    }

    /// Emits on a named stream.
    pub fn emit_on(&mut self, stream: &str, row: impl Row) {
        self.keep(Some(stream.to_owned()), None, row);
    }

    /// Emits to one task, on a stream with a direct grouping.
    pub fn emit_direct(&mut self, stream: &str, task: TaskId, row: impl Row) {
        self.keep(Some(stream.to_owned()), Some(task), row);
    }

    fn keep(&mut self, stream: Option<String>, task: Option<TaskId>, row: impl Row) {
        match OwnedRow::new(row) {
            Ok(row) => self.emits.push(Emit { stream, task, row }),
            Err(fault) => self.fault = Some(fault),
        }
    }
}
