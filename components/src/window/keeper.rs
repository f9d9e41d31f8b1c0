//! What the bolts of all kinds of window have in common.

use std::ops::Range;

use gale_dataplane::{Context, Error, KeyFields, Keyed, Output, OwnedKey, Result, Row, States, Stored, Value};
use smallvec::SmallVec;

use super::summary::{Summarizer, Total};
use super::{Aggregate, Window};
use crate::clock::Clock;

/// `S` is one key's open windows.
pub(super) struct Keeper<A, S> {
    pub keys: Keyed<S>,
    pub clock: Clock,
    pub summarizer: Summarizer<A>,
    window: Window,
    state_name: String,
}

impl<A: Aggregate, S: Stored> Keeper<A, S> {
    pub fn new(window: &Window, aggregate: A) -> Self {
        let key = KeyFields::from(&window.by);
        Self {
            keys: Keyed::by(key.clone()),
            clock: Clock::new(key, window.lag, window.time.as_ref()),
            state_name: window.state_name(&aggregate),
            summarizer: Summarizer { aggregate, distinct: Vec::new() },
            window: window.clone(),
        }
    }

    pub fn prepare(&mut self, context: &mut Context) -> Result {
        self.clock.prepare(context, |_| self.window.time.as_ref());
        self.summarizer.distinct = self.window.distinct.iter().map(|(_, field)| context.field(field)).collect();
        self.summarizer.aggregate.prepare(context)
    }

    pub fn list(&mut self, states: &mut States<'_>) {
        states.add(&self.state_name, &mut self.keys);
        self.clock.list(states);
    }

    /// Emits a window's result.
    pub fn emit(&self, key: &OwnedKey, window: Range<i64>, total: Total<A::Partial>, out: &mut Output) -> Result {
        let result = self.summarizer.aggregate.result(&total.0).map_err(|error| {
            let key = serde_json::to_string(&key.values().collect::<Vec<_>>()).unwrap_or_default();
            Error::fatal(format!("the window of the key {key} from {} has no result: {error}", window.start))
        })?;
        let mut row = SmallVec::<[Value<'_>; 8]>::new();
        let bounds = [Value::Int(window.start), Value::Int(window.end)];
        let counts = total.1.iter().map(|&count| count.into());
        key.values().chain(bounds).chain(result.fields()).chain(counts).for_each(|value| row.push(value));
        out.emit_from_state(row.as_slice());
        Ok(())
    }
}
