//! What windows and joins share: a tuple's time, one timer for each key, and the stream of late tuples.

use gale_dataplane::{
    Alarm, AsKey, Context, Error, Field, KeyFields, Output, Packed, Result, States, TimeDomain, Timers, Tuple, Value,
    event_time,
};
use gale_topology::{OptionError, Stream};

use crate::builtin::{bad_option, default_stream};
use crate::span::Span;

/// The stream of a window or join that takes the tuples which came too late. Its fields are `tuple`, a map of the
/// tuple's own, and `from`, the component that sent it.
pub const LATE_STREAM: &str = "late";
pub(crate) const WINDOW_START: &str = "window_start";
pub(crate) const WINDOW_END: &str = "window_end";

/// Beyond any event time, with room left for adding lengths.
const FAR: i64 = 1 << 60;

/// Event time or processing time. Its callers speak of the ends of windows, and it adds the lag.
pub(crate) struct Clock {
    timers: Timers,
    lag: i64,
    /// The time field of each input. Processing time has none.
    fields: Vec<Field>,
    /// The wall clock, kept from going back.
    processing_time: i64,
    start_is_read: bool,
}

/// A default stream with these fields, and the late one.
pub(crate) fn streams<'a>(fields: impl IntoIterator<Item = &'a str>) -> Vec<Stream> {
    let late = Stream { name: LATE_STREAM.to_owned(), fields: vec!["tuple".to_owned(), "from".to_owned()] };
    default_stream(fields).into_iter().chain([late]).collect()
}

pub(crate) fn check_lag(lag: Span, time: Option<&String>) -> Result<(), OptionError> {
    if time.is_none() && lag != Span::ZERO {
        return Err(bad_option("lag", "it allows for disorder in event time, so it needs `time`"));
    }
    lag.check_time("lag", 0)
}

/// The part of a state's name that says which time it follows.
pub(crate) fn title(lag: Span, time: Option<&String>) -> String {
    time.map_or("in processing time".to_owned(), |_| format!("in event time with a lag of {lag}"))
}

impl Clock {
    pub fn new(key: KeyFields, lag: Span, time: Option<&String>) -> Self {
        let timers = Timers::by(key, if time.is_some() { TimeDomain::Event } else { TimeDomain::Processing });
        Self { timers, lag: lag.units(), fields: Vec::new(), processing_time: i64::MIN, start_is_read: false }
    }

    /// `time_from` gives the time field in the tuples from a component.
    pub fn prepare<'n>(&mut self, context: &Context, time_from: impl Fn(&str) -> Option<&'n String>) {
        let names = context.inputs().filter_map(|input| time_from(&input.component));
        self.fields = names.map(|name| context.field(name)).collect();
        self.start_is_read = context.component().times_read.iter().any(|field| field != WINDOW_END);
    }

    pub fn list(&mut self, states: &mut States<'_>) {
        states.add("timers", &mut self.timers);
    }

    pub fn is_event_time(&self) -> bool {
        self.timers.domain() == TimeDomain::Event
    }

    /// A tuple's time.
    #[inline]
    pub fn read(&mut self, input: &Tuple<'_>, out: &Output) -> Result<i64> {
        let Some(field) = self.fields.get(input.input().index) else {
            self.processing_time = self.processing_time.max(out.wall_clock());
            return Ok(self.processing_time);
        };
        let value = input.get(field)?;
        event_time(value).ok_or_else(|| {
            unusable(field, value, "a time: give milliseconds since 1970, or RFC 3339 such as 2030-01-31T12:00:00Z")
        })
    }

    /// Whatever ends at or before this has closed.
    #[inline]
    pub fn horizon(&self, out: &Output) -> i64 {
        if self.is_event_time() { out.watermark().saturating_sub(self.lag) } else { self.processing_time }
    }

    /// Makes sure of an alarm for `end`, or an earlier one. `awaited` is the end that the key's timer is set for.
    pub fn await_end(&mut self, key: &impl AsKey, awaited: Option<i64>, end: i64) -> Result {
        match awaited {
            Some(awaited) if awaited <= end => return Ok(()),
            Some(awaited) => self.timers.cancel(key, awaited + self.lag)?,
            None => {}
        }
        self.timers.set(key, end + self.lag)
    }

    /// The end that an alarm was set for.
    pub fn reached(&mut self, alarm: &Alarm) -> i64 {
        self.processing_time = self.processing_time.max(alarm.at);
        alarm.at - self.lag
    }

    /// The next timer, due or not, for the end of input.
    pub fn pop(&mut self) -> Option<Alarm> {
        self.timers.pop()
    }

    /// The watermark to pass on. `earliest` is given the horizon.
    pub fn onward(&self, input: i64, earliest: impl FnOnce(i64) -> i64) -> i64 {
        if self.is_event_time() { earliest(input.clamp(-FAR, FAR) - self.lag) } else { input }
    }

    /// The earliest time that later bolts can read in a window with this end.
    pub fn earliest_read(&self, end: i64, length: i64) -> i64 {
        if self.start_is_read { end - length } else { end }
    }
}

#[cold]
pub(crate) fn emit_late(input: &Tuple<'_>, out: &mut Output) -> Result {
    out.emit_on(LATE_STREAM, (Packed::new(input).map_err(Error::reject)?, &input.input().component));
    out.count_late();
    Ok(())
}

/// Rejects a tuple for what one field holds.
#[cold]
pub(crate) fn unusable(field: &Field, value: Value<'_>, wanted: &str) -> Error {
    const SHOWN: usize = 60;
    let shown = match value {
        Value::Float(float) => float.to_string(),
        other => serde_json::to_string(&other).unwrap_or_else(|_| format!("{other:?}")),
    };
    Error::reject(format!("the field `{field}` holds {shown:.SHOWN$}, which is not {wanted}")).without_place()
}
