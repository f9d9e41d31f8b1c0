//! Gives a node to each of a list of demands, going back on earlier choices when it is stuck.

use crate::ledger::{Demand, Ledger};

/// How many choices are undone before giving up, since the problem is bin packing.
const RETRIES: usize = 5_000;

/// The choices so far.
pub(crate) struct Partial<'a> {
    pub ledger: Ledger<'a>,
    /// The node of each demand that has one.
    pub chosen: Vec<usize>,
    /// By node: how many demands it has.
    pub counts: Vec<usize>,
}

/// The first demand that found no node, with what was free then.
pub(crate) struct Stuck<'a> {
    pub index: usize,
    pub ledger: Ledger<'a>,
}

/// `rank` gets the nodes that the next demand fits, and sorts them best first. It may also drop some.
pub(crate) fn search<'a>(
    ledger: &Ledger<'a>,
    demands: &[&Demand],
    rank: impl Fn(&Partial<'a>, &mut Vec<usize>),
) -> Result<Partial<'a>, Stuck<'a>> {
    let mut state = Partial { ledger: ledger.clone(), chosen: Vec::new(), counts: vec![0; ledger.names.len()] };
    let mut untried: Vec<std::vec::IntoIter<usize>> = Vec::new();
    let mut first_stuck = None;
    let mut retries = 0..RETRIES;
    while let Some(demand) = demands.get(state.chosen.len()) {
        if untried.len() == state.chosen.len() {
            let mut nodes = ledger.nodes().filter(|node| state.ledger.fits(*node, demand)).collect();
            rank(&state, &mut nodes);
            untried.push(nodes.into_iter());
        }
        if let Some(node) = untried.last_mut().and_then(Iterator::next) {
            state.ledger.free[node] -= demand.amount;
            state.counts[node] += 1;
            state.chosen.push(node);
            continue;
        }
        let stuck =
            first_stuck.take().unwrap_or_else(|| Stuck { index: state.chosen.len(), ledger: state.ledger.clone() });
        let (Some(node), Some(_)) = (state.chosen.pop(), retries.next()) else { return Err(stuck) };
        first_stuck = Some(stuck);
        untried.pop();
        state.ledger.free[node] += demands[state.chosen.len()].amount;
        state.counts[node] -= 1;
    }
    Ok(state)
}
