//! The `filter` bolt.

use gale_dataplane::{Bolt, Context, Output, Result, Tuple};
use gale_topology::{Description, OptionError, Role};
use schemars::JsonSchema;
use serde::Deserialize;

use super::stateless;
use crate::bad_records::{BadRecords, OnError};
use crate::builtin::{BuiltIn, Instance};
use crate::expression::Expression;

/// Emits the tuples for which an expression is true.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Options {
    /// The test, such as `status >= 500 && url.startsWith('/api')`.
    #[serde(rename = "where")]
    test: Expression,
    /// What to do when the test fails on a tuple, if nothing reads `errors`.
    #[serde(default)]
    on_error: OnError,
}

impl BuiltIn for Options {
    const ROLE: Role = Role::Bolt;
    const NAME: &'static str = "filter";

    fn describe(&self) -> Result<Description, OptionError> {
        Ok(Description { emits_input: true, ..stateless(self.test.reads("where"), Vec::new()) })
    }

    fn build(self) -> Instance {
        Instance::Bolt(Box::new(Filter { options: self, bad: BadRecords::default() }))
    }
}

struct Filter {
    options: Options,
    bad: BadRecords,
}

impl Bolt for Filter {
    fn prepare(&mut self, context: &mut Context) -> Result {
        self.options.test.prepare(context);
        self.bad = BadRecords::new(self.options.on_error, context);
        Ok(())
    }

    #[inline]
    fn execute(&mut self, input: &Tuple<'_>, out: &mut Output) -> Result {
        match self.options.test.test(input) {
            Ok(true) => out.emit(input),
            Ok(false) => (),
            Err(cause) => self.bad.tuple(out, input, cause)?,
        }
        Ok(())
    }
}
