//! Improves a division of executors by moving and swapping them, within a bound on the work.

use crate::layout::Layout;
use crate::score::Score;

/// What weighing one step costs, where glancing at one costs 1.
const WEIGHING: i64 = 20;

/// An executor, the worker that has it, and the one that would get it.
type Shift = (usize, usize, usize);

/// Moves executors from the heaviest workers to the lightest, until all are level or nothing helps.
pub(crate) fn level(layout: &mut Layout<'_>, score: &mut Score<'_>) {
    let mut workers: Vec<usize> = (layout.job.rules.assigned.len()..layout.workers.len()).collect();
    // Rules can make most pairs fruitless, and there are many pairs.
    let mut misses = 0..workers.len() * 16;
    'again: while score.cost.unlevel > 0 || score.cost.empty_workers > 0 {
        workers.sort_by_key(|worker| (score.heft[*worker], *worker));
        for (position, to) in workers.iter().enumerate() {
            for from in workers[position + 1..].iter().rev() {
                let (heavy, light) = (score.heft[*from], score.heft[*to]);
                if heavy == light || heavy <= score.band.1 && light >= score.band.0.max(1) {
                    break;
                }
                if let Some(shift) = best_shift(layout, score, *from, *to)
                    && attempt(layout, score, &[shift])
                {
                    continue 'again;
                }
                if misses.next().is_none() {
                    return;
                }
            }
        }
        return;
    }
}

/// Executors of one component are alike enough that one stands for all.
fn best_shift(layout: &Layout<'_>, score: &mut Score<'_>, from: usize, to: usize) -> Option<Shift> {
    let mut executors = layout.workers[from].executors.clone();
    executors.sort_unstable_by(|a, b| b.cmp(a));
    executors.dedup_by_key(|executor| layout.job.component_of[*executor]);
    let cost = |executor: &usize| {
        score.shift(*executor, from, to);
        let cost = score.cost;
        score.shift(*executor, to, from);
        cost
    };
    Some((executors.into_iter().filter(|executor| layout.can_add(*executor, to)).min_by_key(cost)?, from, to))
}

/// Takes every move and swap that lowers the cost, until none does or the `effort` is spent.
pub(crate) fn improve(layout: &mut Layout<'_>, score: &mut Score<'_>, mut effort: i64) {
    let open = layout.job.rules.assigned.len()..layout.workers.len();
    let skewed: Vec<bool> = (0..layout.job.spans.len()).map(|component| score.is_skewed(component)).collect();
    let mut has_improved = true;
    while std::mem::take(&mut has_improved) {
        for (one, other) in open.clone().flat_map(|one| open.clone().map(move |other| (one, other))) {
            while one != other && exchange(layout, score, (one, other), &skewed, &mut effort) {
                has_improved = true;
            }
            if effort <= 0 {
                return;
            }
        }
    }
}

/// Takes the first step between two workers that helps.
fn exchange(
    layout: &mut Layout<'_>,
    score: &mut Score<'_>,
    (one, other): (usize, usize),
    skewed: &[bool],
    effort: &mut i64,
) -> bool {
    let component_of = &layout.job.component_of;
    // A step that spreads a component worse is never taken, so it need not be weighed.
    let spreads = |layout: &Layout<'_>, component: usize, from: usize, to: usize| {
        layout.workers[to].alike[component] < layout.workers[from].alike[component]
    };
    for position in 0..layout.workers[one].executors.len() {
        let given = layout.workers[one].executors[position];
        let (component, gift) = (component_of[given], (given, one, other));
        let may_leave = spreads(layout, component, one, other);
        *effort -= if may_leave { WEIGHING } else { 1 };
        if may_leave && attempt(layout, score, &[gift]) {
            return true;
        }
        let partners =
            if one < other && (may_leave || skewed[component]) { layout.workers[other].executors.len() } else { 0 };
        for position in 0..partners {
            let taken = layout.workers[other].executors[position];
            let is_worth_weighing = match component_of[taken] {
                same if same == component => skewed[component],
                different => may_leave && spreads(layout, different, other, one),
            };
            *effort -= if is_worth_weighing { 2 * WEIGHING } else { 1 };
            if is_worth_weighing && attempt(layout, score, &[gift, (taken, other, one)]) {
                return true;
            }
        }
        if *effort <= 0 {
            break;
        }
    }
    false
}

/// Makes all of these shifts if together they lower the cost and break no rule, and otherwise none.
fn attempt(layout: &mut Layout<'_>, score: &mut Score<'_>, shifts: &[Shift]) -> bool {
    let before = score.cost;
    shifts.iter().for_each(|(executor, from, to)| score.shift(*executor, *from, *to));
    if score.cost < before {
        shifts.iter().for_each(|(executor, from, _)| layout.remove(*executor, *from));
        let mut done = 0;
        while let Some((executor, _, to)) = shifts.get(done).filter(|(it, _, to)| layout.can_add(*it, *to)) {
            layout.add(*executor, *to);
            done += 1;
        }
        if done == shifts.len() {
            return true;
        }
        shifts[..done].iter().for_each(|(executor, _, to)| layout.remove(*executor, *to));
        shifts.iter().for_each(|(executor, from, _)| layout.add(*executor, *from));
    }
    shifts.iter().for_each(|(executor, from, to)| score.shift(*executor, *to, *from));
    false
}
