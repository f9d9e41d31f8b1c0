//! The spout trait.

use std::time::Duration;

use crate::{Context, Result, SpoutOutput, States};

/// A source. Each task has its own instance.
///
/// ```
/// # use gale_dataplane::*;
/// struct Countdown(u32);
///
/// impl Spout for Countdown {
///     fn next(&mut self, out: &mut SpoutOutput) -> Result<Next> {
///         out.emit([self.0]);
///         self.0 -= 1;
///         Ok(if self.0 == 0 { Next::End } else { Next::Poll })
///     }
/// }
/// ```
#[allow(unused_variables)]
pub trait Spout: Send + 'static {
    /// Called once, when the topology is first active.
    fn open(&mut self, context: &mut Context) -> Result {
        Ok(())
    }

    /// The topology's settings have been changed while it runs, and `context` has the new ones. An error here
    /// makes the cluster take them back.
    fn update(&mut self, context: &mut Context) -> Result {
        Ok(())
    }

    /// A [`Rewindable`](crate::Rewindable) spout lists itself here.
    fn state(&mut self, states: &mut States<'_>) {}

    /// Emits any number of tuples, and says when to be called again. It may block.
    ///
    /// It is not called while the topology is inactive, its receivers have no room, or
    /// `topology.max.spout.pending` trees are open.
    fn next(&mut self, out: &mut SpoutOutput<'_>) -> Result<Next>;

    /// The tuple emitted with this [id](crate::SpoutEmission::id) has been fully processed.
    fn ack(&mut self, id: u64, out: &mut SpoutOutput<'_>) -> Result {
        Ok(())
    }

    /// The tuple emitted with this id failed or timed out. Emit it again, here or in `next`, or it is lost.
    fn fail(&mut self, id: u64, out: &mut SpoutOutput<'_>) -> Result {
        Ok(())
    }

    /// Called before the first `next`, and whenever the topology is activated again.
    fn activate(&mut self, out: &mut SpoutOutput<'_>) -> Result {
        Ok(())
    }

    /// The topology has been deactivated or killed. Acks and fails still arrive.
    fn deactivate(&mut self, out: &mut SpoutOutput<'_>) -> Result {
        Ok(())
    }

    /// Called last, when its input has ended or the topology has been killed. An instance that is replaced
    /// after an error is only dropped.
    fn close(&mut self) -> Result {
        Ok(())
    }

    /// Asked once, after `open`. A listener takes the place of `ack` and `fail`, on a second thread.
    fn listener(&mut self) -> Option<Box<dyn AckListener>> {
        None
    }

    /// Whether a callback may wait for long. If so, a second thread sends its tuples and collects its acks
    /// meanwhile. A spout that never waits can say no, which saves a lock and a clock reading on each emit.
    fn may_block(&self) -> bool {
        true
    }
}

/// When a spout wants its next call to [`Spout::next`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    /// At once if it emitted, and otherwise after a pause that grows to 50 ms.
    Poll,
    /// After this long, or when [`Context::waker`] is woken.
    Sleep(Duration),
    /// When [`Context::waker`] is woken, or after a `fail`.
    Wait,
    /// Its input has ended. It is called again only after a `fail`.
    End,
}

/// Takes a spout's acks and fails on a thread of their own, so that they arrive while `next` blocks.
pub trait AckListener: Send + 'static {
    /// See [`Spout::ack`].
    fn ack(&mut self, id: u64) -> Result;

    /// See [`Spout::fail`].
    fn fail(&mut self, id: u64) -> Result;
}
