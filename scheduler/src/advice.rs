//! Says when a rebalance would help a topology that runs.

use std::collections::BTreeSet;

use gale_topology::Placement;

use crate::job::prepare;
use crate::ledger::Ledger;
use crate::reason::counted;
use crate::round::EFFORT;
use crate::{Node, Request, crossing, place};

/// The share of its tuples that a fresh placement must keep from crossing to be worth the pause.
const WORTHWHILE: f64 = 0.15;

/// How many nodes are named.
const NAMED: usize = 5;

/// A way in which a topology could be placed better.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Advice {
    /// Whether it takes [`Approach::Afresh`](crate::Approach::Afresh), rather than `Even`.
    pub afresh: bool,
    /// What that would do.
    pub gain: String,
}

/// What a rebalance would do for the request with this index, if anything worth having.
pub fn advise(nodes: &[Node], requests: &[Request<'_>], index: usize) -> Option<Advice> {
    let (jobs, dimensions) = prepare(nodes, requests);
    let (job, mut ledger) = (jobs.get(index)?, Ledger::new(nodes, &jobs, &dimensions));
    let present = job.situation.placement.as_ref().filter(|_| !job.situation.is_busy)?;
    present.workers.iter().all(|worker| ledger.find(&worker.node).is_some()).then_some(())?;
    ledger.release(job);

    let even = place::even_out(job, &ledger, present);
    if even != *present {
        return Some(Advice { afresh: false, gain: format!("move {}", describe_moves(present, &even)) });
    }
    let share = |placement| crossing(job.topology, placement, job.traffic).workers;
    let now = job.traffic.map(|_| share(present)).filter(|now| *now >= WORTHWHILE)?;
    let fresh = place::whole(job, &ledger, None, EFFORT).ok()?;
    let [now, then] = [now, share(&fresh)].map(|share| share * 100.0);
    let gain = format!("cut the tuples that pass between workers from about {now:.0}% to {then:.0}%");
    (now - then >= WORTHWHILE * 100.0).then_some(Advice { afresh: true, gain })
}

/// Such as `2 workers to n3, n4`.
pub(crate) fn describe_moves(old: &Placement, new: &Placement) -> String {
    let moved = old.workers.iter().zip(&new.workers).filter(|(old, new)| old.node != new.node);
    let nodes: BTreeSet<&str> = moved.clone().map(|(_, new)| new.node.as_str()).collect();
    let nodes = match nodes.len() {
        ..=NAMED => nodes.into_iter().collect::<Vec<_>>().join(", "),
        many => counted(many, "node"),
    };
    format!("{} to {nodes}", counted(moved.count(), "worker"))
}
