//! Makes a topology's components for a worker: the author's by their ids, and built-ins by their types.

use std::collections::BTreeMap;

use gale_connectors::BUILT_INS;
use gale_dataplane::{CustomGrouping, Factory};
use gale_topology::{Component, Edge};

use crate::{Bolt, Error, Result, Spout};

type Maker<T> = Box<dyn Fn() -> Box<T> + Send + Sync>;

#[derive(Default)]
pub(crate) struct Code {
    pub(super) spouts: BTreeMap<String, Maker<dyn Spout>>,
    pub(super) bolts: BTreeMap<String, Maker<dyn Bolt>>,
    pub(super) groupings: Vec<(Edge, Maker<dyn CustomGrouping>)>,
}

impl Factory for Code {
    fn spout(&self, component: &Component) -> Result<Box<dyn Spout>> {
        if component.type_name.is_some() { BUILT_INS.spout(component) } else { make(&self.spouts, component) }
    }

    fn bolt(&self, component: &Component) -> Result<Box<dyn Bolt>> {
        if component.type_name.is_some() { BUILT_INS.bolt(component) } else { make(&self.bolts, component) }
    }

    fn grouping(&self, edge: &Edge) -> Option<Box<dyn CustomGrouping>> {
        self.groupings.iter().find(|(candidate, _)| candidate == edge).map(|(_, make)| make())
    }
}

fn make<T: ?Sized>(makers: &BTreeMap<String, Maker<T>>, component: &Component) -> Result<Box<T>> {
    let Component { id, role, .. } = component;
    makers.get(id).map(|make| make()).ok_or_else(|| {
        Error::fatal(format!(
            "the binary declared the {role} `{id}` at submit, but not on this node; \
             it must build the same topology whenever it is given the same arguments"
        ))
    })
}
