//! Places one topology: all of a new one, or the lost workers of one that runs.

use std::slice;

use gale_topology::{Placement, WorkerSlot};

use crate::deal::{Hand, Job, choose_hosts, deal, pack, spread_order};
use crate::ledger::{Amount, Demand, Ledger};
use crate::search::search;
use crate::{Request, Unplaced};

/// Places a topology that does not run yet, as evenly as it fits, and takes what it needs from the ledger.
pub(crate) fn first(request: &Request<'_>, ledger: &mut Ledger<'_>) -> Result<Placement, Unplaced> {
    let executors = request.topology.executors().into_iter();
    let mut jobs: Vec<Job> = executors
        .map(|executor| Job { demand: ledger.demand(request, slice::from_ref(&executor)), executor })
        .collect();
    jobs.sort_by_cached_key(|job| job.demand.ease());
    let workers = jobs.len().min(request.topology.settings().workers as usize);
    rule_out(ledger, &jobs, workers)?;

    let hosts = choose_hosts(ledger, &jobs, workers);
    let mut reason = Unplaced::pins(workers);
    if let Some(hands) = hosts.as_ref().and_then(|hosts| deal(&jobs, hosts, None)) {
        let mut placement = placement_of(hands, ledger);
        match house(request, &mut placement, (0..workers).collect(), ledger) {
            Ok(()) => return Ok(placement),
            Err(why) => reason = why,
        }
    }
    let uneven = hosts.and_then(|hosts| deal(&jobs, &hosts, Some(ledger.clone())));
    let hands = uneven.or_else(|| pack(ledger, &jobs, workers)).ok_or(reason)?;
    for hand in &hands {
        let amount = ledger.worker_demand(request, &hand.executors).amount;
        ledger.free[hand.node] -= amount;
    }
    Ok(placement_of(hands, ledger))
}

/// Moves the workers whose node is gone, and takes what they need from the ledger.
pub(crate) fn repair(request: &Request<'_>, old: &Placement, ledger: &mut Ledger<'_>) -> Result<Placement, Unplaced> {
    let lost: Vec<usize> = (0..old.workers.len()).filter(|w| ledger.find(&old.workers[*w].node).is_none()).collect();
    Unplaced::check_slots(ledger, lost.len())?;
    let mut placement = old.clone();
    house(request, &mut placement, lost, ledger)?;
    Ok(placement)
}

/// The reasons that hold however the executors are divided.
fn rule_out(ledger: &Ledger<'_>, jobs: &[Job], workers: usize) -> Result<(), Unplaced> {
    Unplaced::check_slots(ledger, workers)?;
    if let Some(job) = jobs.iter().find(|job| !ledger.nodes().any(|node| ledger.fits(node, &job.demand))) {
        return Err(Unplaced::no_node(ledger, &format!("an executor of `{}`", job.executor.component), &job.demand));
    }
    Unplaced::check_totals(ledger, workers, Amount::total(jobs.iter().map(|job| job.demand.amount)))
}

fn placement_of(hands: Vec<Hand>, ledger: &Ledger<'_>) -> Placement {
    let slot = |Hand { node, mut executors, .. }| {
        executors.sort_by_key(|executor| executor.tasks.start);
        WorkerSlot { node: ledger.names[node].to_owned(), executors }
    };
    Placement { workers: hands.into_iter().map(slot).collect() }
}

/// Gives a node to each of the `moving` workers, or to none, preferring nodes with few of the topology's others.
fn house(
    request: &Request<'_>,
    placement: &mut Placement,
    moving: Vec<usize>,
    ledger: &mut Ledger<'_>,
) -> Result<(), Unplaced> {
    let mut own = vec![0; ledger.names.len()];
    let staying = placement.workers.iter().enumerate().filter(|(index, _)| !moving.contains(index));
    staying.filter_map(|(_, worker)| ledger.find(&worker.node)).for_each(|node| own[node] += 1);

    let with_demand = |index: usize| (index, ledger.worker_demand(request, &placement.workers[index].executors));
    let mut moving: Vec<(usize, Demand)> = moving.into_iter().map(with_demand).collect();
    moving.sort_by_cached_key(|(_, demand)| demand.ease());
    let demands: Vec<&Demand> = moving.iter().map(|(_, demand)| demand).collect();
    let found = search(ledger, &demands, |state, nodes| {
        nodes.sort_by_key(|node| spread_order(own[*node] + state.counts[*node], state.ledger.free[*node]));
    })
    .map_err(|stuck| {
        let (index, demand) = &moving[stuck.index];
        Unplaced::no_node(&stuck.ledger, &format!("worker {index}"), demand)
    })?;

    for ((index, _), node) in moving.iter().zip(found.chosen) {
        ledger.names[node].clone_into(&mut placement.workers[*index].node);
    }
    *ledger = found.ledger;
    Ok(())
}
