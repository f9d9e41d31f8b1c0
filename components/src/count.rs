//! The `count` bolt.

use std::time::Duration;

use gale_dataplane::{Bolt, Context, Field, Key, KeyMap, Output, Result, Tuple, Value};
use gale_topology::{Description, OptionError, Role, Traits};
use schemars::JsonSchema;
use serde::Deserialize;
use smallvec::SmallVec;

use crate::builtin::{BuiltIn, Instance, bad_option, default_stream, names, reads};

/// Counts tuples by key, and emits the key's fields followed by `count`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Options {
    /// The key's fields.
    #[serde(deserialize_with = "names")]
    by: Vec<String>,
    /// When to emit.
    #[serde(default)]
    emit: Emit,
    /// Other names for the key's fields in the output.
    #[serde(default, rename = "as", deserialize_with = "names")]
    output: Vec<String>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Emit {
    /// Every update.
    Each,
    /// The keys that changed, about once a second.
    #[default]
    Changes,
    /// Every key, at the end of input.
    Final,
}

impl BuiltIn for Options {
    const ROLE: Role = Role::Bolt;
    const NAME: &'static str = "count";

    fn describe(&self) -> Result<Description, OptionError> {
        let names = if self.output.is_empty() { &self.by } else { &self.output };
        if names.len() != self.by.len() {
            return Err(bad_option("as", "it needs one name for each field in `by`"));
        }
        Ok(Description {
            streams: default_stream(names.iter().map(String::as_str).chain(["count"])),
            reads: reads("by", &self.by),
            key: Some(self.by.clone()),
            traits: Traits { stateful: true, ..Traits::default() },
            ..Description::default()
        })
    }

    fn build(self) -> Instance {
        Instance::Bolt(Box::new(Count { by: self.by, emit: self.emit, ..Count::default() }))
    }
}

#[derive(Default)]
struct Count {
    by: Vec<String>,
    emit: Emit,
    fields: Vec<Field>,
    scratch: Vec<u8>,
    /// What has been counted since it was last added to `emitted`, so that a tick costs only what changed.
    counts: KeyMap<u64>,
    emitted: KeyMap<u64>,
}

impl Bolt for Count {
    fn prepare(&mut self, context: &mut Context) -> Result {
        self.fields = self.by.iter().map(|name| context.field(name)).collect();
        if self.emit == Emit::Changes {
            context.tick_every(Duration::from_secs(1));
        }
        Ok(())
    }

    #[inline(always)]
    fn execute(&mut self, input: &Tuple<'_>, out: &mut Output) -> Result {
        let key = input.key(&self.fields, &mut self.scratch)?;
        let count = self.counts.entry(key);
        *count += 1;
        if self.emit == Emit::Each {
            emit(key, *count, out);
        }
        Ok(())
    }

    fn tick(&mut self, out: &mut Output) -> Result {
        if self.emit == Emit::Changes {
            self.counts.drain(|key, more| {
                let total = self.emitted.entry(key);
                *total += more;
                emit(key, *total, out);
            });
        }
        Ok(())
    }

    fn finish(&mut self, out: &mut Output) -> Result {
        if self.emit == Emit::Final {
            self.counts.drain(|key, count| emit(key, count, out));
        }
        self.tick(out)
    }
}

#[inline]
fn emit(key: Key<'_>, count: u64, out: &mut Output) {
    key.with_values(|key| out.emit(key.chain([count.into()]).collect::<SmallVec<[Value<'_>; 4]>>().as_slice()));
}
