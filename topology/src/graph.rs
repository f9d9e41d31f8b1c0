//! The cycles in a topology's graph.

use std::collections::BTreeSet;

use petgraph::algo::kosaraju_scc;
use petgraph::graphmap::DiGraphMap;
use petgraph::visit::{DfsEvent, depth_first_search};

use crate::{Role, Topology};

impl Topology {
    /// The `(from, to)` ids of the subscriptions that close a cycle, in a depth-first walk from the spouts.
    /// Without them the graph has no cycle.
    pub fn back_edges(&self) -> BTreeSet<(String, String)> {
        let mut back_edges = BTreeSet::new();
        self.walk(|event| {
            if let DfsEvent::BackEdge(from, to) = event {
                back_edges.insert((from.to_owned(), to.to_owned()));
            }
        });
        back_edges
    }

    /// Each largest set of bolts that all feed one another, as sorted ids. A bolt that reads itself is one.
    pub fn loops(&self) -> Vec<Vec<String>> {
        let graph = self.graph();
        let mut loops = kosaraju_scc(&graph);
        loops.retain(|ids| ids.len() > 1 || ids.iter().any(|id| graph.contains_edge(id, id)));
        loops.iter_mut().for_each(|ids| ids.sort_unstable());
        loops.sort_unstable();
        loops.into_iter().map(|ids| ids.into_iter().map(str::to_owned).collect()).collect()
    }

    /// The ids of the spouts and of every bolt that a tuple of theirs can reach.
    pub(crate) fn reachable(&self) -> BTreeSet<&str> {
        let mut reached = BTreeSet::new();
        self.walk(|event| {
            if let DfsEvent::Discover(id, _) = event {
                reached.insert(id);
            }
        });
        reached
    }

    fn walk<'a>(&'a self, visit: impl FnMut(DfsEvent<&'a str>)) {
        let spouts = self.components.iter().filter(|component| component.role == Role::Spout);
        depth_first_search(&self.graph(), spouts.map(|spout| spout.id.as_str()), visit);
    }

    fn graph(&self) -> DiGraphMap<&str, ()> {
        self.edges.iter().map(|edge| (edge.from.as_str(), edge.to.as_str())).collect()
    }
}
