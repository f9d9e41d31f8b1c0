//! What holds on random clusters.

use gale_topology::{Placement, Topology};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Map, Value, json};

use super::judge::{Case, judge};
use super::{node, request, topology};
use crate::{Approach, Condition, Decision, Node, Situation, propose, schedule};

const MEBIBYTE: u32 = 1 << 20;

fn any_nodes(most: usize, room: u32) -> impl Strategy<Value = Vec<Node>> {
    let sizes = (0..5u16, 0..room, 0..room, 0..3u32, 0..room);
    prop::collection::vec((sizes, 0..2u8, 0..3u8, 0..16u8), 1..=most).prop_map(|all| {
        let one = |(index, ((slots, cpu, memory, gpus, disk), zone, rack, oddity)): (
            usize,
            ((u16, _, u32, _, _), _, _, _),
        )| {
            let config = json!({
                "supervisor.cpu.capacity": cpu, "supervisor.memory.capacity.mb": memory * 16,
                "supervisor.resources.map": { "gpu": gpus }, "supervisor.disk.capacity.mb": disk,
                "supervisor.labels": { "zone": zone }, "supervisor.rack": rack,
                "supervisor.reserved.for": if oddity == 0 { vec!["t1"] } else { Vec::new() },
            });
            let condition = if oddity == 1 { Condition::Draining } else { Condition::Open };
            Node { slots: slots.into(), condition, ..node(&format!("n{index}"), &config) }
        };
        all.into_iter().enumerate().map(one).collect()
    })
}

/// Any one of the rules, as keys of a topology's config.
fn any_rule() -> impl Strategy<Value = Value> {
    let (id, name) = (|| (0..2u8).prop_map(|it| format!("c{it}")), || (0..3u8).prop_map(|it| format!("n{it}")));
    let worker = (id(), prop::option::of(name()), 0..3u16, 0..3u32).prop_map(|(id, host, port, memory)| {
        json!({ "componentToNum": { id: 1 }, "hostName": host, "port": port, "mem": memory * 32 * MEBIBYTE })
    });
    prop_oneof![
        3 => (id(), id()).prop_map(|(a, b)| json!({ "topology.ras.constraints": { a: { "incompatibleComponents": b } } })),
        2 => (id(), 1..3u8).prop_map(|(id, most)| json!({ "topology.ras.constraints": { id: { "maxNodeCoLocationCnt": most } } })),
        2 => id().prop_map(|id| json!({ "topology.spread.components": [id] })),
        3 => prop::collection::vec(worker, 1..3).prop_map(|workers| json!({ "use.userdefine.assignment": workers })),
        1 => Just(json!({ "use.single.node.assignment": true })),
        1 => Just(json!({ "topology.ras.one.executor.per.worker": true })),
        1 => Just(json!({ "topology.ras.one.component.per.worker": true })),
        1 => (1..6u32).prop_map(|size| json!({ "topology.worker.max.heap.size.mb": size * 16 })),
        1 => (1..6u32).prop_map(|size| json!({ "worker.memory.size": size * 16 * MEBIBYTE })),
        1 => (1..3u8).prop_map(|nodes| json!({ "topology.isolate.machines": nodes })),
        1 => (name(), name()).prop_map(|(a, b)| json!({ "isolation.scheduler.machines": [a, b] })),
        1 => name().prop_map(|name| json!({ "topology.scheduler.favored.nodes": [name] })),
        2 => (0..3u8).prop_map(|priority| json!({ "topology.priority": priority })),
    ]
}

fn any_component(executors: u32, load: u32) -> impl Strategy<Value = Value> {
    (1..=executors, 0..=load, 0..=load, 0..10u8).prop_map(|(parallelism, cpu, memory, oddity)| {
        let config = match oddity {
            0 => json!({ "topology.component.resources.map": { "gpu": 1 } }),
            1 => json!({ "topology.scheduler.node.labels": { "zone": 1 } }),
            2 => json!({ "topology.component.disk.mb": cpu }),
            _ => json!({}),
        };
        json!({ "parallelism": parallelism, "cpuLoad": cpu, "memoryLoad": memory * 16, "config": config })
    })
}

/// A chain of components `c0`, `c1`...
fn chain(config: &Value, components: Vec<Value>) -> Option<Topology> {
    let components: Map<_, _> = components.into_iter().enumerate().map(|(it, keys)| (format!("c{it}"), keys)).collect();
    let arrows = [">", "FIELDS>", "GLOBAL>"];
    let streams: Vec<String> =
        (1..components.len()).map(|it| format!("c{} {} c{it}", it - 1, arrows[it % 3])).collect();
    topology("t", config, &components.into(), &streams).ok()
}

/// A valid topology with up to two rules, and pins for some.
fn any_case(
    workers: u32,
    components: usize,
    executors: u32,
    load: u32,
) -> impl Strategy<Value = (Topology, Situation)> {
    let components = prop::collection::vec(any_component(executors, load), 2..=components);
    let (rules, pins) = (prop::collection::vec(any_rule(), 0..3), prop::collection::vec((0..6u8, 0..3u8), 0..3));
    let parts = (prop::option::weighted(0.8, 1..=workers), rules, components, pins);
    parts.prop_filter_map("its rules contradict it", |(workers, rules, components, pins)| {
        let mut config = json!({ "topology.workers": workers });
        rules.iter().flat_map(|rule| rule.as_object().unwrap()).for_each(|(key, value)| config[key] = value.clone());
        let mut situation = Situation::default();
        for (component, node) in pins {
            situation.pins.entry(format!("c{component}")).or_default().insert(format!("n{node}"));
        }
        Some((chain(&config, components)?, situation))
    })
}

fn any_cases() -> impl Strategy<Value = Vec<(Topology, Situation)>> {
    prop::collection::vec(any_case(4, 4, 3, 3), 1..5).prop_map(|mut cases| {
        cases.iter_mut().enumerate().for_each(|(index, (topology, _))| topology.name = format!("t{index}"));
        cases
    })
}

fn plain(workers: u32, executors: &[u32]) -> Topology {
    let components = executors.iter().map(|count| json!({ "parallelism": count })).collect();
    chain(&json!({ "topology.workers": workers }), components).unwrap()
}

fn any_plain() -> impl Strategy<Value = Topology> {
    (1..=8u32, prop::collection::vec(1..=9u32, 1..8)).prop_map(|(workers, executors)| plain(workers, &executors))
}

fn roomy(count: usize) -> Vec<Node> {
    let one = |index: usize| Node { slots: 8, ..node(&format!("n{index}"), &json!({ "supervisor.rack": index % 2 })) };
    (0..count).map(one).collect()
}

fn decide(nodes: &[Node], cases: &[(Topology, Situation)]) -> Vec<Decision> {
    schedule(nodes, &cases.iter().map(|(topology, situation)| request(topology, situation)).collect::<Vec<_>>())
}

/// Carries decisions out until there are none left to carry out.
fn settle(nodes: &[Node], cases: &mut [(Topology, Situation)]) {
    for _ in 0..50 {
        let decisions = decide(nodes, cases);
        if decisions.iter().all(|decision| matches!(decision, Decision::Stay | Decision::Wait(_))) {
            return;
        }
        for (index, decision) in decisions.into_iter().enumerate() {
            match decision {
                Decision::Place(placement) | Decision::Move { placement, .. } => {
                    cases[index].1.placement = Some(placement)
                }
                Decision::Evict(victims) => victims.into_iter().for_each(|victim| cases[victim].1.placement = None),
                Decision::Stay | Decision::Wait(_) => {}
            }
        }
    }
    panic!("the scheduler never came to rest");
}

fn judge_all(nodes: &[Node], cases: &[(Topology, Situation)]) -> Result<(), &'static str> {
    let cases: Vec<Case<'_>> = cases.iter().map(|(topology, situation)| Case::new(topology, situation)).collect();
    judge(nodes, &cases.iter().filter_map(|case| Some((case, case.situation.placement.as_ref()?))).collect::<Vec<_>>())
}

fn placed(nodes: &[Node], topology: &Topology, present: Option<&Placement>, approach: Approach) -> Placement {
    let situation = Situation { placement: present.cloned(), ..Situation::default() };
    propose(nodes, &[], None, request(topology, &situation), approach).unwrap()
}

fn spread(counts: impl Iterator<Item = usize> + Clone) -> usize {
    counts.clone().max().unwrap() - counts.min().unwrap()
}

fn assert_even(topology: &Topology, placement: &Placement) {
    let workers = &placement.workers;
    assert!(spread(workers.iter().map(|worker| worker.executors.len())) <= 1, "{placement:?}");
    for component in &topology.components {
        let held =
            workers.iter().map(|worker| worker.executors.iter().filter(|it| it.component == component.id).count());
        assert!(spread(held) <= 1, "{placement:?}");
    }
}

#[test]
fn the_largest_topology_is_placed_evenly() {
    let components = (0..4).map(|it| (format!("c{it}"), json!({ "parallelism": 1024, "cpuLoad": 10 })));
    let largest = topology("t", &json!({ "topology.workers": 256 }), &components.collect(), &[]).unwrap();
    let nodes: Vec<Node> = roomy(100).into_iter().map(|node| Node { cpu: 500.0, ..node }).collect();
    let placement = placed(&nodes, &largest, None, Approach::Afresh);
    assert_eq!(judge(&nodes, &[(&Case::new(&largest, &Situation::default()), &placement)]), Ok(()));
    assert_even(&largest, &placement);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

    #[test]
    fn no_placement_breaks_a_capacity_or_a_rule(nodes in any_nodes(6, 40), mut cases in any_cases(), gone in 0..6usize) {
        settle(&nodes, &mut cases);
        prop_assert_eq!(judge_all(&nodes, &cases), Ok(()));

        // Nor does one that mends the loss of a node, evicts or evens out.
        let left: Vec<Node> = nodes.iter().filter(|node| node.name != format!("n{gone}")).cloned().collect();
        for (topology, situation) in &mut cases {
            topology.config.extend(["topology.scheduler.evict", "topology.scheduler.even.out"].map(|key| (key.into(), true.into())));
            situation.is_settled = true;
        }
        for live in [&left, &nodes] {
            settle(live, &mut cases);
            // A topology that waits for room for its lost workers is not whole.
            let is_whole = |it: &Placement| it.workers.iter().all(|worker| live.iter().any(|node| node.name == worker.node));
            cases.iter_mut().for_each(|(_, situation)| drop(situation.placement.take_if(|it| !is_whole(it))));
            prop_assert_eq!(judge_all(live, &cases), Ok(()));
        }
    }

    #[test]
    fn nor_does_a_proposal(nodes in any_nodes(6, 60), mut cases in any_cases(), (mut next, pins) in any_case(4, 4, 3, 3)) {
        settle(&nodes, &mut cases);
        next.name = "t0".into();
        let situation = Situation { placement: cases[0].1.placement.clone(), ..pins };
        let requests: Vec<_> = cases.iter().map(|(topology, situation)| request(topology, situation)).collect();
        let answers = [Approach::Keep, Approach::Even, Approach::Afresh]
            .map(|approach| propose(&nodes, &requests, Some(0), request(&next, &situation), approach));
        // Those that run keep their places, even on nodes that it has come to claim.
        prop_assume!(next.rules().reserved.is_empty());
        for placement in answers.into_iter().flatten() {
            cases[0] = (next.clone(), Situation { placement: Some(placement), ..situation.clone() });
            prop_assert_eq!(judge_all(&nodes, &cases), Ok(()));
        }
    }

    #[test]
    fn the_same_input_gives_the_same_output_in_any_order_of_nodes(nodes in any_nodes(6, 40), cases in any_cases()) {
        let reversed: Vec<Node> = nodes.iter().rev().cloned().collect();
        prop_assert_eq!(decide(&nodes, &cases), decide(&reversed, &cases));
    }

    #[test]
    fn a_new_node_or_topology_moves_nothing(nodes in any_nodes(6, 40), mut cases in any_cases()) {
        let old = cases.len() - 1;
        settle(&nodes[1..], &mut cases[..old]);
        let before = cases.clone();
        settle(&nodes, &mut cases);
        for ((_, before), (_, after)) in before.iter().zip(&cases).filter(|((_, before), _)| before.placement.is_some()) {
            prop_assert_eq!(&before.placement, &after.placement);
        }
    }

    #[test]
    fn with_room_everything_is_even(count in 1..7usize, topology in any_plain()) {
        let nodes = roomy(count);
        let placement = placed(&nodes, &topology, None, Approach::Afresh);
        prop_assert!(spread(nodes.iter().map(|node| placement.workers.iter().filter(|it| it.node == node.name).count())) <= 1);
        assert_even(&topology, &placement);
    }

    #[test]
    fn the_same_shape_stays_and_a_new_one_is_even(count in 1..5usize, old in any_plain(), new in any_plain()) {
        let present = placed(&roomy(count), &old, None, Approach::Afresh);
        prop_assert_eq!(&placed(&roomy(6), &old, Some(&present), Approach::Keep), &present);
        assert_even(&new, &placed(&roomy(count), &new, Some(&present), Approach::Keep));
    }

    #[test]
    fn only_a_lost_nodes_workers_move(count in 2..5usize, topology in any_plain()) {
        let nodes = roomy(count);
        let old = placed(&nodes, &topology, None, Approach::Afresh);
        let mut cases = [(topology, Situation { placement: Some(old.clone()), ..Situation::default() })];
        settle(&nodes[1..], &mut cases);
        prop_assert_eq!(judge_all(&nodes[1..], &cases), Ok(()));
        for (old, new) in old.workers.iter().zip(&cases[0].1.placement.as_ref().unwrap().workers) {
            prop_assert_eq!(&old.executors, &new.executors);
            prop_assert_eq!(old.node == new.node, old.node != "n0");
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_small_topology_is_placed_whenever_brute_force_can(nodes in any_nodes(3, 24), (topology, situation) in any_case(3, 3, 2, 8)) {
        let case = Case::new(&topology, &situation);
        prop_assume!(topology.executors().len() <= 4 || case.rules.workers.is_some_and(|it| !case.may_have(it as usize + 1)));
        match schedule(&nodes, &[request(&topology, &situation)]).remove(0) {
            Decision::Place(placement) => prop_assert_eq!(judge(&nodes, &[(&case, &placement)]), Ok(())),
            refusal => prop_assert!(!case.fits_somehow(&nodes), "{refusal:?}"),
        }
    }
}
