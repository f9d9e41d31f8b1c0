//! Places one topology: all of it, or some of the workers of one that runs.

use std::ops::RangeInclusive;

use gale_topology::{Placement, limits};

use crate::Unplaced;
use crate::deal::{self, Legacy, Order};
use crate::job::{Job, MEMORY_INDEX, scaled};
use crate::layout::Layout;
use crate::ledger::Ledger;
use crate::polish;
use crate::reason::Obstacle;
use crate::score::Score;
use crate::search::{Item, search};
use crate::terrain::Terrain;

/// Tries `place` with the nodes that the job avoids closed to it, and then with them open.
fn avoiding(
    job: &Job<'_>,
    ledger: &Ledger<'_>,
    place: impl Fn(Terrain<'_>) -> Result<Placement, Unplaced>,
) -> Result<Placement, Unplaced> {
    let shunning = (!job.situation.avoided.is_empty()).then(|| place(Terrain::new(job, ledger, true)));
    shunning.filter(Result::is_ok).unwrap_or_else(|| place(Terrain::new(job, ledger, false)))
}

/// Places all of a job that holds nothing in the ledger, as `near` an old placement as it can.
pub(crate) fn whole(
    job: &Job<'_>,
    ledger: &Ledger<'_>,
    near: Option<&Placement>,
    effort: i64,
) -> Result<Placement, Unplaced> {
    avoiding(job, ledger, |mut terrain| {
        let assigned = job.assigned();
        let mut is_loose = vec![true; job.executors.len()];
        assigned.iter().flatten().for_each(|executor| is_loose[*executor] = false);
        let loose: Vec<usize> = (0..is_loose.len()).filter(|executor| is_loose[*executor]).collect();
        let wanted = workers_wanted(&terrain, &loose);
        if job.most_nodes() == 1 {
            terrain.bar_too_small(*wanted.start());
        }
        let task = Task { start: with_assigned(&terrain, &assigned)?, loose, wanted, effort };
        let close = near.and_then(|near| task.close_to(near));
        let quick = close.or_else(|| task.quickly(*task.wanted.start(), &Legacy::default()));
        quick.map_or_else(|| task.thoroughly(), Ok)
    })
}

fn with_assigned<'a>(terrain: &'a Terrain<'a>, assigned: &[Vec<usize>]) -> Result<Layout<'a>, Unplaced> {
    let mut layout = Layout::new(terrain);
    for executors in assigned {
        let worker = layout.hire();
        for executor in executors {
            if let Some(obstacle) = layout.worker_obstacles(*executor, worker).next() {
                let rule = obstacle.words(terrain).0;
                return Err(Unplaced(format!("worker {worker} of `use.userdefine.assignment` breaks {rule}")));
            }
            layout.add(*executor, worker);
        }
    }
    Ok(layout)
}

/// How many workers there may be. If the topology leaves that open, it starts at what its loads and rules need.
fn workers_wanted(terrain: &Terrain<'_>, loose: &[usize]) -> RangeInclusive<usize> {
    let (job, rules) = (terrain.job, &terrain.job.rules);
    let assigned = rules.assigned.len();
    let most = loose.len().min((limits::WORKERS as usize).saturating_sub(assigned).max(1));
    let asked = (rules.workers.unwrap_or(1) as usize).saturating_sub(assigned).max(1).min(loose.len());
    let is_open = rules.one_executor_a_worker || rules.one_component_a_worker || rules.packing_limit.is_some();
    if rules.workers.is_some() && !is_open {
        return assigned + asked..=assigned + asked;
    }

    let components = loose.chunk_by(|a, b| job.component_of[*a] == job.component_of[*b]);
    let components: Vec<(usize, usize)> = components.map(|own| (job.component_of[own[0]], own.len())).collect();
    let total =
        |load: &dyn Fn(usize) -> i64| components.iter().map(|(it, count)| load(*it) as usize * count).sum::<usize>();
    let mut needs = vec![1];
    needs.extend(rules.one_executor_a_worker.then_some(loose.len()));
    needs.extend(rules.one_component_a_worker.then_some(components.len()));
    for (component, count) in &components {
        let own = &rules.components[*component];
        needs.extend(own.most_on_node.map(|most| count.div_ceil(most as usize)));
        needs.extend(own.apart.contains(component).then_some(*count));
    }
    if let Some(limit) = rules.packing_limit.map(scaled) {
        needs.push(total(&|it| job.loads[it][MEMORY_INDEX].min(limit)).div_ceil(limit.max(1) as usize));
    }
    for dimension in &job.dimensions {
        let largest = terrain.ledger.rooms.iter().map(|room| room.free[*dimension]).max().filter(|free| *free > 0);
        let nodes = largest.map(|largest| total(&|it| job.loads[it][*dimension]).div_ceil(largest as usize));
        // More than there are nodes means that the resource is short, which is then the reason to give.
        needs.extend(nodes.filter(|nodes| *nodes <= terrain.ledger.rooms.len().min(job.most_nodes())));
    }
    let least = needs.into_iter().fold(0, usize::max).min(most).max(asked);
    assigned + least..=assigned + most.max(least)
}

/// A topology to place.
struct Task<'a> {
    /// Its assigned workers, which have no nodes yet.
    start: Layout<'a>,
    /// Its other executors, in order.
    loose: Vec<usize>,
    wanted: RangeInclusive<usize>,
    effort: i64,
}

impl Task<'_> {
    fn close_to(&self, near: &Placement) -> Option<Placement> {
        let legacy = |workers| (workers, Legacy::new(self.start.job, near, workers));
        let unchanged = self.wanted.contains(&near.workers.len()).then(|| legacy(near.workers.len()));
        let unchanged = unchanged.filter(|(_, legacy)| legacy.is_same_shape);
        let (workers, legacy) = unchanged.unwrap_or_else(|| legacy(*self.wanted.start()));
        self.quickly(workers, &legacy)
    }

    fn quickly(&self, workers: usize, legacy: &Legacy<'_>) -> Option<Placement> {
        let mut hosted = self.start.clone();
        deal::house_assigned(&mut hosted, legacy)?;
        deal::choose_hosts(&mut hosted, workers, legacy)?;
        [Order::Traffic, Order::Size].into_iter().find_map(|order| {
            let mut layout = hosted.clone();
            let mut score = Score::new(&layout, &self.loose);
            let left = deal::seed(&mut layout, &mut score, &self.loose, legacy);
            deal::deal(&mut layout, &mut score, &left, order)?;
            if !(legacy.is_same_shape && left.is_empty() && score.cost.empty_workers == 0) {
                self.polish(&mut layout, &mut score);
            }
            (score.cost.empty_workers == 0).then(|| layout.placement())
        })
    }

    fn thoroughly(&self) -> Result<Placement, Unplaced> {
        self.rule_out()?;
        let (mut layout, job) = (self.start.clone(), self.start.job);
        let components = deal::by_scarcity(&layout, deal::by_size(job));
        let executors = components.into_iter().flat_map(|component| job.spans[component].clone());
        let executors = executors.filter(|executor| self.loose.binary_search(executor).is_ok()).map(Item::Executor);
        let items: Vec<Item> = (0..layout.workers.len()).map(Item::Worker).chain(executors).collect();
        search(&mut layout, &items, self.wanted.clone())?;
        let mut score = Score::new(&layout, &self.loose);
        self.polish(&mut layout, &mut score);
        Ok(layout.placement())
    }

    fn polish(&self, layout: &mut Layout<'_>, score: &mut Score<'_>) {
        polish::level(layout, score);
        polish::improve(layout, score, self.effort);
    }

    /// The reasons that hold however the executors are divided.
    fn rule_out(&self) -> Result<(), Unplaced> {
        let (terrain, job) = (self.start.terrain, self.start.job);
        if terrain.bars.iter().all(Option::is_some) {
            let subject = if job.most_nodes() == 1 { "all of it" } else { "any of it" };
            return Err(Unplaced::no_node(terrain, subject, |node| terrain.bars[node].into_iter().collect()));
        }
        let mut layout = self.start.clone();
        let alone = layout.hire();
        let has_slots = terrain.ledger.nodes().any(|node| layout.can_settle(alone, node));
        for executors in self.loose.chunk_by(|a, b| job.component_of[*a] == job.component_of[*b]).filter(|_| has_slots)
        {
            layout.add(executors[0], alone);
            if !terrain.ledger.nodes().any(|node| layout.can_settle(alone, node)) {
                let subject = format!("an executor of `{}`", job.executors[executors[0]].component);
                return Err(Unplaced::no_node(terrain, &subject, |node| layout.node_obstacles(alone, node).collect()));
            }
            layout.remove(executors[0], alone);
        }
        Unplaced::check_slots(terrain, *self.wanted.start())?;
        Unplaced::check_totals(terrain, *self.wanted.end())
    }
}

/// Gives new nodes to all of these workers of a job that holds nothing in the ledger, or to none.
/// With `shuns`, a node that the job avoids will not do.
pub(crate) fn rehouse(
    job: &Job<'_>,
    ledger: &Ledger<'_>,
    placement: &Placement,
    moving: &[usize],
    shuns: bool,
) -> Result<Placement, Unplaced> {
    let place = |terrain: Terrain<'_>| {
        let mut layout = Layout::of(&terrain, placement);
        for worker in moving {
            layout.lift(*worker);
        }
        let mut quick = layout.clone();
        if deal::house(&mut quick, moving.iter().copied()).is_some() {
            return Ok(with_nodes_of(&quick, placement));
        }
        let items: Vec<Item> = moving.iter().copied().map(Item::Worker).collect();
        search(&mut layout, &items, 0..=0)?;
        Ok(with_nodes_of(&layout, placement))
    };
    if shuns { place(Terrain::new(job, ledger, true)) } else { avoiding(job, ledger, place) }
}

/// Moves whole workers of a job that holds nothing in the ledger, wherever that spreads them better.
pub(crate) fn even_out(job: &Job<'_>, ledger: &Ledger<'_>, placement: &Placement) -> Placement {
    let terrain = Terrain::new(job, ledger, true);
    let mut layout = Layout::of(&terrain, placement);
    // From the last, so that of two workers on one node the first stays.
    for worker in (0..placement.workers.len()).rev() {
        let Some(present) = layout.lift(worker) else { continue };
        let is_unwelcome = matches!(terrain.bars[present], Some(Obstacle::Reserved | Obstacle::Draining));
        let better = layout.best_node(worker, |node| is_unwelcome || layout.standing(node) < layout.standing(present));
        layout.settle(worker, better.unwrap_or(present));
    }
    with_nodes_of(&layout, placement)
}

fn with_nodes_of(layout: &Layout<'_>, placement: &Placement) -> Placement {
    let mut placement = placement.clone();
    for (slot, node) in
        placement.workers.iter_mut().zip(&layout.workers).filter_map(|(slot, it)| Some((slot, it.node?)))
    {
        slot.node.clone_from(&layout.terrain.ledger.rooms[node].node.name);
    }
    placement
}
