//! Divides a topology's executors among its workers.

use std::cmp::Reverse;

use gale_topology::Executor;

use crate::ledger::{Amount, Demand, Ledger};
use crate::search::search;

/// An executor with what it needs.
#[derive(Clone)]
pub(crate) struct Job {
    pub executor: Executor,
    pub demand: Demand,
}

/// A worker in the making.
#[derive(Clone, Default)]
pub(crate) struct Hand {
    pub node: usize,
    pub executors: Vec<Executor>,
    load: Amount,
    /// How many executors it has of the component that is being dealt.
    alike: usize,
}

/// Sorts first the node that should get a topology's next worker, given that it has `own` of them.
pub(crate) fn spread_order(own: usize, free: Amount) -> impl Ord {
    (own, Reverse((free.slots, free.cpu, free.memory)))
}

/// Picks a node for each worker: first enough to satisfy the pins, then as many different ones as possible.
pub(crate) fn choose_hosts(ledger: &Ledger<'_>, jobs: &[Job], workers: usize) -> Option<Vec<usize>> {
    let takers = |jobs: &[&Job], node| jobs.iter().filter(|job| ledger.fits(node, &job.demand)).count();
    let mut homeless: Vec<&Job> = jobs.iter().collect();
    let most: Vec<usize> = ledger.nodes().map(|n| takers(&homeless, n).min(ledger.free[n].slots as usize)).collect();
    let mut own = vec![0; most.len()];
    let mut hosts = Vec::new();
    for _ in 0..workers {
        let open = ledger.nodes().filter(|node| own[*node] < most[*node]);
        let node = open.min_by_key(|n| (Reverse(takers(&homeless, *n)), spread_order(own[*n], ledger.free[*n])))?;
        homeless.retain(|job| !ledger.fits(node, &job.demand));
        own[node] += 1;
        hosts.push(node);
    }
    Some(hosts)
}

/// Deals to one worker on each of `hosts`, so that each component is spread evenly and then loads are level.
/// With `room`, no node gets more than it has free. A component's jobs must be next to one another.
///
/// Fails if a job is left over or a worker gets none.
pub(crate) fn deal(jobs: &[Job], hosts: &[usize], mut room: Option<Ledger<'_>>) -> Option<Vec<Hand>> {
    let mut hands: Vec<Hand> = hosts.iter().map(|node| Hand { node: *node, ..Hand::default() }).collect();
    for component in jobs.chunk_by(|a, b| a.executor.component == b.executor.component) {
        hands.iter_mut().for_each(|hand| hand.alike = 0);
        for Job { executor, demand } in component {
            let fits = |node: usize| room.as_ref().map_or(demand.allowed[node], |room| room.fits(node, demand));
            // Only the loads that this executor adds to count against a worker.
            let weight =
                |load: Amount| (load.cpu * demand.amount.cpu.min(1), load.memory * demand.amount.memory.min(1));
            let open = hands.iter_mut().filter(|hand| fits(hand.node));
            let hand = open.min_by_key(|hand| (hand.alike, weight(hand.load), hand.executors.len()))?;
            hand.executors.push(executor.clone());
            hand.load += demand.amount;
            hand.alike += 1;
            if let Some(room) = &mut room {
                room.free[hand.node] -= demand.amount;
            }
        }
    }
    hands.iter().all(|hand| !hand.executors.is_empty()).then_some(hands)
}

/// Looks for any way to fit the jobs on nodes, however uneven, and then divides each node's jobs into workers.
pub(crate) fn pack(ledger: &Ledger<'_>, jobs: &[Job], workers: usize) -> Option<Vec<Hand>> {
    let slots = |node: usize| ledger.free[node].slots as usize;
    let order = |node: usize| (Reverse(ledger.free[node]), node);
    let demands: Vec<&Demand> = jobs.iter().map(|job| &job.demand).collect();
    let packed = search(ledger, &demands, |state, nodes| {
        let (index, counts) = (state.chosen.len(), &state.counts);
        // Each node in use needs a worker, and each worker needs a slot and a job.
        let least = counts.iter().filter(|count| **count > 0).count();
        let most = ledger.nodes().map(|node| counts[node].min(slots(node))).sum::<usize>() + jobs.len() - index;
        nodes.retain(|node| (counts[*node] > 0 || least < workers) && (counts[*node] < slots(*node) || most > workers));
        // Swapping two equal jobs is nothing new to try.
        if let Some(last) = state.chosen.last().filter(|_| demands[index - 1] == demands[index]) {
            nodes.retain(|node| order(*node) >= order(*last));
        }
        nodes.sort_by_key(|node| order(*node));
    })
    .ok()?;

    let mut shares = vec![0; packed.counts.len()];
    for _ in 0..workers {
        let open = ledger.nodes().filter(|node| shares[*node] < packed.counts[*node].min(slots(*node)));
        let node = open.min_by_key(|node| shares[*node])?;
        shares[node] += 1;
    }
    let mut hands = Vec::new();
    for node in ledger.nodes() {
        let here = jobs.iter().zip(&packed.chosen).filter(|(_, chosen)| **chosen == node);
        let here: Vec<Job> = here.map(|(job, _)| job.clone()).collect();
        hands.extend(deal(&here, &vec![node; shares[node]], None)?);
    }
    Some(hands)
}
