//! For components that wait for another system, and keep step with checkpoints while they do.

use std::fmt::Display;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::Context;
use crate::control::Control;

type Cause = Mutex<Option<String>>;

/// Shows in the topology's status what a task is waiting for, until it is cleared or dropped. Clones share it.
///
/// While a bolt shows one, no tuple times out.
#[derive(Clone)]
pub struct Obstacle {
    component: String,
    cause: Arc<Cause>,
}

impl Obstacle {
    /// Shows a cause, such as `the database cannot be reached`, in place of any earlier one.
    pub fn show(&self, cause: impl Display) {
        let cause = cause.to_string();
        if self.cause.lock().replace(cause.clone()).as_ref() != Some(&cause) {
            tracing::warn!(component = self.component, "waiting: {cause}");
        }
    }

    /// Says that the wait is over.
    pub fn clear(&self) {
        if self.cause.lock().take().is_some() {
            tracing::info!(component = self.component, "the wait is over");
        }
    }
}

/// A task's obstacles, and its current attempt. An instance's context can outlive the attempt that made it.
#[derive(Default)]
pub(crate) struct Waits {
    causes: Mutex<Vec<Weak<Cause>>>,
    pub control: Mutex<Weak<Control>>,
}

impl Waits {
    pub fn cause(&self) -> Option<String> {
        self.causes.lock().iter().find_map(|cause| cause.upgrade()?.lock().clone())
    }
}

impl Context {
    /// A new obstacle, which shows nothing yet.
    pub fn obstacle(&self) -> Obstacle {
        let (cause, mut causes) = (Arc::default(), self.monitor.waits.causes.lock());
        causes.retain(|cause| cause.strong_count() > 0);
        causes.push(Arc::downgrade(&cause));
        Obstacle { component: self.component().id.clone(), cause }
    }

    /// Whether the task is about to be stopped or rolled back. A callback that waits should then return.
    pub fn is_stopping(&self) -> bool {
        self.control().is_none_or(|control| control.orders().halt.is_some())
    }

    /// Says that the next checkpoint has something to save, although the task has emitted and executed nothing.
    pub fn note_progress(&self) {
        self.control().inspect(|control| control.note_changes());
    }

    /// Has the checkpoint after `staged` begin as soon as `staged` is complete, and says whether it is.
    pub fn hasten_checkpoint(&self, staged: u64) -> bool {
        self.control().is_some_and(|control| {
            let completed = control.orders().completed;
            control.want_checkpoint(staged.max(self.monitor.committed()) + 1);
            completed >= staged
        })
    }

    fn control(&self) -> Option<Arc<Control>> {
        self.monitor.waits.control.lock().upgrade()
    }
}
