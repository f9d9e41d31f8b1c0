//! Sinks whose output appears only when its checkpoint is complete.

use super::{Cut, Kind, Legacy, Managed, Stored, codec};
use crate::Result;
use crate::logging::Logged;

/// A sink that stages its output at each checkpoint, and commits it once the checkpoint is complete.
///
/// Stage under names that hold the [attempt](crate::Context::attempt): a task that has been replaced may go on
/// writing for a moment.
///
/// ```
/// # use gale_dataplane::*;
/// struct Ledger {
///     open: Vec<i64>,
/// }
///
/// impl Bolt for Ledger {
///     fn state(&mut self, states: &mut States) {
///         states.two_phase(self);
///     }
///
///     fn execute(&mut self, input: &Tuple, _: &mut Output) -> Result {
///         self.open.push(input.int("amount")?);
///         Ok(())
///     }
/// }
///
/// impl TwoPhaseSink for Ledger {
///     type Staged = (u64, Vec<i64>);
///
///     fn stage(&mut self, checkpoint: u64) -> Result<Option<Self::Staged>> {
///         Ok(Some((checkpoint, std::mem::take(&mut self.open))))
///     }
///
///     fn commit(&mut self, (checkpoint, amounts): Self::Staged) -> Result {
///         // Write the amounts and the checkpoint's number in one transaction, unless that number is there.
///         Ok(())
///     }
/// }
/// ```
pub trait TwoPhaseSink {
    /// All that any task needs to commit some staged output. It is kept in the checkpoint.
    type Staged: Stored;

    /// Makes everything since the last call durable but not visible. `None` if there was nothing.
    fn stage(&mut self, checkpoint: u64) -> Result<Option<Self::Staged>>;

    /// Makes staged output visible. After a failure it is called again, perhaps on another task, so a second
    /// commit must change nothing. If the output is neither staged nor visible, return an error that names it.
    fn commit(&mut self, staged: Self::Staged) -> Result;

    /// Removes staged output whose checkpoint can never be complete, because the topology was killed first.
    fn abort(&mut self, _staged: Self::Staged) -> Result {
        Ok(())
    }

    /// Called once, after `prepare` and after this task has finished the commits of the checkpoint that it
    /// starts from. Whatever else this task staged in earlier attempts will be written again.
    fn discard_uncommitted(&mut self) -> Result {
        Ok(())
    }
}

pub(super) struct Staged<'a, S>(pub &'a mut S);

impl<S: TwoPhaseSink> Managed for Staged<'_, S> {
    fn kind(&self) -> Kind {
        Kind::Staged
    }

    fn restore(&mut self, legacy: &Legacy<'_>) -> Result {
        let context = legacy.context;
        let inherits = |index: u32| legacy.commits && index % context.task_count() == context.task_index();
        legacy.latest().filter(|(index, _)| inherits(*index)).try_for_each(|(_, segment)| self.commit(segment))?;
        self.0.discard_uncommitted()
    }

    fn cut(&mut self, cut: Cut) -> Result<Option<Vec<u8>>> {
        self.0.stage(cut.checkpoint)?.map_or(Ok(Vec::new()), |staged| codec::encode(&staged)).map(Some)
    }

    fn commit(&mut self, segment: &[u8]) -> Result {
        if segment.is_empty() {
            return Ok(());
        }
        let _logged = Logged::begin("commit");
        self.0.commit(codec::decode(segment)?)
    }

    fn abort(&mut self, segment: &[u8]) -> Result {
        if segment.is_empty() { Ok(()) } else { self.0.abort(codec::decode(segment)?) }
    }
}
