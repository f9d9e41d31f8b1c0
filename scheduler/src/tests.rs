//! Examples of placements and reasons, and the rules that hold on random clusters.

use std::collections::{BTreeMap, BTreeSet};

use gale_topology::{Component, Guarantee, Placement, Role, Topology, WorkerSlot};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::{Node, Request, Unplaced, schedule};

type Pins = BTreeMap<String, BTreeSet<String>>;

/// Nodes `n0`, `n1`... from their slots, CPU and memory.
fn nodes(sizes: &[(u32, u32, u32)]) -> Vec<Node> {
    let node = |(i, &(slots, cpu, memory)): (usize, &(u32, u32, u32))| Node {
        name: format!("n{i}"),
        slots,
        cpu: cpu.into(),
        memory: memory.into(),
    };
    sizes.iter().enumerate().map(node).collect()
}

/// Components `c0`, `c1`... from their executors, CPU and memory.
fn topology(workers: u32, sizes: &[(u32, u32, u32)]) -> Topology {
    let component = |(i, &(executors, cpu, memory)): (usize, &(u32, u32, u32))| Component {
        id: format!("c{i}"),
        role: Role::Spout,
        type_name: None,
        options: Default::default(),
        executors,
        tasks: executors,
        cpu: cpu.into(),
        memory: memory.into(),
        config: Default::default(),
        streams: Vec::new(),
        paths: Vec::new(),
        traits: Default::default(),
        time_fields: Default::default(),
        times_read: Default::default(),
    };
    Topology {
        name: "t".to_owned(),
        config: [("topology.workers".to_owned(), workers.into())].into(),
        components: sizes.iter().enumerate().map(component).collect(),
        edges: Vec::new(),
        guarantee: Guarantee::AtLeastOnce,
        limited_by: None,
        recovery: Default::default(),
        arguments: Vec::new(),
    }
}

fn pins(pairs: &[(usize, usize)]) -> Pins {
    let mut pins = Pins::new();
    for (component, node) in pairs {
        pins.entry(format!("c{component}")).or_default().insert(format!("n{node}"));
    }
    pins
}

fn place(nodes: &[Node], topology: &Topology, old: Option<&Placement>, pins: &Pins) -> Result<Placement, Unplaced> {
    schedule(nodes, &[Request { topology, placement: old, pins }]).remove(0)
}

/// The workers or the reason, on one line.
fn shown(answer: &Result<Placement, Unplaced>) -> String {
    let worker = |worker: &WorkerSlot| {
        let components: Vec<&str> = worker.executors.iter().map(|executor| executor.component.as_str()).collect();
        format!("{}: {}", worker.node, components.join(" "))
    };
    match answer {
        Ok(placement) => placement.workers.iter().map(worker).collect::<Vec<_>>().join(" | "),
        Err(reason) => reason.to_string(),
    }
}

const NODE: (u32, u32, u32) = (4, 400, 4096);

#[track_caller]
fn expect(sizes: &[(u32, u32, u32)], topology: Topology, pinned: &[(usize, usize)], expected: &str) {
    assert_eq!(shown(&place(&nodes(sizes), &topology, None, &pins(pinned))), expected);
}

#[test]
fn workers_and_components_are_spread() {
    expect(
        &[NODE; 3],
        topology(3, &[(1, 0, 0), (4, 0, 0), (4, 0, 0)]),
        &[],
        "n0: c0 c1 c2 | n1: c1 c1 c2 | n2: c1 c2 c2",
    );
    expect(&[NODE; 3], topology(9, &[(1, 0, 0), (1, 0, 0)]), &[], "n0: c0 | n1: c1");
    expect(&[NODE], topology(2, &[(1, 100, 0), (1, 50, 0), (1, 50, 0)]), &[], "n0: c0 | n0: c1 c2");
}

#[test]
fn a_pin_holds_its_component_and_not_the_others() {
    expect(&[NODE; 3], topology(3, &[(2, 0, 0), (3, 0, 0)]), &[(0, 2)], "n2: c0 c0 c1 | n0: c1 | n1: c1");
    expect(&[NODE; 3], topology(2, &[(2, 0, 0)]), &[(0, 1)], "n1: c0 | n1: c0");
}

#[test]
fn loads_that_fit_only_unevenly_are_packed() {
    expect(&[(1, 300, 0), (1, 100, 0)], topology(2, &[(4, 100, 0)]), &[], "n0: c0 c0 c0 | n1: c0");
    expect(&[(1, 600, 0); 2], topology(2, &[(2, 300, 0), (3, 200, 0)]), &[], "n0: c0 c0 | n1: c1 c1 c1");
}

#[test]
fn a_reason_names_the_resource_the_nodes_and_the_shortfall() {
    let slots = "it needs 5 slots, with 4 free on 1 live node: 1 short; add a node, kill a topology or lower `topology.workers`";
    expect(&[NODE], topology(5, &[(5, 0, 0)]), &[], slots);
    let executor = "no node can take an executor of `c0`: CPU excludes 2 of 3 nodes (500 CPU needed, at best 100 CPU short); \
                    memory excludes 1 of 3 nodes (1024 MiB needed, at best 512 MiB short)";
    expect(&[NODE, NODE, (4, 800, 512)], topology(1, &[(1, 500, 1024)]), &[], executor);
    let total = "it needs 600 CPU, with 400 CPU free on the best 1 node for its 1 worker: 200 CPU short; \
                 raise `topology.workers` or lower its loads";
    expect(&[NODE; 2], topology(1, &[(6, 100, 0)]), &[], total);
    let worker = "no node can take worker 2: CPU excludes 2 of 2 nodes (250 CPU needed, at best 100 CPU short)";
    expect(&[NODE; 2], topology(3, &[(3, 250, 0)]), &[], worker);
    expect(
        &[NODE; 2],
        topology(1, &[(1, 0, 0)]),
        &[(0, 7)],
        "no node can take an executor of `c0`: its files exclude 2 of 2 nodes",
    );
    let apart = "the free slots on the nodes that have its components' files do not suit 1 worker; \
                 change `topology.workers`, or put the files on more nodes";
    expect(&[NODE; 2], topology(1, &[(1, 0, 0); 2]), &[(0, 0), (1, 1)], apart);
}

#[test]
fn a_lost_worker_comes_before_an_older_topology_that_waits() {
    let (nodes, pins, small) = (nodes(&[(1, 0, 0); 2]), Pins::new(), topology(1, &[(1, 0, 0)]));
    let running = place(&nodes, &small, None, &pins).unwrap();
    let waiting = Request { topology: &small, placement: None, pins: &pins };
    let answers = schedule(&nodes[1..], &[waiting, Request { placement: Some(&running), ..waiting }]);
    assert!(answers[0].is_err());
    assert_eq!(shown(&answers[1]), "n1: c0");
}

#[test]
fn workers_stay_on_a_node_that_has_shrunk() {
    let topology = topology(2, &[(2, 100, 100)]);
    let old = place(&nodes(&[NODE]), &topology, None, &Pins::new()).unwrap();
    assert_eq!(place(&nodes(&[(1, 0, 0)]), &topology, Some(&old), &Pins::new()), Ok(old));
}

#[test]
fn the_largest_topology_is_placed() {
    let (nodes, topology) = (nodes(&[(4, 4200, 0); 100]), topology(256, &[(1024, 100, 0); 4]));
    let placement = place(&nodes, &topology, None, &Pins::new()).unwrap();
    assert!(is_sound(&nodes, &[(&topology, &placement)], &Pins::new()));
}

/// Whether the workers keep to their pins and to what their nodes have.
fn is_sound(nodes: &[Node], placed: &[(&Topology, &Placement)], pins: &Pins) -> bool {
    let mut left: BTreeMap<&str, [f64; 3]> =
        nodes.iter().map(|node| (node.name.as_str(), [node.slots.into(), node.cpu, node.memory])).collect();
    for (topology, placement) in placed {
        for worker in &placement.workers {
            let Some(left) = left.get_mut(worker.node.as_str()) else { return false };
            left[0] -= 1.0;
            for executor in &worker.executors {
                let component = topology.component(&executor.component).unwrap();
                left[1] -= component.cpu;
                left[2] -= component.memory;
                if pins.get(&component.id).is_some_and(|allowed| !allowed.contains(&worker.node)) {
                    return false;
                }
            }
        }
    }
    left.values().flatten().all(|left| *left >= 0.0)
}

/// Every list of `length` numbers below `base`.
fn all_lists(base: usize, length: usize) -> impl Iterator<Item = Vec<usize>> {
    (0..base.pow(length as u32)).map(move |code| (0..length).map(|i| code / base.pow(i as u32) % base).collect())
}

/// Tries every worker for each executor, and every node for each worker.
fn fits_somehow(nodes: &[Node], topology: &Topology, pins: &Pins) -> bool {
    let executors = topology.executors();
    let count = executors.len().min(topology.settings().workers as usize);
    all_lists(count, executors.len()).filter(|owners| (0..count).all(|w| owners.contains(&w))).any(|owners| {
        all_lists(nodes.len(), count).any(|hosts| {
            let mut workers: Vec<_> = hosts
                .iter()
                .map(|host| WorkerSlot { node: nodes[*host].name.clone(), executors: Vec::new() })
                .collect();
            executors
                .iter()
                .zip(&owners)
                .for_each(|(executor, owner)| workers[*owner].executors.push(executor.clone()));
            is_sound(nodes, &[(topology, &Placement { workers })], pins)
        })
    })
}

fn any_nodes(most: usize) -> impl Strategy<Value = Vec<Node>> {
    prop::collection::vec((0..5u32, 0..24u32, 0..24u32), 1..=most).prop_map(|sizes| nodes(&sizes))
}

fn any_topology(workers: u32, components: usize, executors: u32, load: u32) -> impl Strategy<Value = Topology> {
    let sizes = prop::collection::vec((1..=executors, 0..=load, 0..=load), 1..=components);
    (1..=workers, sizes).prop_map(|(workers, sizes)| topology(workers, &sizes))
}

fn any_pins() -> impl Strategy<Value = Pins> {
    prop::collection::vec((0..4usize, 0..3usize), 0..3).prop_map(|pairs| pins(&pairs))
}

fn spread(counts: impl Iterator<Item = usize> + Clone) -> usize {
    counts.clone().max().unwrap() - counts.min().unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

    #[test]
    fn placements_are_whole_sound_and_stable(
        nodes in any_nodes(6),
        topologies in prop::collection::vec(any_topology(4, 4, 4, 3), 1..4),
        pins in any_pins(),
    ) {
        let mut requests: Vec<_> =
            topologies.iter().map(|topology| Request { topology, placement: None, pins: &pins }).collect();
        let answers = schedule(&nodes, &requests);
        let placed: Vec<_> = topologies.iter().zip(&answers).filter_map(|(t, a)| Some((t, a.as_ref().ok()?))).collect();
        prop_assert!(is_sound(&nodes, &placed, &pins));
        for (topology, placement) in placed {
            let mut executors: Vec<_> = placement.workers.iter().flat_map(|w| w.executors.clone()).collect();
            executors.sort_by_key(|executor| executor.tasks.start);
            prop_assert_eq!(placement.workers.len(), executors.len().min(topology.settings().workers as usize));
            prop_assert!(placement.workers.iter().all(|worker| !worker.executors.is_empty()));
            prop_assert_eq!(executors, topology.executors());
        }
        let reversed: Vec<Node> = nodes.iter().rev().cloned().collect();
        prop_assert_eq!(&schedule(&reversed, &requests), &answers);
        requests.iter_mut().zip(&answers).for_each(|(request, answer)| request.placement = answer.as_ref().ok());
        for (again, answer) in schedule(&nodes, &requests).iter().zip(&answers) {
            prop_assert_eq!(again.as_ref().ok(), answer.as_ref().ok());
        }
    }

    #[test]
    fn a_small_topology_is_placed_whenever_it_can_be(
        nodes in any_nodes(3), topology in any_topology(3, 3, 2, 9), pins in any_pins(),
    ) {
        prop_assert_eq!(place(&nodes, &topology, None, &pins).is_ok(), fits_somehow(&nodes, &topology, &pins));
    }

    #[test]
    fn with_room_everything_is_even(count in 1..6usize, topology in any_topology(8, 5, 9, 3)) {
        let nodes = nodes(&vec![(8, 1000, 1000); count]);
        let workers = place(&nodes, &topology, None, &Pins::new()).unwrap().workers;
        prop_assert!(spread(nodes.iter().map(|node| workers.iter().filter(|w| w.node == node.name).count())) <= 1);
        for component in &topology.components {
            let held = workers.iter().map(|w| w.executors.iter().filter(|e| e.component == component.id).count());
            prop_assert!(spread(held) <= 1);
        }
    }

    #[test]
    fn only_a_lost_nodes_workers_move(count in 2..5usize, topology in any_topology(8, 5, 9, 3)) {
        let (nodes, pins) = (nodes(&vec![(8, 1000, 1000); count]), Pins::new());
        let old = place(&nodes, &topology, None, &pins).unwrap();
        let new = place(&nodes[1..], &topology, Some(&old), &pins).unwrap();
        prop_assert!(is_sound(&nodes[1..], &[(&topology, &new)], &pins));
        prop_assert_eq!(old.workers.len(), new.workers.len());
        for (old, new) in old.workers.iter().zip(&new.workers) {
            prop_assert_eq!(&old.executors, &new.executors);
            prop_assert_eq!(old.node == new.node, old.node != "n0");
        }
    }
}
