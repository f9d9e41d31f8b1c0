//! Cluster states for tests, built by the same commands as real ones.

use std::sync::Arc;

use gale_connectors::BUILT_INS;
use gale_raft::state::{ClusterState, Command, Member, Origin, Outcome, Spec, Submission, TopologyRecord};
use gale_topology::{CheckOptions, Component, Traits, check_file};
use gale_wire::worker::WorkerId;

/// A state with these members.
pub fn cluster(names: &[&str]) -> ClusterState {
    let mut state = ClusterState::default();
    for (id, name) in (1..).zip(names) {
        let (name, host, peer) = (name.to_string(), name.to_string(), format!("{name}:1"));
        state.apply(Command::Register(Member { name, id, host, peer, http_port: 80 }));
    }
    state
}

/// A spout with tasks 1 to 3 and a bolt. It takes no checkpoints, so losing a worker starts no new attempt.
pub fn submission(name: &str, workers: u32) -> Submission {
    submission_with(name, workers, |component| component.traits = Traits::default())
}

/// The same, with checkpoints.
pub fn stateful_submission(name: &str, workers: u32) -> Submission {
    submission_with(name, workers, |component| component.traits.stateful = true)
}

/// The same, with each component changed.
pub fn submission_with(name: &str, workers: u32, change: impl Fn(&mut Component)) -> Submission {
    let text = format!(
        "{{ name: {name}, config: {{ topology.workers: {workers} }}, spouts: [{{ id: a, type: generator, parallelism: 3 }}],
            bolts: [{{ id: b, type: print }}], streams: [{{ from: a, to: b, grouping: {{ type: SHUFFLE }} }}] }}"
    );
    let mut topology = check_file(&text, &CheckOptions::default(), &BUILT_INS).unwrap().topology;
    topology.components.iter_mut().for_each(change);
    let spec = Spec::new(&topology).unwrap();
    let (sites, notes) = Default::default();
    Submission { request: name.to_owned(), spec, resources: None, binary: None, sites, notes, at_millis: 0 }
}

/// Returns the topology's id.
pub fn submit(state: &mut ClusterState, submission: Submission) -> String {
    match state.apply(Command::Submit { submission: Arc::new(submission), active: true, origin: Origin::Unstated }) {
        Outcome::Submitted { id } => id,
        other => panic!("not submitted: {other:?}"),
    }
}

/// Gives an empty seat a process that has not said hello.
pub fn start(state: &mut ClusterState, topology: &str, index: u32) -> WorkerId {
    start_in(state, &state.topologies[topology].clone(), index)
}

/// The same for a seat of any generation.
pub fn start_in(state: &mut ClusterState, record: &TopologyRecord, index: u32) -> WorkerId {
    let node = record.placement.workers[index as usize].node.clone();
    match state.apply(Command::Start {
        topology: record.id.clone(),
        generation: record.generation,
        index,
        node,
        at_millis: 0,
    }) {
        Outcome::Started(worker) => worker,
        other => panic!("not started: {other:?}"),
    }
}

/// Records a worker's hello.
pub fn listen(state: &mut ClusterState, worker: &WorkerId) {
    assert_eq!(state.apply(Command::Listening { worker: worker.clone(), pid: 100, port: 6700 }), Outcome::Done);
}
