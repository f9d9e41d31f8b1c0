//! The cycles in a topology's graph.

use std::collections::BTreeSet;

use petgraph::algo::kosaraju_scc;
use petgraph::graphmap::DiGraphMap;
use petgraph::visit::{Dfs, DfsEvent, Reversed, Walker, depth_first_search};

use crate::{Component, Role, Topology};

impl Topology {
    /// The `(from, to)` ids of the subscriptions that close a cycle, in a depth-first walk from the spouts.
    /// Without them the graph has no cycle.
    pub fn back_edges(&self) -> BTreeSet<(String, String)> {
        let mut back_edges = BTreeSet::new();
        self.walk(
            |_| true,
            |event| {
                if let DfsEvent::BackEdge(from, to) = event {
                    back_edges.insert((from.to_owned(), to.to_owned()));
                }
            },
        );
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

    /// The ids of some spouts and of every bolt that a tuple of theirs can reach.
    pub(crate) fn reachable_from(&self, chosen: fn(&Component) -> bool) -> BTreeSet<&str> {
        let mut reached = BTreeSet::new();
        self.walk(chosen, |event| {
            if let DfsEvent::Discover(id, _) = event {
                reached.insert(id);
            }
        });
        reached
    }

    /// The ids of the components whose tuples can reach this one, and its own.
    pub(crate) fn upstream_of<'a>(&'a self, id: &'a str) -> BTreeSet<&'a str> {
        let graph = self.graph();
        Dfs::new(Reversed(&graph), id).iter(Reversed(&graph)).collect()
    }

    fn walk<'a>(&'a self, chosen: fn(&Component) -> bool, visit: impl FnMut(DfsEvent<&'a str>)) {
        let spouts = self.components.iter().filter(|component| component.role == Role::Spout && chosen(component));
        depth_first_search(&self.graph(), spouts.map(|spout| spout.id.as_str()), visit);
    }

    fn graph(&self) -> DiGraphMap<&str, ()> {
        self.edges.iter().map(|edge| (edge.from.as_str(), edge.to.as_str())).collect()
    }
}
