//! The topology description, its file format and its validation. Nothing here does I/O.

mod catalogue;
mod model;
mod placement;
mod settings;

pub use catalogue::{Catalogue, ComponentType, Description, FieldUse, OptionError, PathAccess, PathUse};
pub use model::{
    Component, DEFAULT_STREAM, ERRORS_STREAM, Edge, Grouping, Guarantee, Options, Role, Stream, TaskId, Topology,
    Traits,
};
pub use placement::{Executor, Placement, WorkerSlot};
pub use settings::{Config, Settings};
