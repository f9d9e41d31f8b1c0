//! Spouts that can return to where a checkpoint found them.

use super::{Cut, Kind, Legacy, Managed, Stored, codec};
use crate::Result;

/// A spout that can return to an earlier position, which exactly-once needs.
///
/// Its input is divided into splits, such as partitions or parts of a file, and each has a position. Positions
/// are taken between calls to `next`, so a `next` that blocks holds checkpoints up.
///
/// ```
/// # use gale_dataplane::*;
/// struct Numbers(u64);
///
/// impl Spout for Numbers {
///     fn state(&mut self, states: &mut States) {
///         states.rewindable(self);
///     }
///
///     fn next(&mut self, out: &mut SpoutOutput) -> Result<Next> {
///         out.emit([self.0]);
///         self.0 += 1;
///         Ok(Next::Poll)
///     }
/// }
///
/// impl Rewindable for Numbers {
///     type Position = u64;
///
///     fn positions(&self) -> Vec<u64> {
///         vec![self.0]
///     }
///
///     fn rewind(&mut self, positions: Vec<u64>) -> Result {
///         self.0 = positions.first().copied().unwrap_or(0);
///         Ok(())
///     }
/// }
/// ```
pub trait Rewindable {
    /// Names a split, or several, and says how far it has been emitted.
    type Position: Stored;

    /// The positions of this task's splits, just after everything that it has emitted.
    fn positions(&self) -> Vec<Self::Position>;

    /// Called once, after `open`, if there is a checkpoint to start from.
    ///
    /// It gets the positions that this task gave or, from a savepoint, those of all the tasks that the spout
    /// then had. It takes those of the splits that are now its own.
    fn rewind(&mut self, positions: Vec<Self::Position>) -> Result;

    /// A checkpoint with these positions is complete, so nothing before them will be read again.
    fn committed(&mut self, _positions: Vec<Self::Position>) -> Result {
        Ok(())
    }
}

pub(super) struct Positions<'a, S>(pub &'a mut S);

impl<S: Rewindable> Managed for Positions<'_, S> {
    fn kind(&self) -> Kind {
        Kind::Positions
    }

    fn restore(&mut self, legacy: &Legacy<'_>) -> Result {
        let saved = legacy.latest().map(|(_, segment)| codec::decode(segment)).collect::<Result<Vec<Vec<_>>>>()?;
        if saved.is_empty() { Ok(()) } else { self.0.rewind(saved.into_iter().flatten().collect()) }
    }

    fn cut(&mut self, _: Cut) -> Result<Option<Vec<u8>>> {
        codec::encode(&self.0.positions()).map(Some)
    }

    fn commit(&mut self, segment: &[u8]) -> Result {
        self.0.committed(codec::decode(segment)?)
    }
}
