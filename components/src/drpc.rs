//! The `drpc` spout and bolt.

use gale_dataplane::{DrpcBolt, DrpcSpout};
use gale_topology::{DRPC, Description, OptionError, Role, Traits};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::builtin::{BuiltIn, Instance, bad_option, default_stream};

const LONGEST_NAME: usize = 128;

/// Emits `args` and `return-info` for each call to `/drpc/FUNCTION`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct SpoutOptions {
    /// The function's name, which is unique in the cluster.
    function: String,
    /// Says that calls change nothing, so that read-only tokens may make them.
    #[serde(default, rename = "read_only")]
    _read_only: bool,
}

impl BuiltIn for SpoutOptions {
    const ROLE: Role = Role::Spout;
    const NAME: &'static str = DRPC;

    fn describe(&self) -> Result<Description, OptionError> {
        let name = &self.function;
        let is_plain = name.chars().all(|letter| letter.is_alphanumeric() || "-_.".contains(letter));
        if !is_plain || name.starts_with('.') || !(1..=LONGEST_NAME).contains(&name.len()) {
            let rule =
                format!("it must be 1 to {LONGEST_NAME} letters, digits, `-`, `_` or `.`, and not start with `.`");
            return Err(bad_option("function", &rule));
        }
        Ok(Description { streams: default_stream(["args", "return-info"]), ..Description::default() })
    }

    fn build(self) -> Instance {
        Instance::Spout(Box::new(DrpcSpout::default()))
    }
}

/// Answers a call. Its input's first field is the result, and its second is the spout's `return-info`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct BoltOptions {}

impl BuiltIn for BoltOptions {
    const ROLE: Role = Role::Bolt;
    const NAME: &'static str = DRPC;

    fn describe(&self) -> Result<Description, OptionError> {
        Ok(Description { traits: Traits { restorable: true, ..Traits::default() }, ..Description::default() })
    }

    fn build(self) -> Instance {
        Instance::Bolt(Box::new(DrpcBolt))
    }
}
