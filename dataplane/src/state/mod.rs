//! Managed state: ordinary fields of a component, which it lists so that Gale can save and restore them.

mod codec;
mod expiring;
mod key_fields;
mod keyed;
mod per_task;
pub(crate) mod query;
mod rewind;
mod table;
#[cfg(test)]
mod tests;
mod timers;
mod two_phase;

use std::any::Any;

use bytes::Bytes;
pub use codec::Stored;
pub use expiring::Expiring;
pub use key_fields::{AsKey, KeyFields};
pub use keyed::Keyed;
pub use per_task::PerTask;
pub use rewind::Rewindable;
use serde::{Deserialize, Serialize};
pub use timers::{Alarm, TimeDomain, Timers};
pub use two_phase::TwoPhaseSink;

use crate::{Context, Result};

/// Where a component lists its state, in [`Bolt::state`](crate::Bolt::state) or
/// [`Spout::state`](crate::Spout::state). It must list the same things, in the same order, every time.
pub struct States<'a>(&'a mut dyn FnMut(&str, &mut dyn Managed));

/// [`Keyed`], [`Expiring`], [`Timers`] or [`PerTask`].
#[allow(private_bounds)]
pub trait State: Managed {}

impl States<'_> {
    /// Lists some state. Its name finds it again in a savepoint, and in queries.
    pub fn add(&mut self, name: &str, state: &mut impl State) {
        self.0(name, state);
    }

    /// Lists a spout's positions.
    pub fn rewindable(&mut self, spout: &mut impl Rewindable) {
        self.0("positions", &mut rewind::Positions(spout));
    }

    /// Lists a sink's staged output.
    pub fn two_phase(&mut self, sink: &mut impl TwoPhaseSink) {
        self.0("staged output", &mut two_phase::Staged(sink));
    }

    /// What a component lists, for describing it before it runs.
    pub fn survey(list: impl FnOnce(&mut States<'_>)) -> Survey {
        let mut survey = Survey::default();
        list(&mut States(&mut |_, state| {
            survey.rewinds |= state.kind() == Kind::Positions;
            survey.two_phase |= state.kind() == Kind::Staged;
            survey.has_state |= matches!(state.kind(), Kind::Keyed | Kind::PerTask);
            survey.event_time |= state.timers().is_some_and(|timers| timers.domain() == TimeDomain::Event);
            survey.keys.extend(state.key_fields().cloned());
        }));
        survey
    }
}

/// The kinds of state that a component lists.
#[derive(Clone, Debug, Default)]
pub struct Survey {
    /// It has keyed or per-task state.
    pub has_state: bool,
    /// It is [`Rewindable`].
    pub rewinds: bool,
    /// It is a [`TwoPhaseSink`].
    pub two_phase: bool,
    /// It has timers in event time.
    pub event_time: bool,
    /// The key of each keyed state.
    pub keys: Vec<KeyFields>,
}

/// A spout or bolt, as something that lists state.
pub(crate) trait HasState {
    fn list(&mut self, states: &mut States<'_>);

    /// Visits each state until one visit fails.
    fn each_state(&mut self, mut visit: impl FnMut(&str, &mut dyn Managed) -> Result) -> Result {
        let mut result = Ok(());
        crate::catch_panic(|| {
            self.list(&mut States(&mut |name, state| {
                if result.is_ok() {
                    result = visit(name, state);
                }
            }));
            Ok(())
        })?;
        result
    }
}

impl HasState for dyn crate::Bolt {
    fn list(&mut self, states: &mut States<'_>) {
        self.state(states);
    }
}

impl HasState for dyn crate::Spout {
    fn list(&mut self, states: &mut States<'_>) {
        self.state(states);
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Kind {
    Keyed,
    PerTask,
    Positions,
    Staged,
    /// A spout's open tuples, which the runtime saves itself.
    Pending,
}

/// A checkpoint's barrier, as it passes a task.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Cut {
    pub checkpoint: u64,
    /// Whether to save everything rather than what has changed.
    pub full: bool,
}

/// What the tasks that came before saved under one name.
pub(crate) struct Legacy<'a> {
    pub context: &'a Context,
    /// Each earlier task's index, and its segments, oldest first.
    pub tasks: Vec<(u32, Vec<Bytes>)>,
    /// How many tasks the component had.
    pub task_count: u32,
    /// Whether there is only this very task's, so that all of it belongs here.
    pub own: bool,
    /// Whether staged output may still need its commit.
    pub commits: bool,
}

impl Legacy<'_> {
    /// Each earlier task's index and latest segment.
    fn latest(&self) -> impl Iterator<Item = (u32, &[u8])> {
        self.tasks.iter().filter_map(|(index, segments)| Some((*index, &**segments.last()?)))
    }

    /// Refuses state that belongs to one task if the tasks have changed.
    fn require_same_tasks(&self, why: &str) -> Result {
        let (before, now) = (self.task_count, self.context.task_count());
        match before == now || self.tasks.is_empty() {
            true => Ok(()),
            false => {
                Err(crate::Error::fatal(format!("it was saved by {before} tasks and cannot go to {now}, as {why}")))
            }
        }
    }
}

/// What the runtime does with one listed state.
#[allow(unused_variables)]
pub(crate) trait Managed {
    fn kind(&self) -> Kind;

    fn key_fields(&self) -> Option<&KeyFields> {
        None
    }

    /// Called once for each task, also when there is nothing to restore.
    fn restore(&mut self, legacy: &Legacy<'_>) -> Result;

    /// Fixes what a checkpoint will hold. Returns its segment if that is ready at once.
    fn cut(&mut self, cut: Cut) -> Result<Option<Vec<u8>>>;

    /// Writes a little more of the segment, and returns it when it is whole.
    fn save_more(&mut self) -> Result<Option<Vec<u8>>> {
        Ok(None)
    }

    /// The checkpoint with this segment is complete. Only positions and staged output are told.
    fn commit(&mut self, segment: &[u8]) -> Result {
        Ok(())
    }

    /// The checkpoint with this segment will never be complete.
    fn abort(&mut self, segment: &[u8]) -> Result {
        Ok(())
    }

    /// Whether it has changed since the last cut without the task having executed or emitted anything.
    fn has_changed(&self) -> bool {
        false
    }

    /// Tells it the time, in milliseconds since 1970.
    fn tend(&mut self, now: i64) {}

    fn timers(&mut self) -> Option<&mut Timers> {
        None
    }

    /// Its entries, if queries can read them.
    fn queryable(&self) -> Option<&dyn query::Queryable> {
        None
    }

    /// Roughly the memory that it takes.
    fn memory(&self) -> usize {
        0
    }

    /// Its contents, if they can move to a rebuilt instance.
    fn movable(&mut self) -> Option<&mut dyn Movable> {
        None
    }
}

/// State that outlives the instance that held it.
pub(crate) trait Movable: Any + Send {
    fn take(&mut self) -> Box<dyn Movable>;

    /// Takes over `earlier`, and says whether it was of the same type.
    fn replace(&mut self, earlier: Box<dyn Movable>) -> bool;
}

/// State that has an empty form to leave behind.
trait Hollow: Send + Sized + 'static {
    fn hollow(&self) -> Self;
}

impl<T: Hollow> Movable for T {
    fn take(&mut self) -> Box<dyn Movable> {
        let hollow = self.hollow();
        Box::new(std::mem::replace(self, hollow))
    }

    fn replace(&mut self, earlier: Box<dyn Movable>) -> bool {
        (earlier as Box<dyn Any>).downcast().map(|earlier| *self = *earlier).is_ok()
    }
}

/// The part of [`Managed`] that is the same for every state built on a [`Keyed`].
macro_rules! delegate_to_keyed {
    ($keyed:ident) => {
        fn kind(&self) -> Kind {
            Kind::Keyed
        }

        fn key_fields(&self) -> Option<&KeyFields> {
            self.$keyed.key_fields()
        }

        fn cut(&mut self, cut: Cut) -> Result<Option<Vec<u8>>> {
            self.$keyed.cut(cut)
        }

        fn save_more(&mut self) -> Result<Option<Vec<u8>>> {
            self.$keyed.save_more()
        }

        fn has_changed(&self) -> bool {
            self.$keyed.has_changed()
        }

        fn memory(&self) -> usize {
            self.$keyed.memory()
        }

        fn movable(&mut self) -> Option<&mut dyn Movable> {
            Some(self)
        }
    };
}

use delegate_to_keyed;
