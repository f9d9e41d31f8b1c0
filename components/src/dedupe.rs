//! The `dedupe` bolt.

use std::time::Duration;

use gale_dataplane::{Bolt, Expiring, Output, Result, States, Tuple};
use gale_topology::{Description, OptionError, Role, Traits};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::builtin::{BuiltIn, Instance, bad_option, names, reads};
use crate::span::Span;

/// Passes on the first tuple with each key, and drops the rest.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Options {
    /// The key's fields.
    #[serde(deserialize_with = "names")]
    by: Vec<String>,
    /// How long a key is remembered after its first tuple, by the wall clock. Without it, for ever.
    #[schemars(with = "Option<String>")]
    lifetime: Option<Span>,
}

impl BuiltIn for Options {
    const ROLE: Role = Role::Bolt;
    const NAME: &'static str = "dedupe";

    fn describe(&self) -> Result<Description, OptionError> {
        if self.by.is_empty() {
            return Err(bad_option("by", "it needs at least one field"));
        }
        self.lifetime.map_or(Ok(()), |lifetime| lifetime.check_time("lifetime", 1))?;
        Ok(Description {
            emits_input: true,
            reads: reads("by", &self.by),
            key: Some(self.by.clone()),
            traits: Traits { stateful: true, restorable: true, ..Traits::default() },
            ..Description::default()
        })
    }

    fn build(self) -> Instance {
        let lifetime = if let Some(Span::Time(lifetime)) = self.lifetime { lifetime } else { Duration::MAX };
        Instance::Bolt(Box::new(Dedupe { seen: Expiring::by(self.by, lifetime) }))
    }
}

struct Dedupe {
    seen: Expiring<bool>,
}

impl Bolt for Dedupe {
    fn state(&mut self, states: &mut States<'_>) {
        states.add("seen", &mut self.seen);
    }

    fn execute(&mut self, input: &Tuple<'_>, out: &mut Output) -> Result {
        if self.seen.get(input)?.is_none() {
            *self.seen.entry(input)? = true;
            // A replay of the input would be dropped as a duplicate.
            out.emit_from_state(input);
        }
        Ok(())
    }
}
