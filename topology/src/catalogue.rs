//! What validation needs to know about the component types that exist.

use serde::{Deserialize, Serialize};

use crate::{Options, Role, Stream, Traits};

/// The component types that a topology may use.
pub trait Catalogue {
    /// Every type.
    fn types(&self) -> Vec<ComponentType>;

    /// What one of [`Self::types`] does with these options, whose names have been checked against its schema.
    fn describe(&self, role: Role, type_name: &str, options: &Options) -> Result<Description, OptionError>;
}

/// A kind of spout or bolt.
#[derive(Clone, Debug)]
pub struct ComponentType {
    /// Spout or bolt. The same name may serve for one of each.
    pub role: Role,
    /// What follows `type:`.
    pub name: &'static str,
    /// The JSON Schema of its options, with subschemas inlined: `properties`, `required`, and `enum` or
    /// `oneOf` with `const` for a choice of words.
    pub schema: serde_json::Value,
}

/// What a configured component reads, emits and promises.
#[derive(Clone, Debug, Default)]
pub struct Description {
    /// What it emits.
    pub streams: Vec<Stream>,
    /// Fields that each of its inputs must have.
    pub reads: Vec<FieldUse>,
    /// If set, tuples that agree on these fields must all reach the same task.
    pub key: Option<Vec<String>>,
    /// The field that holds each input's event time, if it acts on watermarks.
    pub time: Option<FieldUse>,
    /// What differs for the inputs from certain components.
    pub inputs: Vec<InputUse>,
    /// It can read only the components in `inputs`.
    pub named_inputs_only: bool,
    /// It also has a default stream with the fields of its input.
    pub emits_input: bool,
    /// Those of `streams` that take their fields from its input too.
    pub also_input_on: Vec<String>,
    /// Fields of its output that do not come from the input's fields of the same names.
    pub computes: Vec<String>,
    /// For a bolt that holds tuples back: the only fields of its output that can be a later bolt's event time.
    pub emits_times: Option<Vec<String>>,
    /// The options that name files.
    pub paths: Vec<PathUse>,
    /// What it promises about failures.
    pub traits: Traits,
}

/// What a bolt asks of the tuples from one component, which must be among its inputs.
#[derive(Clone, Debug, Default)]
pub struct InputUse {
    /// The option that names the component, for its line number.
    pub option: String,
    /// The component's id.
    pub component: String,
    /// Fields that it must have, besides [`Description::reads`].
    pub reads: Vec<FieldUse>,
    /// Its names for the fields of [`Description::key`].
    pub key: Option<Vec<String>>,
    /// Its name for [`Description::time`].
    pub time: Option<FieldUse>,
}

impl InputUse {
    /// Asks nothing yet of this component.
    pub fn of(component: impl Into<String>) -> Self {
        Self { component: component.into(), ..Self::default() }
    }
}

/// An input field that an option names.
#[derive(Clone, Debug)]
pub struct FieldUse {
    /// The option, for its line number.
    pub option: String,
    /// The field.
    pub field: String,
}

/// An option whose value is a path.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PathUse {
    /// The option's name.
    pub option: String,
    /// What is done with the path.
    pub access: PathAccess,
}

/// What a component does with a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PathAccess {
    /// Reads the file, or the files that match the glob.
    Read,
    /// Reads them as they grow, so that a copy will not do.
    Follow,
    /// Reads the process's standard input.
    StandardInput,
    /// Writes files into the folder, making it if need be.
    WriteFolder,
}

/// An option's value that its component cannot use.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{cause}")]
pub struct OptionError {
    /// The option at fault, if it is a single one.
    pub option: Option<String>,
    /// What is wrong with it.
    pub cause: String,
}
