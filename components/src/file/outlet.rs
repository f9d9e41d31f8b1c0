//! Where the readers of files put what they find.

use std::fmt::Display;
use std::time::Duration;

use gale_dataplane::{AsValue, Context, Next, Result, SplitState, SpoutOutput, event_time};

use crate::bad_records::{BadRecords, OnError};
use crate::records::{Malformed, Record};

/// A spout's output or, in tests, a list.
pub(super) trait Outlet {
    fn emit(&mut self, record: &Record<'_>);

    /// `position` is asked for only if someone will see it. After an error, the record must not be passed.
    fn refuse(&mut self, bytes: &[u8], position: &dyn Display, cause: Malformed) -> Result;

    /// The latest event time that was emitted since the last call.
    fn take_time(&mut self) -> Option<i64> {
        None
    }

    fn read_split(&mut self, _split: u64) {}

    fn set_split(&mut self, _split: u64, _state: SplitState) {}

    /// Shows something in the topology's status.
    fn report(&mut self, message: String);
}

/// What a spout keeps between calls to make an [`Outlet`] of its output.
pub(super) struct Emitter {
    context: Context,
    bad: BadRecords,
    time_field: Option<usize>,
    latest: Option<i64>,
}

impl Emitter {
    pub fn new(context: &Context, on_error: OnError, time_field: Option<usize>) -> Self {
        Self { context: context.clone(), bad: BadRecords::new(on_error, context), time_field, latest: None }
    }

    pub fn on<'e, 'o>(&'e mut self, out: &'e mut SpoutOutput<'o>) -> Emitting<'e, 'o> {
        Emitting { emitter: self, out, has_emitted: false }
    }
}

pub(super) struct Emitting<'e, 'o> {
    emitter: &'e mut Emitter,
    out: &'e mut SpoutOutput<'o>,
    has_emitted: bool,
}

impl Emitting<'_, '_> {
    /// Asks for the next call at once. `Poll` alone would pause after a call that only skipped or read.
    #[inline]
    pub fn go_on(&self) -> Next {
        if self.has_emitted { Next::Poll } else { Next::Sleep(Duration::ZERO) }
    }
}

impl Outlet for Emitting<'_, '_> {
    #[inline]
    fn emit(&mut self, record: &Record<'_>) {
        self.out.emit(record);
        self.has_emitted = true;
        if let Some(place) = self.emitter.time_field {
            self.emitter.latest = self.emitter.latest.max(event_time(record[place].as_value()));
        }
    }

    fn refuse(&mut self, bytes: &[u8], position: &dyn Display, cause: Malformed) -> Result {
        let advice = if cause == Malformed::not_utf8() { " (the option `encoding` can name another)" } else { "" };
        self.emitter.bad.record(self.out, None, bytes, position, format_args!("{cause}{advice}")).map(drop)
    }

    #[inline]
    fn take_time(&mut self) -> Option<i64> {
        self.emitter.latest.take()
    }

    fn read_split(&mut self, split: u64) {
        self.out.read_split(split);
    }

    fn set_split(&mut self, split: u64, state: SplitState) {
        self.out.set_split(split, state);
    }

    fn report(&mut self, message: String) {
        self.emitter.context.report_error(message);
    }
}

/// Each record as its values joined by `|`, and each bad one as its position and cause.
#[cfg(test)]
impl Outlet for Vec<String> {
    fn emit(&mut self, record: &Record<'_>) {
        let text = |cell: &crate::records::Cell<'_>| match cell.as_value() {
            gale_dataplane::Value::Text(text) => text.to_owned(),
            other => crate::records::shown(other),
        };
        self.push(record.iter().map(text).collect::<Vec<_>>().join("|"));
    }

    fn refuse(&mut self, _: &[u8], position: &dyn Display, cause: Malformed) -> Result {
        self.push(format!("{position}: {cause}"));
        Ok(())
    }

    fn report(&mut self, message: String) {
        self.push(message);
    }
}
