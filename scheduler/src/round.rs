//! Decides for all topologies at once: who goes first, who moves, and who gives way.

use gale_topology::Placement;

use crate::advice::describe_moves;
use crate::job::{Job, prepare};
use crate::ledger::Ledger;
use crate::{Approach, Condition, Decision, Node, Request, Situation, Unplaced, place};

/// The work that one call may spend on improving placements. It is shared among the topologies that are placed.
pub(crate) const EFFORT: i64 = 600_000;

/// Decides for each request. They come in the order of submission, which settles ties of priority.
///
/// Lost workers have the first claim on what is free, then those that must leave their nodes, and then the topologies
/// that wait. A running worker moves only off a draining node, or if its topology asks to be evened out.
pub fn schedule(nodes: &[Node], requests: &[Request<'_>]) -> Vec<Decision> {
    let (jobs, dimensions) = prepare(nodes, requests);
    let mut ledger = Ledger::new(nodes, &jobs, &dimensions);
    let mut queue: Vec<&Job<'_>> = jobs.iter().collect();
    queue.sort_by_key(|job| {
        (job.situation.placement.is_none(), !job.situation.is_returning, lost(job, &ledger).is_empty(), job.rank)
    });
    let waiting = jobs.iter().filter(|job| job.situation.placement.is_none()).count() as i64;

    let mut decisions = vec![Decision::Stay; jobs.len()];
    for job in &queue {
        let decision = decide(job, &mut ledger, EFFORT / waiting.max(1));
        match &decision {
            Decision::Place(placement) | Decision::Move { placement, .. } => ledger.take(job, placement),
            // Whom to evict is decided once what others have been given is part of their situation.
            Decision::Evict(_) if !is_quiet(&decisions) => return decisions,
            Decision::Evict(_) => {
                // Those that follow might take the room that it counts on.
                decisions[job.index] = decision;
                return decisions;
            }
            Decision::Stay | Decision::Wait(_) => {}
        }
        decisions[job.index] = decision;
    }
    // One at a time, since each such move changes what is best for the others.
    let is_quiet = is_quiet(&decisions);
    let is_due = |job: &&&Job<'_>| job.rules.evens_out && job.situation.is_settled && !job.situation.is_busy;
    for job in queue.iter().filter(is_due).filter(|_| is_quiet) {
        let Some(present) = job.situation.placement.as_ref().filter(|_| decisions[job.index] == Decision::Stay) else {
            continue;
        };
        let placement = without(job, &mut ledger, |ledger| place::even_out(job, ledger, present));
        if placement != *present {
            let why = format!("evening out moves {}", describe_moves(present, &placement));
            decisions[job.index] = Decision::Move { placement, why };
            break;
        }
    }
    decisions
}

/// Where a topology would go, with the others staying as they are. It takes the place of the request that it
/// `replaces`, if any, and evicts nothing.
pub fn propose(
    nodes: &[Node],
    requests: &[Request<'_>],
    replaces: Option<usize>,
    proposed: Request<'_>,
    approach: Approach,
) -> Result<Placement, Unplaced> {
    let Request { topology, situation, traffic } = proposed;
    let unplaced = Situation { placement: None, ..situation.clone() };
    let mut requests = requests.to_vec();
    let index = replaces.filter(|index| *index < requests.len()).unwrap_or(requests.len());
    requests.splice(index..requests.len().min(index + 1), [Request { topology, situation: &unplaced, traffic }]);
    let (jobs, dimensions) = prepare(nodes, &requests);
    let (job, ledger) = (&jobs[index], Ledger::new(nodes, &jobs, &dimensions));

    let near = situation.placement.as_ref().or(reused(job)).filter(|_| approach != Approach::Afresh);
    let placement = place::whole(job, &ledger, near, EFFORT)?;
    Ok(if approach == Approach::Even { place::even_out(job, &ledger, &placement) } else { placement })
}

/// Looks at the ledger as if a job held nothing.
pub(crate) fn without<'a, T>(job: &Job<'_>, ledger: &mut Ledger<'a>, look: impl FnOnce(&Ledger<'a>) -> T) -> T {
    ledger.release(job);
    let seen = look(ledger);
    ledger.restore(job);
    seen
}

fn is_quiet(decisions: &[Decision]) -> bool {
    decisions.iter().all(|decision| matches!(decision, Decision::Stay | Decision::Wait(_)))
}

fn reused<'a>(job: &Job<'a>) -> Option<&'a Placement> {
    job.situation.former.as_ref().filter(|_| job.rules.reuses_placement || job.situation.is_returning)
}

/// The workers for whose index and node `is_chosen` holds.
fn workers(job: &Job<'_>, ledger: &Ledger<'_>, is_chosen: impl Fn(usize, Option<&Node>) -> bool) -> Vec<usize> {
    let slots = job.situation.placement.iter().flat_map(|placement| &placement.workers).enumerate();
    let node = |name: &str| ledger.find(name).map(|node| ledger.rooms[node].node);
    slots.filter(|(index, slot)| is_chosen(*index, node(&slot.node))).map(|(index, _)| index).collect()
}

fn lost(job: &Job<'_>, ledger: &Ledger<'_>) -> Vec<usize> {
    workers(job, ledger, |_, node| node.is_none())
}

fn decide(job: &Job<'_>, ledger: &mut Ledger<'_>, effort: i64) -> Decision {
    let Some(present) = &job.situation.placement else {
        let fits = |ledger: &Ledger<'_>, effort| place::whole(job, ledger, reused(job), effort);
        return or_evict(job, ledger, fits(ledger, effort), |ledger| fits(ledger, 0).is_ok());
    };
    let lost = lost(job, ledger);
    if !lost.is_empty() {
        let fits = |ledger: &Ledger<'_>| place::rehouse(job, ledger, present, &lost, false);
        return without(job, ledger, |ledger| or_evict(job, ledger, fits(ledger), |ledger| fits(ledger).is_ok()));
    }
    if job.situation.is_busy {
        return Decision::Stay;
    }
    let is_draining = |node: Option<&Node>| node.is_some_and(|node| node.condition == Condition::Draining);
    let draining = workers(job, ledger, |_, node| is_draining(node));
    if !draining.is_empty() {
        let runs = |placement: &Placement| {
            draining.iter().any(|it| placement.workers[*it] != present.workers[*it] && !job.situation.idle.contains(it))
        };
        return match without(job, ledger, |ledger| evacuate(job, ledger, present, &draining, false)) {
            Ok(placement) if runs(&placement) => {
                Decision::Move { why: format!("draining moves {}", describe_moves(present, &placement)), placement }
            }
            Ok(placement) => Decision::Place(placement),
            Err(reason) => Decision::Wait(Unplaced(format!("it cannot leave a draining node yet, as {reason}"))),
        };
    }
    let is_avoided = |node: Option<&Node>| node.is_some_and(|node| job.situation.avoided.contains(&node.name));
    let stranded = workers(job, ledger, |worker, node| job.situation.idle.contains(&worker) && is_avoided(node));
    if stranded.is_empty() {
        return Decision::Stay;
    }
    without(job, ledger, |ledger| evacuate(job, ledger, present, &stranded, true))
        .map_or(Decision::Stay, Decision::Place)
}

/// Moves all of these workers or, failing that, each that has somewhere to go. Fails if none has.
fn evacuate(
    job: &Job<'_>,
    ledger: &Ledger<'_>,
    present: &Placement,
    leaving: &[usize],
    shuns: bool,
) -> Result<Placement, Unplaced> {
    place::rehouse(job, ledger, present, leaving, shuns).or_else(|reason| {
        let step = |placement: Placement, worker: &usize| {
            place::rehouse(job, ledger, &placement, &[*worker], shuns).unwrap_or(placement)
        };
        Some(leaving.iter().fold(present.clone(), step)).filter(|placement| placement != present).ok_or(reason)
    })
}

fn or_evict(
    job: &Job<'_>,
    ledger: &Ledger<'_>,
    answer: Result<Placement, Unplaced>,
    fits: impl Fn(&Ledger<'_>) -> bool,
) -> Decision {
    match answer {
        Ok(placement) => Decision::Place(placement),
        Err(reason) => victims(job, ledger, fits).map_or(Decision::Wait(reason), Decision::Evict),
    }
}

/// The topologies that must go for a job to fit: the least important first, and none that could stay.
fn victims(job: &Job<'_>, ledger: &Ledger<'_>, fits: impl Fn(&Ledger<'_>) -> bool) -> Option<Vec<usize>> {
    let may_go =
        |other: &&Job<'_>| other.rank > job.rank && other.situation.placement.is_some() && !other.situation.is_busy;
    let mut victims: Vec<&Job<'_>> = ledger.jobs.iter().filter(|_| job.rules.evicts).filter(may_go).collect();
    if victims.is_empty() {
        return None;
    }
    let mut ledger = ledger.clone();
    victims.iter().for_each(|victim| ledger.release(victim));
    fits(&ledger).then_some(())?;
    victims.sort_by_key(|victim| victim.rank);
    victims.retain(|victim| {
        ledger.restore(victim);
        let must_go = !fits(&ledger);
        if must_go {
            ledger.release(victim);
        }
        must_go
    });
    Some(victims.iter().map(|victim| victim.index).collect())
}
