//! What defines a built-in component: its options type, from which its schema, checks and instances all come.

use gale_dataplane::{Bolt, Spout};
use gale_topology::{DEFAULT_STREAM, Description, FieldUse, OptionError, Options, Role, Stream};
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_path_to_error::Segment;

/// Implemented by a built-in's options.
pub(crate) trait BuiltIn: DeserializeOwned + JsonSchema {
    const ROLE: Role;
    const NAME: &'static str;

    fn describe(&self) -> Result<Description, OptionError>;

    fn build(self) -> Instance;
}

pub(crate) enum Instance {
    Spout(Box<dyn Spout>),
    Bolt(Box<dyn Bolt>),
}

/// A [`BuiltIn`] with its type erased.
pub(crate) struct Entry {
    pub role: Role,
    pub name: &'static str,
    pub schema: fn() -> serde_json::Value,
    pub describe: fn(&Options) -> Result<Description, OptionError>,
    pub build: fn(&Options) -> Result<Instance, OptionError>,
}

pub(crate) const fn entry<B: BuiltIn>() -> Entry {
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

pub(crate) fn bad_option(option: &str, cause: &str) -> OptionError {
    OptionError { option: Some(option.to_owned()), cause: cause.to_owned() }
}

pub(crate) fn check_rate(rate: Option<f64>) -> Result<(), OptionError> {
    if rate.is_none_or(|rate| rate > 0.0) { Ok(()) } else { Err(bad_option("rate", "it must be above 0")) }
}

pub(crate) fn default_stream(fields: impl IntoIterator<Item = impl Into<String>>) -> Vec<Stream> {
    vec![Stream { name: DEFAULT_STREAM.to_owned(), fields: fields.into_iter().map(Into::into).collect() }]
}

pub(crate) fn reads<'a>(option: &str, fields: impl IntoIterator<Item = &'a String>) -> Vec<FieldUse> {
    fields.into_iter().map(|field| FieldUse { option: option.to_owned(), field: field.clone() }).collect()
}

/// Reads a list of names, for which people often write a single name.
pub(crate) fn names<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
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
