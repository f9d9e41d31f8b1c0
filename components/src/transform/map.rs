//! The `map` bolt.

use std::collections::BTreeMap;

use bumpalo::Bump;
use gale_dataplane::{Bolt, Context, Output, Result, Tuple};
use gale_topology::{Description, OptionError, Role};
use schemars::JsonSchema;
use serde::Deserialize;

use super::stateless;
use crate::bad_records::{BadRecords, OnError};
use crate::builtin::{BuiltIn, Instance, bad_option, default_stream};
use crate::expression::Expression;
use crate::records::Record;

/// Emits a tuple of computed fields for each tuple, in the order of the fields' names.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Options {
    /// Each field to emit, with its expression, such as `{ user: user, total: price * quantity }`.
    fields: BTreeMap<String, Expression>,
    /// What to do when an expression fails on a tuple, if nothing reads `errors`.
    #[serde(default)]
    on_error: OnError,
}

impl BuiltIn for Options {
    const ROLE: Role = Role::Bolt;
    const NAME: &'static str = "map";

    fn describe(&self) -> Result<Description, OptionError> {
        if self.fields.is_empty() {
            return Err(bad_option("fields", "name at least one field, such as `{ total: price * quantity }`"));
        }
        let reads = self.fields.values().flat_map(|expression| expression.reads("fields")).collect();
        let computed = self.fields.iter().filter(|(name, expression)| !expression.is_field(name));
        let computes = computed.map(|(name, _)| name.clone()).collect();
        Ok(Description { computes, ..stateless(reads, default_stream(self.fields.keys())) })
    }

    fn build(self) -> Instance {
        let (expressions, on_error) = (self.fields.into_values().collect(), self.on_error);
        Instance::Bolt(Box::new(Map { expressions, on_error, texts: Bump::new(), bad: BadRecords::default() }))
    }
}

struct Map {
    expressions: Vec<Expression>,
    texts: Bump,
    on_error: OnError,
    bad: BadRecords,
}

impl Bolt for Map {
    fn prepare(&mut self, context: &mut Context) -> Result {
        self.expressions.iter_mut().for_each(|expression| expression.prepare(context));
        self.bad = BadRecords::new(self.on_error, context);
        Ok(())
    }

    #[inline]
    fn execute(&mut self, input: &Tuple<'_>, out: &mut Output) -> Result {
        self.texts.reset();
        let mut record = Record::default();
        for expression in &self.expressions {
            match expression.evaluate_in(input, Some(&self.texts)) {
                Ok(cell) => record.push(cell),
                Err(cause) => return self.bad.tuple(out, input, cause),
            }
        }
        out.emit(&record);
        Ok(())
    }
}
