//! Says why a topology cannot be placed.

use std::collections::BTreeMap;

use gale_topology::scheduling::{CPU, DISK, MEMORY, NETWORK};

use crate::Condition;
use crate::job::SCALE;
use crate::terrain::Terrain;

/// Why a topology, or some of its workers, cannot be placed now.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Unplaced(pub(crate) String);

/// What keeps a worker off a node, or an executor out of a worker.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Obstacle {
    Silent,
    Draining,
    Avoided,
    Reserved,
    NotListed,
    Shared,
    Host { worker: usize },
    Port(u16),
    NodeLimit,
    Files,
    Labels { component: usize },
    PerNode { component: usize, most: u32 },
    WorkerLimit,
    OneExecutor,
    OneComponent,
    Packing,
    Apart,
    Slots { needed: usize, short: usize },
    Short { dimension: usize, needed: i64, short: i64 },
}

impl Obstacle {
    /// A node that is over its capacity still has room for what needs none.
    pub fn shortage(dimension: usize, needed: i64, free: i64) -> Option<Self> {
        let short = needed - free.max(0);
        (short > 0).then_some(Self::Short { dimension, needed, short })
    }

    pub fn slots(needed: usize, free: usize) -> Option<Self> {
        (needed > free).then(|| Self::Slots { needed, short: needed - free })
    }

    /// The same without its figures, by which nodes are counted together.
    fn kind(self) -> Self {
        match self {
            Self::Slots { .. } => Self::Slots { needed: 0, short: 0 },
            Self::Short { dimension, .. } => Self::Short { dimension, needed: 0, short: 0 },
            other => other,
        }
    }

    /// What it is called, and what else there is to say of it.
    pub fn words(self, terrain: &Terrain<'_>) -> (String, String) {
        let job = terrain.job;
        let id = |component: usize| &job.topology.components[component].id;
        let (name, detail) = match self {
            Self::Silent => ("silence", "not heard from lately".to_owned()),
            Self::Draining => ("draining", String::new()),
            Self::Avoided => ("recent trouble", String::new()),
            Self::Reserved => ("reservation", "kept for other topologies".to_owned()),
            Self::NotListed => ("`isolation.scheduler.machines`", "not listed".to_owned()),
            Self::Shared => ("isolation", "other topologies run there".to_owned()),
            Self::Host { worker } => {
                let host = job.rules.assigned.get(worker).and_then(|assigned| assigned.host_name.as_deref());
                ("`use.userdefine.assignment`", format!("not `{}`", host.unwrap_or_default()))
            }
            Self::Port(port) => return (format!("port {port}"), "taken, or not one of the node's".to_owned()),
            Self::NodeLimit => return (format!("its limit of {}", counted(job.most_nodes(), "node")), String::new()),
            Self::Files => ("where its files are", String::new()),
            Self::Labels { component } => {
                let wanted = job.rules.components[component].labels.iter().map(|(label, values)| {
                    format!("{label}={}", values.iter().map(String::as_str).collect::<Vec<_>>().join("|"))
                });
                ("`topology.scheduler.node.labels`", format!("{} needed", wanted.collect::<Vec<_>>().join(", ")))
            }
            Self::PerNode { component, most } => {
                return (format!("the limit of {most} `{}` for each node", id(component)), String::new());
            }
            Self::WorkerLimit => ("`topology.workers`", "no worker is left for them".to_owned()),
            Self::OneExecutor => ("`topology.ras.one.executor.per.worker`", String::new()),
            Self::OneComponent => ("`topology.ras.one.component.per.worker`", String::new()),
            Self::Packing => ("`topology.worker.max.heap.size.mb`", String::new()),
            Self::Apart => ("`topology.ras.constraints`", "it may not share their workers".to_owned()),
            Self::Slots { needed, short } => ("lack of slots", format!("{needed} needed, at best {short} short")),
            Self::Short { dimension, needed, short } => {
                let resource = Resource::new(terrain, dimension);
                return (
                    resource.name(),
                    format!("{} needed, at best {} short", resource.show(needed), resource.show(short)),
                );
            }
        };
        (name.to_owned(), detail)
    }

    fn shortfall(self) -> i64 {
        match self {
            Self::Slots { short, .. } => short as i64,
            Self::Short { short, .. } => short,
            _ => 0,
        }
    }
}

struct Resource<'a>(&'a str);

impl<'a> Resource<'a> {
    fn new(terrain: &Terrain<'a>, dimension: usize) -> Self {
        Self(&terrain.ledger.dimensions.0[dimension])
    }

    fn name(&self) -> String {
        match self.0 {
            CPU => "CPU".to_owned(),
            MEMORY | DISK | NETWORK => self.0.to_owned(),
            other => format!("`{other}`"),
        }
    }

    fn show(&self, load: i64) -> String {
        let unit = match self.0 {
            CPU => "CPU",
            MEMORY => "MiB",
            DISK => "MiB of disk",
            NETWORK => "Mbit/s",
            other => other,
        };
        format!("{} {unit}", load as f64 / SCALE)
    }
}

pub(crate) fn counted(count: usize, thing: &str) -> String {
    format!("{count} {thing}{}", if count == 1 { "" } else { "s" })
}

impl Unplaced {
    /// Says what keeps `subject` off each node.
    pub(crate) fn no_node(terrain: &Terrain<'_>, subject: &str, obstacles: impl Fn(usize) -> Vec<Obstacle>) -> Self {
        if terrain.ledger.rooms.is_empty() {
            return Self("no node is live".to_owned());
        }
        Self(format!("no node can take {subject}: {}", causes(terrain, obstacles)))
    }

    /// Fails if the nodes that are open to the topology have too few slots between them.
    pub(crate) fn check_slots(terrain: &Terrain<'_>, workers: usize) -> Result<(), Self> {
        let rooms = &terrain.ledger.rooms;
        let open = terrain.ledger.nodes().filter(|node| terrain.bars[*node].is_none());
        let free = sum_of_best(open.map(|node| rooms[node].free_slots() as i64), terrain.job.most_nodes()).0 as usize;
        if workers <= free {
            return Ok(());
        }
        let live = rooms.iter().filter(|room| room.node.condition != Condition::Silent).count();
        let nodes = match terrain.job.most_nodes() {
            most if most < live => format!("the best {}", counted(most, "node")),
            _ => counted(live, "live node"),
        };
        let advice = "add a node, kill a topology or lower `topology.workers`";
        let (slots, short, closed) = (counted(workers, "slot"), workers - free, closed(terrain));
        Err(Self(format!("it needs {slots}, with {free} free on {nodes}: {short} short; {closed}{advice}")))
    }

    /// Fails if the nodes that this many workers can use have too little of a resource between them.
    pub(crate) fn check_totals(terrain: &Terrain<'_>, workers: usize) -> Result<(), Self> {
        let (job, rooms) = (terrain.job, &terrain.ledger.rooms);
        let open = terrain.ledger.nodes().filter(|node| terrain.bars[*node].is_none() && rooms[*node].free_slots() > 0);
        let lacks_workers = workers < open.clone().count().min(job.most_nodes()) && workers < job.executors.len();
        for dimension in job.dimensions.iter().copied() {
            let free = open.clone().map(|node| rooms[node].free[dimension].max(0));
            let (needed, (free, nodes)) = (job.total[dimension], sum_of_best(free, workers.min(job.most_nodes())));
            if needed > free {
                let resource = Resource::new(terrain, dimension);
                let [needed, free, short] = [needed, free, needed - free].map(|load| resource.show(load));
                let (name, nodes, closed) = (resource.name(), counted(nodes, "node"), closed(terrain));
                let advice = if lacks_workers { "raise `topology.workers`" } else { "add a node" };
                return Err(Self(format!(
                    "{name} is short by {short}: it needs {needed}, with {free} free on the best {nodes} that its \
                     workers can use; {closed}{advice} or lower its loads"
                )));
            }
        }
        Ok(())
    }
}

/// The sum of the `most` largest, and how many that was.
fn sum_of_best(amounts: impl Iterator<Item = i64>, most: usize) -> (i64, usize) {
    let mut amounts: Vec<i64> = amounts.collect();
    amounts.sort_unstable_by(|a, b| b.cmp(a));
    amounts.truncate(most);
    (amounts.iter().sum(), amounts.len())
}

/// Why some nodes count for nothing, as a part of a longer reason.
fn closed(terrain: &Terrain<'_>) -> String {
    let causes = causes(terrain, |node| terrain.bars[node].into_iter().collect());
    if causes.is_empty() { causes } else { causes + "; " }
}

fn causes(terrain: &Terrain<'_>, obstacles: impl Fn(usize) -> Vec<Obstacle>) -> String {
    let mut found = BTreeMap::<Obstacle, (usize, Obstacle)>::new();
    for node in terrain.ledger.nodes() {
        let mut here = obstacles(node);
        here.sort_by_key(|obstacle| (obstacle.kind(), obstacle.shortfall()));
        here.dedup_by_key(|obstacle| obstacle.kind());
        for obstacle in here {
            let (nodes, least) = found.entry(obstacle.kind()).or_insert((0, obstacle));
            *nodes += 1;
            *least = std::cmp::min_by_key(*least, obstacle, |obstacle| obstacle.shortfall());
        }
    }
    let all = counted(terrain.ledger.rooms.len(), "node");
    let describe = |(nodes, obstacle): (usize, Obstacle)| match obstacle.words(terrain) {
        (name, detail) if detail.is_empty() => format!("{name} excludes {nodes} of {all}"),
        (name, detail) => format!("{name} excludes {nodes} of {all} ({detail})"),
    };
    found.into_values().map(describe).collect::<Vec<_>>().join("; ")
}
