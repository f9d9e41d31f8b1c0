//! One value for a task.

use std::ops::{Deref, DerefMut};

use super::{Cut, Hollow, Kind, Legacy, Managed, Movable, State, Stored, codec};
use crate::Result;

/// One value for a task, saved whole by each checkpoint. Use it through `*`.
///
/// It cannot be divided, so a savepoint that holds one needs the same number of tasks.
///
/// ```
/// # use gale_dataplane::PerTask;
/// let mut total = PerTask::<u64>::default();
/// *total += 1;
/// ```
#[derive(Clone, Debug, Default)]
pub struct PerTask<V> {
    value: V,
    changed: bool,
    saved_bytes: usize,
}

impl<V> Deref for PerTask<V> {
    type Target = V;

    fn deref(&self) -> &V {
        &self.value
    }
}

impl<V> DerefMut for PerTask<V> {
    fn deref_mut(&mut self) -> &mut V {
        self.changed = true;
        &mut self.value
    }
}

impl<V: Stored + Default> State for PerTask<V> {}

impl<V: Stored + Default> Hollow for PerTask<V> {
    fn hollow(&self) -> Self {
        Self::default()
    }
}

impl<V: Stored + Default> Managed for PerTask<V> {
    fn kind(&self) -> Kind {
        Kind::PerTask
    }

    fn restore(&mut self, legacy: &Legacy<'_>) -> Result {
        legacy.require_same_tasks("it is per-task state")?;
        if let Some((_, segment)) = legacy.latest().find(|(index, _)| *index == legacy.context.task_index()) {
            self.value = codec::decode(segment)?;
        }
        Ok(())
    }

    fn cut(&mut self, _: Cut) -> Result<Option<Vec<u8>>> {
        let segment = codec::encode(&self.value)?;
        (self.changed, self.saved_bytes) = (false, segment.len());
        Ok(Some(segment))
    }

    fn has_changed(&self) -> bool {
        self.changed
    }

    fn memory(&self) -> usize {
        self.saved_bytes
    }

    fn movable(&mut self) -> Option<&mut dyn Movable> {
        Some(self)
    }
}
