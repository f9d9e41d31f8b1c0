//! What defines a built-in component: its options type, from which its schema, checks and instances all come.

use gale_dataplane::{Bolt, Spout};
use gale_topology::{DEFAULT_STREAM, Description, FieldUse, OptionError, Options, Role, Stream};
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_path_to_error::Segment;

/// Implemented by a built-in's options.
pub trait BuiltIn: DeserializeOwned + JsonSchema {
    /// Spout or bolt.
    const ROLE: Role;
    /// Its `type` in a topology file.
    const NAME: &'static str;

    /// Checks the options, and says what the component reads, emits and guarantees.
    fn describe(&self) -> Result<Description, OptionError>;

    /// Makes one task.
    fn build(self) -> Instance;
}

/// One task of a built-in.
pub enum Instance {
    /// A spout.
    Spout(Box<dyn Spout>),
    /// A bolt.
    Bolt(Box<dyn Bolt>),
}

/// A [`BuiltIn`] with its type erased.
#[derive(Debug)]
pub struct Entry {
    pub(crate) role: Role,
    pub(crate) name: &'static str,
    pub(crate) schema: fn() -> serde_json::Value,
    pub(crate) describe: fn(&Options) -> Result<Description, OptionError>,
    pub(crate) build: fn(&Options) -> Result<Instance, OptionError>,
}

/// The catalogue's entry for `B`.
pub const fn entry<B: BuiltIn>() -> Entry {
    Entry {
        role: B::ROLE,
        name: B::NAME,
        schema: || {
            let settings = SchemaSettings::default().with(|settings| settings.inline_subschemas = true);
            settings.into_generator().into_root_schema_for::<B>().to_value()
        },
        describe: |options| parse::<B>(options)?.describe(),
        build: |options| parse::<B>(options).map(B::build),
    }
}

fn parse<B: BuiltIn>(options: &Options) -> Result<B, OptionError> {
    serde_path_to_error::deserialize(options).map_err(|error| OptionError {
        option: match error.path().iter().next() {
            Some(Segment::Map { key }) => Some(key.clone()),
            _ => None,
        },
        cause: error.inner().to_string(),
    })
}

/// Blames one option.
pub fn bad_option(option: &str, cause: &str) -> OptionError {
    OptionError { option: Some(option.to_owned()), cause: cause.to_owned() }
}

pub(crate) fn check_rate(rate: Option<f64>) -> Result<(), OptionError> {
    if rate.is_none_or(|rate| rate > 0.0) { Ok(()) } else { Err(bad_option("rate", "it must be above 0")) }
}

/// The streams of a component that has only the default one.
pub fn default_stream(fields: impl IntoIterator<Item = impl Into<String>>) -> Vec<Stream> {
    vec![Stream { name: DEFAULT_STREAM.to_owned(), fields: fields.into_iter().map(Into::into).collect() }]
}

/// Declares the input fields that an option names, for validation to check.
pub fn reads<'a>(option: &str, fields: impl IntoIterator<Item = &'a String>) -> Vec<FieldUse> {
    fields.into_iter().map(|field| FieldUse { option: option.to_owned(), field: field.clone() }).collect()
}

/// Reads a list of names, for which people often write a single name.
pub fn names<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a name or a list of names")]
    enum Names {
        One(String),
        Many(Vec<String>),
    }
    Ok(match Names::deserialize(deserializer)? {
        Names::One(name) => vec![name],
        Names::Many(names) => names,
    })
}
