//! Places workers on nodes, and says why when it cannot.
//!
//! [`schedule`], [`propose`] and [`advise`] are pure functions: the same input gives the same answer, in whatever
//! order the nodes come.

mod advice;
mod deal;
mod job;
mod layout;
mod ledger;
mod place;
mod polish;
mod reason;
mod round;
mod score;
mod search;
mod terrain;
#[cfg(test)]
mod tests;
mod traffic;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use gale_topology::{Offer, Placement, Topology};

pub use crate::advice::{Advice, advise};
pub use crate::reason::Unplaced;
pub use crate::round::{propose, schedule};
pub use crate::traffic::{Crossing, Traffic, crossing};

/// A node with all that it offers, whether in use or not.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    /// Unique in the cluster.
    pub name: String,
    /// Rules may give this in place of its name.
    pub host: String,
    /// How many workers it can run.
    pub slots: u32,
    /// CPU, where 100 is a core.
    pub cpu: f64,
    /// MiB.
    pub memory: f64,
    /// Its other resources, its rack and its labels.
    pub offer: Arc<Offer>,
    /// Whether it takes workers.
    pub condition: Condition,
}

/// Whether a node takes workers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Condition {
    /// It does.
    #[default]
    Open,
    /// It takes none, and gives up those that have somewhere to go.
    Draining,
    /// It takes none, and keeps those that it has.
    Silent,
}

/// A topology that should be running.
#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    /// The topology.
    pub topology: &'a Topology,
    /// What else bears on its placement.
    pub situation: &'a Situation,
    /// What has flowed through it, if that is known.
    pub traffic: Option<&'a Traffic>,
}

/// What is known of a topology beyond its own description.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Situation {
    /// Where it runs now, if it does. A worker whose node is unknown is lost.
    pub placement: Option<Placement>,
    /// Where a topology of its name last ran.
    pub former: Option<Placement>,
    /// For each component that cannot run just anywhere, the names of the nodes that have its files.
    pub pins: BTreeMap<String, BTreeSet<String>>,
    /// The nodes that it keeps off if it can.
    pub avoided: BTreeSet<String>,
    /// The workers that have no process, and so lose nothing by moving.
    pub idle: BTreeSet<usize>,
    /// The port that each worker listens on.
    pub ports: BTreeMap<usize, u16>,
    /// It is ending or changing, so it is neither moved nor evicted.
    pub is_busy: bool,
    /// It and the cluster have been as they are for long enough to be evened out.
    pub is_settled: bool,
    /// It ran until a change to it failed, so it goes back to its `former` place before any topology that waits.
    pub is_returning: bool,
}

/// What should become of a topology.
#[derive(Clone, Debug, PartialEq)]
pub enum Decision {
    /// Nothing, for now.
    Stay,
    /// Its first placement, or one that moves only workers without a process.
    Place(Placement),
    /// Workers that run should move.
    Move {
        /// Where to.
        placement: Placement,
        /// Why, in words for its owner.
        why: String,
    },
    /// It fits once the requests with these indexes have given up their places.
    Evict(Vec<usize>),
    /// It, or some of its workers, have nowhere to go. The others keep what they have.
    Wait(Unplaced),
}

/// How close a topology's next placement keeps to its present one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Approach {
    /// As close as it can: the same shape stays just where it is.
    Keep,
    /// The same, and then whole workers move wherever that spreads them better.
    Even,
    /// Not at all.
    Afresh,
}
