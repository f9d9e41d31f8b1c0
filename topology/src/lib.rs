//! The topology description, its file format and its validation. Nothing here does I/O.

mod bundle;
mod calls;
mod catalogue;
mod changing;
mod check;
mod compare;
mod config;
mod draft;
mod file;
mod graph;
mod keys;
pub mod limits;
mod model;
mod placement;
mod problems;
mod reshape;
pub mod scheduling;
mod secrets;
mod settings;
mod source;

pub use bundle::bundled_path;
pub use calls::DRPC;
pub use catalogue::{Catalogue, ComponentType, Description, FieldUse, InputUse, OptionError, PathAccess, PathUse};
pub use check::{CheckOptions, Checked, IncludeReader, check};
pub use config::{NodeSettings, config_notes, parse_config, parse_setting};
pub use draft::{Draft, DraftComponent, DraftEdge, Kind};
pub use file::{check_file, file_schema, flatten};
pub use model::{
    Component, DEFAULT_STREAM, ERRORS_STREAM, Edge, Grouping, Guarantee, Options, Recovery, Role, Stream, TaskId,
    Topology, Traits, errors_stream,
};
pub use placement::{Executor, Placement, WorkerSlot};
pub use problems::{Problem, Problems, unknown};
pub use reshape::Reshape;
pub use scheduling::{Offer, Resources, Rules};
pub use secrets::{SECRET_NAME_RULE, is_secret_name, mentions_secret, secret_in_url};
pub use settings::{Config, Settings};
pub use source::Source;
