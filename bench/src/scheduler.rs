//! How long the scheduler takes on a large cluster, and how much traffic it keeps off the network.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Instant;

use gale_scheduler::{Approach, Decision, Node, Request, Situation, Traffic, crossing, propose, schedule};
use gale_topology::{
    Catalogue, CheckOptions, ComponentType, DEFAULT_STREAM, Description, Draft, DraftComponent, Edge, Grouping, Kind,
    Offer, OptionError, Placement, Role, Stream, Topology, WorkerSlot,
};

use crate::Result;

/// How much to run.
#[derive(clap::Args)]
pub struct Options {
    /// Runs of each row.
    #[arg(long, default_value = "9")]
    rounds: NonZeroUsize,
    /// Nodes in the cluster, which gets ten tasks for each.
    #[arg(long, default_value = "1000")]
    nodes: NonZeroUsize,
}

/// Prints two Markdown tables.
pub fn run(options: &Options) -> Result<()> {
    speed(options)?;
    traffic()
}

/// Components by their number of executors, and the streams between them.
struct Graph {
    sizes: Vec<u32>,
    streams: Vec<(usize, usize, Grouping)>,
}

fn keyed() -> Grouping {
    Grouping::Fields(vec!["x".to_owned()])
}

impl Graph {
    /// Each component but the first reads from the one that `sender` names, every third of them by key.
    fn tree(sizes: Vec<u32>, sender: impl Fn(usize) -> usize) -> Self {
        let grouping = |to: usize| if to % 3 == 2 { keyed() } else { Grouping::Shuffle };
        Self { streams: (1..sizes.len()).map(|to| (sender(to), to, grouping(to))).collect(), sizes }
    }

    fn chain(sizes: Vec<u32>) -> Self {
        Self::tree(sizes, |to| to - 1)
    }

    fn random(seed: u64, components: usize, largest: u32) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let senders: Vec<usize> = (0..components).map(|to| random.usize(..to.max(1))).collect();
        Self::tree((0..components).map(|_| random.u32(1..=largest)).collect(), |to| senders[to])
    }

    /// With `has_loads`, each component declares some CPU and memory.
    fn topology(&self, name: &str, workers: u32, has_loads: bool) -> Result<Topology> {
        let mut draft = Draft::new(name);
        draft.config.insert("topology.workers".to_owned(), workers.into());
        let id = |index: usize| format!("c{index:02}");
        for (index, size) in self.sizes.iter().enumerate() {
            let is_bolt = self.streams.iter().any(|(_, to, _)| *to == index);
            let streams = vec![Stream { name: DEFAULT_STREAM.to_owned(), fields: vec!["x".to_owned()] }];
            let kind = Kind::Code(Description { streams, ..Description::default() });
            let load = |unit: f64| has_loads.then_some(unit * (1 + index % 4) as f64);
            let component = DraftComponent::new(id(index), if is_bolt { Role::Bolt } else { Role::Spout }, kind);
            draft.components.push(DraftComponent {
                parallelism: *size,
                cpu: load(25.0),
                memory: load(256.0),
                ..component
            });
        }
        for (from, to, grouping) in self.streams.iter().cloned() {
            draft.edges.push(Edge { from: id(from), stream: DEFAULT_STREAM.to_owned(), to: id(to), grouping }.into());
        }
        Ok(gale_topology::check(draft, &CheckOptions::default(), &NoBuiltIns)?.topology)
    }
}

struct NoBuiltIns;

impl Catalogue for NoBuiltIns {
    fn types(&self) -> Vec<ComponentType> {
        Vec::new()
    }

    fn describe(&self, _: Role, _: &str, _: &gale_topology::Options) -> Result<Description, OptionError> {
        Ok(Description::default())
    }
}

/// Nodes of 32 cores and 8 slots, 25 to a rack.
fn cluster(size: usize) -> Vec<Node> {
    let node = |index: usize| {
        let offer = Arc::new(Offer { rack: Some(format!("r{}", index / 25)), ..Offer::default() });
        Node { name: format!("n{index:04}"), slots: 8, cpu: 3200.0, memory: 65_536.0, offer, ..Node::default() }
    };
    (0..size).map(node).collect()
}

fn speed(options: &Options) -> Result<()> {
    let (nodes, situation) = (cluster(options.nodes.get()), Situation::default());
    println!(
        "| Topologies placed at once on {} nodes | Tasks | Workers | Loads | Median ms | Slowest ms |",
        nodes.len()
    );
    println!("|--:|--:|--:|---|--:|--:|");
    // A topology has at most 4,096 tasks and 256 workers.
    for (components, size, workers) in [(25, 100, 250), (20, 50, 100), (10, 10, 10)] {
        let count = (nodes.len() * 10 / (components * size as usize)).max(1);
        for has_loads in [false, true] {
            let graph = Graph::chain(vec![size; components]);
            let topologies: Vec<_> =
                (0..count).map(|it| graph.topology(&format!("t{it}"), workers, has_loads)).collect::<Result<_>>()?;
            let requests: Vec<_> =
                topologies.iter().map(|topology| Request { topology, situation: &situation, traffic: None }).collect();
            let mut millis = Vec::new();
            for _ in 0..options.rounds.get() {
                let start = Instant::now();
                let decisions = schedule(&nodes, &requests);
                millis.push(start.elapsed().as_secs_f64() * 1e3);
                if let Some(other) = decisions.iter().find(|decision| !matches!(decision, Decision::Place(_))) {
                    return Err(format!("a topology was not placed: {other:?}").into());
                }
            }
            millis.sort_by(f64::total_cmp);
            let (tasks, workers) = (count * components * size as usize, count * workers as usize);
            let (loads, median, slowest) =
                (if has_loads { "declared" } else { "none" }, millis[millis.len() / 2], millis[millis.len() - 1]);
            println!("| {count} | {tasks} | {workers} | {loads} | {median:.1} | {slowest:.1} |");
        }
    }
    Ok(())
}

/// Storm's default: executors are dealt to workers in turn, and workers to nodes.
fn round_robin(topology: &Topology, nodes: &[Node], workers: usize) -> Placement {
    let executors = topology.executors();
    let worker = |index: usize| WorkerSlot {
        node: nodes[index % nodes.len()].name.clone(),
        executors: executors.iter().skip(index).step_by(workers).cloned().collect(),
    };
    Placement { workers: (0..workers).map(worker).collect() }
}

/// Streams whose volumes differ up to a hundredfold, as after filters and splits.
fn uneven_traffic(topology: &Topology) -> Traffic {
    let mut random = fastrand::Rng::with_seed(1);
    let seen = topology.edges.iter().map(|edge| {
        let tasks = topology.component(&edge.to).map_or(1, |reader| reader.tasks);
        let each = 100f64.powf(random.f64()) / f64::from(tasks);
        ((edge.from.clone(), edge.stream.clone(), edge.to.clone()), vec![each; tasks as usize])
    });
    Traffic { received: seen.collect() }
}

fn traffic() -> Result<()> {
    println!("\nThe share of tuples that pass between nodes, worked out from the groupings and uneven volumes.\n");
    println!(
        "| Graph | Nodes | Workers | Round robin | Gale, unmeasured | Gale, measured |\n|---|--:|--:|--:|--:|--:|"
    );
    let mut diamond = Graph::tree(vec![2; 7], |to| to.saturating_sub(3));
    diamond.sizes.push(2);
    diamond.streams.extend((4..7).map(|from| (from, 7, keyed())));
    let graphs = [
        ("Word count: 2, 6 and 6 tasks", Graph::chain(vec![2, 6, 6]), 3, 3),
        ("Pipeline of 12 single tasks", Graph::chain(vec![1; 12]), 4, 4),
        ("Pipeline of 12 pairs", Graph::chain(vec![2; 12]), 6, 6),
        ("The same, two workers a node", Graph::chain(vec![2; 12]), 4, 8),
        ("Three branches that rejoin", diamond, 4, 4),
        ("Binary tree of 15", Graph::tree(vec![2; 15], |to| (to - 1) / 2), 6, 6),
        ("Random tree of 20", Graph::random(1, 20, 4), 8, 8),
        ("Random tree of 50", Graph::random(2, 50, 8), 16, 32),
        ("Four stages on every node", Graph::chain(vec![8; 4]), 8, 8),
    ];
    for (name, graph, nodes, workers) in graphs {
        let (topology, nodes, situation) = (graph.topology("t", workers, false)?, cluster(nodes), Situation::default());
        let seen = uneven_traffic(&topology);
        let place = |traffic| {
            propose(
                &nodes,
                &[],
                None,
                Request { topology: &topology, situation: &situation, traffic },
                Approach::Afresh,
            )
        };
        let placements = [round_robin(&topology, &nodes, workers as usize), place(None)?, place(Some(&seen))?];
        let shares = placements.map(|it| format!("{:.0}%", crossing(&topology, &it, Some(&seen)).nodes * 100.0));
        println!("| {name} | {} | {workers} | {} |", nodes.len(), shares.join(" | "));
    }
    Ok(())
}
