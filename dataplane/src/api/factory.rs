//! Where a worker gets its components from.

use gale_topology::{Component, Edge};

use crate::{Bolt, CustomGrouping, Result, Spout};

/// Makes a topology's components: once for each task, and again whenever a task is rebuilt.
pub trait Factory: Send + Sync + 'static {
    /// A new instance of this spout.
    fn spout(&self, component: &Component) -> Result<Box<dyn Spout>>;

    /// A new instance of this bolt.
    fn bolt(&self, component: &Component) -> Result<Box<dyn Bolt>>;

    /// A new instance of this edge's custom grouping.
    fn grouping(&self, _edge: &Edge) -> Option<Box<dyn CustomGrouping>> {
        None
    }
}
