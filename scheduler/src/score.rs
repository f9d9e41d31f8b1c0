//! How good a division of executors among workers is, kept up to date as they come and go.

use std::collections::BTreeMap;

use crate::job::{Amount, Job};
use crate::layout::Layout;
use crate::traffic::{Flow, WHOLE, flows};

/// The weight of an executor that declares nothing, and of the average one that does.
const UNIT: i64 = 1 << 10;

/// How far from the mean a worker's weight may be, in hundredths, when executors differ in weight.
const LEEWAY: i64 = 20;

/// Less is better, and each field matters more than all that follow it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Cost {
    pub empty_workers: i64,
    /// The pairs of executors of one component that share a worker.
    pairs_in_workers: i64,
    /// By how much workers are too light or too heavy.
    pub unlevel: i64,
    pairs_on_nodes: i64,
    pairs_in_racks: i64,
    /// The executors that have left the worker that they had.
    strayed: i64,
    /// The opposite of the traffic that stays in its worker, plus that which stays on its node.
    traffic: i64,
}

/// The division of a layout whose workers all have nodes.
pub(crate) struct Score<'a> {
    job: &'a Job<'a>,
    pub cost: Cost,
    pub flows: Vec<Flow>,
    /// By component: the flows that it takes part in.
    pub flows_of: Vec<Vec<usize>>,
    /// By executor: the worker that it should stay in.
    pub homes: Vec<Option<usize>>,
    /// By worker: the sum of its executors' weights.
    pub heft: Vec<i64>,
    /// By component.
    weights: Vec<i64>,
    /// The least and the most heft that count as level.
    pub band: (i64, i64),
    /// By worker: the groups that are the worker itself, its node and its rack.
    groups_of: Vec<[usize; 3]>,
    groups: usize,
    /// By component and then group.
    alike: Vec<u16>,
    /// By flow and then group: the shares that are emitted and read there.
    ends: Vec<(i32, i32)>,
}

impl<'a> Score<'a> {
    /// `loose` are the executors that are not assigned.
    pub fn new(layout: &Layout<'a>, loose: &[usize]) -> Self {
        let (job, workers) = (layout.job, layout.workers.len());
        let mut known = BTreeMap::new();
        let mut group = |key: (bool, usize)| {
            let next = workers + known.len();
            *known.entry(key).or_insert(next)
        };
        let nodes = layout.workers.iter().map(|worker| worker.node.unwrap_or_default()).enumerate();
        let rooms = &layout.terrain.ledger.rooms;
        let groups_of = nodes.map(|(it, node)| [it, group((false, node)), group((true, rooms[node].rack))]).collect();
        let groups = workers + known.len();

        let flows = flows(job.topology, &job.executors, job.traffic);
        let mut flows_of = vec![Vec::new(); job.spans.len()];
        for (index, flow) in flows.iter().enumerate() {
            flows_of[flow.from].push(index);
            flows_of[flow.to].extend((flow.from != flow.to).then_some(index));
        }
        let (weights, open) = (weights(job), (workers - job.rules.assigned.len()) as i64);
        let band = band(loose.iter().map(|executor| weights[job.component_of[*executor]]).collect(), open);
        let mut score = Self {
            job,
            cost: Cost { empty_workers: workers as i64, unlevel: band.0 * open, ..Cost::default() },
            ends: vec![(0, 0); flows.len() * groups],
            alike: vec![0; job.spans.len() * groups],
            homes: vec![None; job.executors.len()],
            heft: vec![0; workers],
            flows,
            flows_of,
            weights,
            band,
            groups_of,
            groups,
        };
        for (index, worker) in layout.workers.iter().enumerate() {
            worker.executors.iter().for_each(|executor| score.count(*executor, index, 1));
        }
        score
    }

    /// Notes that an executor has joined a worker (1), or left it (-1).
    pub fn count(&mut self, executor: usize, worker: usize, change: i16) {
        let (component, groups, times) = (self.job.component_of[executor], self.groups_of[worker], i64::from(change));
        let [in_worker, on_node, in_rack] = groups.map(|group| {
            let alike = &mut self.alike[component * self.groups + group];
            let before = *alike;
            *alike = before.saturating_add_signed(change);
            i64::from(before.min(*alike)) * times
        });
        self.cost.pairs_in_workers += in_worker;
        self.cost.pairs_on_nodes += on_node;
        self.cost.pairs_in_racks += in_rack;
        self.cost.strayed += times * i64::from(self.homes[executor].is_some_and(|home| home != worker));

        let (before, after) = (self.heft[worker], self.heft[worker] + self.weights[component] * times);
        self.heft[worker] = after;
        self.cost.empty_workers += i64::from(after == 0) - i64::from(before == 0);
        if worker >= self.job.rules.assigned.len() {
            self.cost.unlevel += self.excess(after) - self.excess(before);
        }
        self.cost.traffic -= self.kept_by(executor, worker, times);
        for flow in &self.flows_of[component] {
            let (sent, received) = self.shares(executor, *flow);
            for group in &groups[..2] {
                let ends = &mut self.ends[flow * self.groups + group];
                *ends = (ends.0 + (sent * times) as i32, ends.1 + (received * times) as i32);
            }
        }
    }

    pub fn shift(&mut self, executor: usize, from: usize, to: usize) {
        self.count(executor, from, -1);
        self.count(executor, to, 1);
    }

    /// How far a worker's heft is outside the band.
    pub fn excess(&self, heft: i64) -> i64 {
        (self.band.0 - heft).max(heft - self.band.1).max(0)
    }

    /// How much more traffic stays in a worker and on its node if this executor joins it `times` times.
    pub fn kept_by(&self, executor: usize, worker: usize, times: i64) -> i64 {
        let gain = |index: &usize| {
            let (flow, (sent, received)) = (&self.flows[*index], self.shares(executor, *index));
            let gain = |group: &usize| {
                let ends = self.ends[index * self.groups + group];
                let ends = (i64::from(ends.0), i64::from(ends.1));
                flow.kept(ends.0 + sent * times, ends.1 + received * times) - flow.kept(ends.0, ends.1)
            };
            flow.weight * self.groups_of[worker][..2].iter().map(gain).sum::<i64>()
        };
        self.flows_of[self.job.component_of[executor]].iter().map(gain).sum()
    }

    /// The shares of a flow that an executor emits and reads.
    fn shares(&self, executor: usize, flow: usize) -> (i64, i64) {
        let (flow, component) = (&self.flows[flow], self.job.component_of[executor]);
        let sent = if flow.from == component { flow.sent } else { 0 };
        (sent, if flow.to == component { flow.received[executor - self.job.spans[component].start] } else { 0 })
    }

    /// Whether some of a component's executors read clearly more than others.
    pub fn is_skewed(&self, component: usize) -> bool {
        let read = self.flows_of[component].iter().map(|flow| &self.flows[*flow]).filter(|flow| flow.to == component);
        read.flat_map(|flow| &flow.received).any(|share| share * self.job.spans[component].len() as i64 > WHOLE * 5 / 4)
    }

    /// Sorts first the worker that should get a component's next executor, before traffic has its say.
    #[inline]
    pub fn fitness(&self, component: usize, worker: usize) -> u64 {
        let alike = |group: usize| u64::from(self.alike[component * self.groups + self.groups_of[worker][group]]);
        let is_overfull = self.heft[worker] + self.weights[component] > self.band.1;
        alike(0) << 33 | u64::from(is_overfull) << 32 | alike(1) << 16 | alike(2)
    }
}

/// By component: each executor's largest share of any resource that the topology reserves.
fn weights(job: &Job<'_>) -> Vec<i64> {
    let declares = |component: &&usize| job.loads[**component].iter().any(|load| *load > 0);
    let declaring = job.component_of.iter().filter(declares).count() as f64;
    let weight = |load: &Amount| {
        let declared = load.iter().zip(&job.total).filter(|(load, _)| **load > 0);
        let share = declared.map(|(load, total)| *load as f64 / *total as f64).reduce(f64::max);
        share.map_or(UNIT, |share| ((share * declaring * UNIT as f64).round() as i64).max(1))
    };
    job.loads.iter().map(weight).collect()
}

fn band(weights: Vec<i64>, workers: i64) -> (i64, i64) {
    let (count, workers) = (weights.len() as i64, workers.max(1));
    match weights.first() {
        Some(each) if weights.iter().all(|weight| weight == each) => {
            (count / workers * each, (count + workers - 1) / workers * each)
        }
        _ => {
            let mean = weights.iter().sum::<i64>() / workers;
            (mean * (100 - LEEWAY) / 100, mean * (100 + LEEWAY) / 100)
        }
    }
}
