//! Places workers on nodes, and says why when it cannot.
//!
//! [`schedule`] is a pure function: the same input gives the same placements, in whatever order the nodes come.

mod deal;
mod ledger;
mod place;
mod reason;
mod search;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use gale_topology::{Placement, Topology};

use crate::ledger::Ledger;
pub use crate::reason::Unplaced;

/// A live node with all that it offers, whether in use or not.
#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    /// Unique in the cluster.
    pub name: String,
    /// How many workers it can run.
    pub slots: u32,
    /// CPU, where 100 is a core.
    pub cpu: f64,
    /// MiB.
    pub memory: f64,
}

/// A topology that should be running.
#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    /// The topology.
    pub topology: &'a Topology,
    /// Where it runs now, if it does.
    pub placement: Option<&'a Placement>,
    /// For each component that cannot run just anywhere, the names of the nodes that it may run on.
    pub pins: &'a BTreeMap<String, BTreeSet<String>>,
}

/// Gives each request, in the order of submission, a whole placement or the reason why there is none.
///
/// A worker on one of `nodes` never moves. Any other moves with its index and its executors, and has the first
/// claim on what is free. If some of those fit nowhere the answer is an error, and the topology's other workers
/// still hold what they have.
pub fn schedule(nodes: &[Node], requests: &[Request<'_>]) -> Vec<Result<Placement, Unplaced>> {
    let mut ledger = Ledger::new(nodes, requests);
    let repaired: Vec<_> =
        requests.iter().map(|request| Some(place::repair(request, request.placement?, &mut ledger))).collect();
    let answers = requests.iter().zip(repaired);
    answers.map(|(request, repaired)| repaired.unwrap_or_else(|| place::first(request, &mut ledger))).collect()
}
