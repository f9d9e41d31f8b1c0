//! The `count` bolt.

use gale_dataplane::{Bolt, Keyed, Output, OwnedKey, Result, States, Tuple, Value};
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
    /// The keys that changed, at each checkpoint: about once a second.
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
            traits: Traits { stateful: true, restorable: true, ..Traits::default() },
            ..Description::default()
        })
    }

    fn build(self) -> Instance {
        Instance::Bolt(Box::new(Count { counts: Keyed::by(self.by), emit: self.emit }))
    }
}

struct Count {
    counts: Keyed<u64>,
    emit: Emit,
}

impl Bolt for Count {
    fn state(&mut self, states: &mut States<'_>) {
        states.add("counts", &mut self.counts);
    }

    #[inline(always)]
    fn execute(&mut self, input: &Tuple<'_>, out: &mut Output) -> Result {
        let count = self.counts.entry(input)?;
        *count += 1;
        if self.emit == Emit::Each {
            let count = *count;
            return self.emit_update(*input, count, out);
        }
        Ok(())
    }

    /// The checkpoint has to know what changed anyway, so counting pays nothing more for it.
    fn before_checkpoint(&mut self, out: &mut Output) -> Result {
        if self.emit == Emit::Changes {
            self.counts.changed().for_each(|(key, count)| emit(&key, *count, out));
        }
        Ok(())
    }

    fn finish(&mut self, out: &mut Output) -> Result {
        if self.emit == Emit::Final {
            self.counts.iter().for_each(|(key, count)| emit(&key, *count, out));
        }
        Ok(())
    }
}

impl Count {
    #[inline(never)]
    fn emit_update(&mut self, input: Tuple<'_>, count: u64, out: &mut Output) -> Result {
        self.counts.key(&input).map(|key| emit(&key, count, out))
    }
}

fn emit(key: &OwnedKey, count: u64, out: &mut Output) {
    out.emit(key.values().chain([count.into()]).collect::<SmallVec<[Value<'_>; 4]>>().as_slice());
}
