//! Turns a panic in a component into an error that knows its place.

use std::cell::{Cell, RefCell};
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use crate::api::error::Severity;
use crate::{Error, Result};

thread_local! {
    static GUARDED: Cell<bool> = const { Cell::new(false) };
    static PANIC: RefCell<Option<Error>> = const { RefCell::new(None) };
}

/// Runs a component's code, and returns a panic in it as an [`Error`] with its message and place.
pub fn catch_panic<T>(code: impl FnOnce() -> Result<T>) -> Result<T> {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !GUARDED.get() {
                return usual(info);
            }
            let message = format!("panicked: {}", info.payload_as_str().unwrap_or("with no message"));
            PANIC.set(Some(Error::with(Severity::Task, message, info.location().map(ToString::to_string))));
        }));
    });
    let outer = GUARDED.replace(true);
    let result = panic::catch_unwind(AssertUnwindSafe(code));
    GUARDED.set(outer);
    result.unwrap_or_else(|_| Err(PANIC.take().unwrap_or_else(|| Error::with(Severity::Task, "panicked", None))))
}

/// Drops a component whose `Drop` may panic.
pub(super) fn drop_guarded<T>(component: T) {
    let dropped = catch_panic(|| {
        drop(component);
        Ok(())
    });
    if let Err(error) = dropped {
        tracing::warn!("the component's drop {error}");
    }
}
