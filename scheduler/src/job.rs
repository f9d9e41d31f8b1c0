//! A request in the form that the algorithms use, in which resources, components and executors are indexes.

use std::collections::BTreeSet;
use std::ops::Range;

use gale_topology::scheduling::{CPU, DISK, MEMORY, NETWORK, Policy};
use gale_topology::{Executor, Resources, Rules, Topology};
use smallvec::SmallVec;

use crate::{Node, Request, Situation, Traffic};

/// Loads are counted in thousandths, so that sums are exact.
pub(crate) const SCALE: f64 = 1000.0;

/// The resources that every node has, which are the first of the [`Dimensions`].
pub(crate) const USUAL: [&str; 4] = [CPU, MEMORY, DISK, NETWORK];

/// Memory's index among the [`Dimensions`].
pub(crate) const MEMORY_INDEX: usize = 1;

/// One number for each of the [`Dimensions`].
pub(crate) type Amount = SmallVec<[i64; 6]>;

pub(crate) fn scaled(load: f64) -> i64 {
    // Past any real machine, and low enough that no sum overflows.
    (load.clamp(0.0, 1e9) * SCALE).round() as i64
}

/// Adds `times` of `other`.
pub(crate) fn add(sum: &mut Amount, other: &Amount, times: i64) {
    sum.iter_mut().zip(other).for_each(|(sum, other)| *sum += other * times);
}

/// The names of the four resources that every node has, and of the others that some topology wants.
pub(crate) struct Dimensions(pub Vec<String>);

impl Dimensions {
    fn of(rules: &[Rules]) -> Self {
        let loads = rules.iter().flat_map(|rules| &rules.components).flat_map(|component| component.loads.keys());
        let named: BTreeSet<&str> = loads.map(String::as_str).filter(|name| !USUAL.contains(name)).collect();
        Self(USUAL.into_iter().chain(named).map(str::to_owned).collect())
    }

    pub fn amount(&self, resources: &Resources) -> Amount {
        self.0.iter().map(|name| resources.get(name).copied().map_or(0, scaled)).collect()
    }
}

/// One topology to place, or to leave room for.
pub(crate) struct Job<'a> {
    /// Its place among the requests.
    pub index: usize,
    pub topology: &'a Topology,
    pub situation: &'a Situation,
    pub traffic: Option<&'a Traffic>,
    pub rules: Rules,
    /// The lower is the more important: whether it is past its owner's pool, and then its priority.
    pub rank: (bool, u32),
    pub executors: Vec<Executor>,
    /// By executor.
    pub component_of: Vec<usize>,
    /// By component: its executors.
    pub spans: Vec<Range<usize>>,
    /// By component: what each executor reserves.
    pub loads: Vec<Amount>,
    /// What all of the executors reserve.
    pub total: Amount,
    /// The least that each assigned worker reserves, and last that of any other.
    floors: Vec<Amount>,
    /// The dimensions that it reserves any of.
    pub dimensions: Vec<usize>,
}

/// Prepares every request, in their order.
pub(crate) fn prepare<'a>(nodes: &[Node], requests: &[Request<'a>]) -> (Vec<Job<'a>>, Dimensions) {
    let rules: Vec<Rules> = requests.iter().map(|request| request.topology.rules()).collect();
    let dimensions = Dimensions::of(&rules);
    let job = |(index, (request, rules))| Job::new(index, request, rules, &dimensions);
    let mut jobs: Vec<Job<'a>> = requests.iter().zip(rules).enumerate().map(job).collect();

    let policy = policy(nodes);
    for job in &mut jobs {
        job.rules.isolated = job.rules.isolated.or(policy.isolated.get(&job.topology.name).copied());
    }
    for (owner, pool) in &policy.pools {
        let mut owned: Vec<_> = jobs.iter_mut().filter(|job| job.rules.owner.as_ref() == Some(owner)).collect();
        owned.sort_by_key(|job| job.rules.priority);
        let mut left = dimensions.amount(pool);
        for job in owned {
            add(&mut left, &job.total, -1);
            job.rank.0 = dimensions.0.iter().zip(&left).any(|(name, left)| *left < 0 && pool.contains_key(name));
        }
    }
    (jobs, dimensions)
}

/// What the nodes' configs say between them. Where two disagree, the later name wins.
fn policy(nodes: &[Node]) -> Policy {
    let mut policy = Policy::default();
    let mut nodes: Vec<&Node> = nodes.iter().filter(|node| node.offer.policy != policy).collect();
    nodes.sort_by_key(|node| &node.name);
    for node in nodes {
        policy.isolated.extend(node.offer.policy.isolated.clone());
        policy.pools.extend(node.offer.policy.pools.clone());
    }
    policy
}

impl<'a> Job<'a> {
    fn new(index: usize, request: &Request<'a>, rules: Rules, dimensions: &Dimensions) -> Self {
        let Request { topology, situation, traffic } = *request;
        let loads: Vec<Amount> = rules.components.iter().map(|own| dimensions.amount(&own.loads)).collect();
        let floors: Vec<Amount> =
            (0..=rules.assigned.len()).map(|worker| dimensions.amount(&rules.worker_floor(worker))).collect();
        let (mut component_of, mut spans, mut total) = (Vec::new(), Vec::new(), dimensions.amount(&Resources::new()));
        for (index, (component, load)) in topology.components.iter().zip(&loads).enumerate() {
            let span = component_of.len()..component_of.len() + component.executors as usize;
            component_of.resize(span.end, index);
            spans.push(span);
            add(&mut total, load, component.executors.into());
        }
        let is_used = |dimension: &usize| floors.iter().chain([&total]).any(|amount| amount[*dimension] > 0);
        Self {
            index,
            topology,
            situation,
            traffic,
            rank: (true, rules.priority),
            rules,
            executors: topology.executors(),
            component_of,
            spans,
            loads,
            dimensions: (0..total.len()).filter(is_used).collect(),
            total,
            floors,
        }
    }

    pub fn component(&self, id: &str) -> Option<usize> {
        self.topology.index_of(id)
    }

    pub fn floor(&self, worker: usize) -> &Amount {
        &self.floors[worker.min(self.rules.assigned.len())]
    }

    /// No load at all.
    pub fn nothing(&self) -> Amount {
        Amount::from_elem(0, self.total.len())
    }

    pub fn assigned_port(&self, worker: usize) -> Option<u16> {
        self.rules.assigned.get(worker)?.port
    }

    /// How many nodes it may use.
    pub fn most_nodes(&self) -> usize {
        if self.rules.single_node { 1 } else { self.rules.isolated.map_or(usize::MAX, |nodes| nodes as usize) }
    }

    /// The executors of each assigned worker.
    pub fn assigned(&self) -> Vec<Vec<usize>> {
        let mut left = self.spans.clone();
        let mut take = |(id, count): (&String, &u32)| -> Vec<usize> {
            self.component(id).map_or_else(Vec::new, |index| left[index].by_ref().take(*count as usize).collect())
        };
        self.rules.assigned.iter().map(|worker| worker.component_to_num.iter().flat_map(&mut take).collect()).collect()
    }
}
