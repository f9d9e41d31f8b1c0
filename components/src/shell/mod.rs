//! The `shell` spout and bolt: a child process for each task, which speaks Storm's multilang protocol.

mod bolt;
mod child;
mod family;
mod frames;
mod last_words;
mod launch;
mod message;
mod python;
mod records;
mod requests;
mod spout;
mod stride;
mod unsettled;
mod values;
mod watcher;
mod window;
mod work;

use std::collections::BTreeMap;

use gale_topology::{DEFAULT_STREAM, Description, OptionError, Role, Stream};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::builtin::{BuiltIn, Instance, bad_option, default_stream};

/// Runs a program that speaks Storm's multilang protocol, in the topology's `resources/` folder.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Options<const IS_SPOUT: bool> {
    /// The program and its arguments. No shell reads them.
    command: Vec<String>,
    /// Environment variables for the program, which is where its secrets belong.
    #[serde(default)]
    env: BTreeMap<String, String>,
    /// The fields of the default stream.
    fields: Option<Vec<String>>,
    /// Named streams, each with its fields.
    #[serde(default)]
    streams: BTreeMap<String, Vec<String>>,
}

pub(crate) type SpoutOptions = Options<true>;
pub(crate) type BoltOptions = Options<false>;

impl<const IS_SPOUT: bool> BuiltIn for Options<IS_SPOUT> {
    const ROLE: Role = if IS_SPOUT { Role::Spout } else { Role::Bolt };
    const NAME: &'static str = "shell";

    fn describe(&self) -> Result<Description, OptionError> {
        if self.command.first().is_none_or(String::is_empty) {
            return Err(bad_option("command", "it must name a program, as in [python3, bolt.py]"));
        }
        if self.env.keys().any(|name| name.is_empty() || name.contains(['=', '\0'])) {
            return Err(bad_option("env", "a variable's name cannot be empty or hold `=`"));
        }
        if self.fields.is_some() && self.streams.contains_key(DEFAULT_STREAM) {
            return Err(bad_option("streams", "`fields` already declares the stream `default`"));
        }
        let mut streams = self.fields.as_ref().map_or_else(Vec::new, default_stream);
        streams.extend(self.streams.iter().map(|(name, fields)| Stream { name: name.clone(), fields: fields.clone() }));
        if IS_SPOUT && streams.is_empty() {
            return Err(bad_option("fields", "a spout must declare what it emits, with `fields` or `streams`"));
        }
        Ok(Description { streams, ..Description::default() })
    }

    fn build(self) -> Instance {
        let program = launch::Program { argv: self.command, env: self.env };
        match IS_SPOUT {
            true => Instance::Spout(Box::new(spout::ShellSpout::new(program))),
            false => Instance::Bolt(Box::new(bolt::ShellBolt::new(program))),
        }
    }
}

/// An error that has the task rebuilt. Its cause is in the child, so it names no place in Gale's source.
fn broken(message: impl std::fmt::Display) -> gale_dataplane::Error {
    gale_dataplane::Error::new(message).without_place()
}
