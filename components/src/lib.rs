//! The built-in spouts and bolts, written on the same API that authors get.

pub mod bad_records;
pub mod builtin;
mod clock;
mod count;
mod dedupe;
mod drpc;
pub mod expression;
mod file;
mod generator;
mod join;
mod json_lines;
mod kept;
mod print;
pub mod records;
pub mod reference;
mod shell;
mod span;
mod split;
mod transform;
mod window;

use gale_dataplane::{Bolt, Error, Factory, Result, Spout};
use gale_topology::{Catalogue, Component, ComponentType, Description, OptionError, Options, Role};

use crate::builtin::{Entry, Instance, entry};
pub use crate::clock::LATE_STREAM;
pub use crate::file::matching_files;
pub use crate::window::{Aggregate, Window};

const BUILT_INS: &[Entry] = &[
    entry::<file::SpoutOptions>(),
    entry::<generator::Options>(),
    entry::<transform::parse::Options>(),
    entry::<transform::filter::Options>(),
    entry::<transform::map::Options>(),
    entry::<transform::route::Options>(),
    entry::<split::Options>(),
    entry::<count::Options>(),
    entry::<window::Options>(),
    entry::<join::Options>(),
    entry::<dedupe::Options>(),
    entry::<file::SinkOptions>(),
    entry::<print::Options>(),
    entry::<drpc::SpoutOptions>(),
    entry::<drpc::BoltOptions>(),
    entry::<shell::SpoutOptions>(),
    entry::<shell::BoltOptions>(),
];

/// Describes the built-in components to validation, and makes them for a worker.
#[derive(Clone, Copy, Debug, Default)]
pub struct Builtins {
    more: &'static [Entry],
}

impl Builtins {
    /// This crate's components, and `more`.
    pub const fn with(more: &'static [Entry]) -> Self {
        Self { more }
    }

    fn entries(&self) -> impl Iterator<Item = &'static Entry> + use<> {
        BUILT_INS.iter().chain(self.more)
    }

    fn find(&self, role: Role, name: &str) -> Result<&'static Entry, OptionError> {
        let found = self.entries().find(|entry| entry.role == role && entry.name == name);
        found.ok_or_else(|| OptionError { option: None, cause: format!("this binary has no built-in `{name}`") })
    }

    fn build(&self, component: &Component) -> Result<Instance> {
        let entry = self.find(component.role, component.type_name.as_deref().unwrap_or(&component.id));
        entry.and_then(|entry| (entry.build)(&component.options)).map_err(Error::fatal)
    }
}

impl Catalogue for Builtins {
    fn types(&self) -> Vec<ComponentType> {
        self.entries()
            .map(|entry| ComponentType { role: entry.role, name: entry.name, schema: (entry.schema)() })
            .collect()
    }

    fn describe(&self, role: Role, type_name: &str, options: &Options) -> Result<Description, OptionError> {
        (self.find(role, type_name)?.describe)(options)
    }
}

impl Factory for Builtins {
    fn spout(&self, component: &Component) -> Result<Box<dyn Spout>> {
        match self.build(component)? {
            Instance::Spout(spout) => Ok(spout),
            Instance::Bolt(_) => Err(Error::fatal(format!("`{}` is not a spout", component.id))),
        }
    }

    fn bolt(&self, component: &Component) -> Result<Box<dyn Bolt>> {
        match self.build(component)? {
            Instance::Bolt(bolt) => Ok(bolt),
            Instance::Spout(_) => Err(Error::fatal(format!("`{}` is not a bolt", component.id))),
        }
    }
}

#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
