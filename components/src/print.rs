//! The `print` bolt.

use std::io::{ErrorKind, Write};

use gale_dataplane::{Bolt, Error, Output, Result, Tuple};
use gale_topology::{Description, OptionError, Role, Traits};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::builtin::{BuiltIn, Instance};
use crate::json_lines::JsonLines;

/// The exit code that shells show for a program that SIGPIPE has ended.
const CLOSED_PIPE: i32 = 141;

/// Writes each tuple as a line of JSON to standard output, which on a cluster is the worker's log.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Options {}

impl BuiltIn for Options {
    const ROLE: Role = Role::Bolt;
    const NAME: &'static str = "print";

    fn describe(&self) -> Result<Description, OptionError> {
        let traits = Traits { restorable: true, repeats_output: true, ..Traits::default() };
        Ok(Description { traits, ..Description::default() })
    }

    fn build(self) -> Instance {
        Instance::Bolt(Box::new(Print(JsonLines::default())))
    }
}

struct Print(JsonLines);

impl Bolt for Print {
    fn execute(&mut self, input: &Tuple<'_>, _: &mut Output) -> Result {
        if self.0.push(input)? { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result {
        self.0.drain(|lines| match std::io::stdout().write_all(lines) {
            // The reader has all it wants, as in `gale local FILE | head`.
            Err(error) if error.kind() == ErrorKind::BrokenPipe => std::process::exit(CLOSED_PIPE),
            written => written.map_err(|error| Error::fatal(format!("standard output: {error}"))),
        })
    }
}
