//! Windows, and the time fields of bolts that act on watermarks.

use gale_topology::{FieldUse, InputUse, Role};

use super::{BoltBuilder, Topology, cloning};
use crate::window::{Aggregate, Window};

/// Windows.
impl Topology {
    /// Adds a bolt that keeps your own [`Aggregate`] for each key and window. It declares its own key and streams.
    pub fn window(&mut self, id: &str, window: Window, aggregate: impl Aggregate + Clone) -> BoltBuilder<'_> {
        let described = window.describe(&aggregate);
        self.mistakes.extend(described.as_ref().err().map(|mistake| format!("bolt `{id}`: {mistake}")));
        let make = cloning(aggregate);
        self.code.bolts.insert(id.to_owned(), Box::new(move || window.bolt(make())));
        self.add_code(id, Role::Bolt, Ok(described.unwrap_or_default()))
    }
}

/// Event time.
impl BoltBuilder<'_> {
    /// Names the field that holds its input's event time, which its watermark and event-time timers then follow.
    pub fn time_field(self, field: &str) -> Self {
        self.describe("time_field", |description| description.time = Some(time(field)))
    }

    /// Names the [time field](Self::time_field) of the tuples from one component.
    pub fn time_field_from(self, component: &str, field: &str) -> Self {
        let input = InputUse { time: Some(time(field)), ..InputUse::of(component) };
        self.describe("time_field_from", |description| description.inputs.push(input))
    }
}

fn time(field: &str) -> FieldUse {
    FieldUse { option: "time".to_owned(), field: field.to_owned() }
}
