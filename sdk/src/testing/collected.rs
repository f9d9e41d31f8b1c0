//! Keeps a stream's tuples for a test to look at.

use std::sync::Arc;

use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::Value as Json;

use crate::{OwnedTuple, Result, StreamId, Topology, Tuple};

/// The tuples of one stream, from [`Topology::collect`]. They stay in memory until they are taken.
#[derive(Clone, Default)]
pub struct Collected(Arc<Mutex<Vec<OwnedTuple>>>);

impl Topology {
    /// Adds a bolt that acks a stream's tuples and keeps them, for a topology that runs in this process.
    pub fn collect<'a>(&mut self, from: impl Into<StreamId<'a>>) -> Collected {
        let collected = Collected::default();
        let (kept, id) = (collected.clone(), format!("collector-{}", self.draft.components.len()));
        let collector = self.bolt_fn(&id, move |input, _| {
            kept.keep(input);
            Ok(())
        });
        collector.stateless().idempotent().global_grouping(from);
        collected
    }
}

impl Collected {
    pub(super) fn keep(&self, tuple: &Tuple<'_>) {
        self.0.lock().push(tuple.to_owned());
    }

    /// How many tuples wait to be taken.
    pub fn count(&self) -> usize {
        self.0.lock().len()
    }

    /// Takes the tuples so far, in the order that they came: as structs by field name, or Rust tuples by position.
    pub fn take<T: DeserializeOwned>(&self) -> Result<Vec<T>> {
        self.0.lock().drain(..).map(|owned| owned.tuple().parse()).collect()
    }

    /// Takes the tuples so far as a list of lists, to compare with [`json!`](crate::json). A value that JSON cannot
    /// hold appears in its debugging form.
    pub fn take_json(&self) -> Json {
        let json = |value| serde_json::to_value(value).unwrap_or_else(|_| format!("{value:?}").into());
        let tuples = std::mem::take(&mut *self.0.lock());
        tuples.iter().map(|owned| owned.tuple().values().map(json).collect::<Json>()).collect()
    }
}
