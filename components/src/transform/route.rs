//! The `route` bolt.

use std::collections::BTreeMap;

use gale_dataplane::{Bolt, Context, Output, Result, Tuple};
use gale_topology::{DEFAULT_STREAM, Description, ERRORS_STREAM, OptionError, Role, Stream};
use schemars::JsonSchema;
use serde::Deserialize;

use super::stateless;
use crate::bad_records::{BadRecords, OnError};
use crate::builtin::{BuiltIn, Instance, bad_option};
use crate::expression::Expression;

/// Emits each tuple on every stream whose expression is true for it, or on `default` if there is none.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Options {
    /// Each stream with its test, such as `{ hot: celsius > 80, cold: celsius < 0 }`.
    streams: BTreeMap<String, Expression>,
    /// What to do when a test fails on a tuple, if nothing reads `errors`.
    #[serde(default)]
    on_error: OnError,
}

impl BuiltIn for Options {
    const ROLE: Role = Role::Bolt;
    const NAME: &'static str = "route";

    fn describe(&self) -> Result<Description, OptionError> {
        if let Some(own) = [DEFAULT_STREAM, ERRORS_STREAM].iter().find(|own| self.streams.contains_key(**own)) {
            return Err(bad_option("streams", &format!("it has a stream `{own}` already; choose another name")));
        }
        let reads = self.streams.values().flat_map(|test| test.reads("streams")).collect();
        let streams = self.streams.keys().map(|name| Stream { name: name.clone(), fields: Vec::new() }).collect();
        let also_input_on = self.streams.keys().cloned().collect();
        Ok(Description { emits_input: true, also_input_on, ..stateless(reads, streams) })
    }

    fn build(self) -> Instance {
        let (streams, on_error) = (self.streams.into_iter().collect(), self.on_error);
        Instance::Bolt(Box::new(Route { streams, chosen: Vec::new(), on_error, bad: BadRecords::default() }))
    }
}

struct Route {
    streams: Vec<(String, Expression)>,
    chosen: Vec<usize>,
    on_error: OnError,
    bad: BadRecords,
}

impl Bolt for Route {
    fn prepare(&mut self, context: &mut Context) -> Result {
        self.streams.iter_mut().for_each(|(_, test)| test.prepare(context));
        self.bad = BadRecords::new(self.on_error, context);
        Ok(())
    }

    #[inline]
    fn execute(&mut self, input: &Tuple<'_>, out: &mut Output) -> Result {
        // Every test comes first, so that a bad tuple goes nowhere else.
        self.chosen.clear();
        for (index, (_, test)) in self.streams.iter().enumerate() {
            match test.test(input) {
                Ok(true) => self.chosen.push(index),
                Ok(false) => (),
                Err(cause) => return self.bad.tuple(out, input, cause),
            }
        }
        self.chosen.iter().for_each(|index| out.emit_on(&self.streams[*index].0, input));
        if self.chosen.is_empty() {
            out.emit(input);
        }
        Ok(())
    }
}
