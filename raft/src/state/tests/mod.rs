//! Commands in, state compared.

mod changes;
mod checkpoints;
mod members;

use std::time::Duration;

use gale_topology::{Component, Placement, Role, Topology, Traits, WorkerSlot};
use gale_wire::frame;
use gale_wire::worker::Mode;

use super::*;

const ID: &str = "words-1-7";
const STALE: Outcome = Outcome::Refused(Refusal::Stale);

fn register(name: &str, id: u64, peer: &str) -> Command {
    Command::Register(Member { name: name.into(), id, host: name.into(), peer: peer.into(), http_port: 80 })
}

fn submit(request: &str, stateful: bool) -> Command {
    let component = Component {
        id: "lines".into(),
        role: Role::Spout,
        type_name: None,
        options: Default::default(),
        executors: 2,
        tasks: 2,
        cpu: 0.0,
        memory: 0.0,
        config: Default::default(),
        streams: Vec::new(),
        paths: Vec::new(),
        traits: Traits { stateful, ..Default::default() },
        time_fields: Default::default(),
        times_read: Default::default(),
    };
    let (config, edges, arguments, sites, notes) = Default::default();
    let ((guarantee, limited_by, recovery), name, components) = (Default::default(), "words".into(), vec![component]);
    let topology = Topology { name, config, components, edges, guarantee, limited_by, recovery, arguments };
    let (request, spec) = (request.into(), Spec::new(&topology).unwrap());
    let submission = Submission { request, spec, resources: None, binary: None, sites, notes, at_millis: 7000 };
    Command::Submit { submission: Arc::new(submission), active: true, origin: Origin::Unstated }
}

fn assign(replaces: u64, nodes: [&str; 2]) -> Command {
    let workers = nodes.map(|node| WorkerSlot { node: node.into(), executors: Vec::new() }).into();
    Command::Assign { topology: ID.into(), replaces, placement: Placement { workers } }
}

fn worker(index: u32, incarnation: u64) -> WorkerId {
    WorkerId { topology: ID.into(), index, incarnation, generation: 0 }
}

fn start(index: u32, node: &str) -> Command {
    Command::Start { topology: ID.into(), generation: 0, index, node: node.into(), at_millis: 0 }
}

fn listening(index: u32, incarnation: u64) -> Command {
    Command::Listening { worker: worker(index, incarnation), pid: 100, port: 6700 }
}

fn vacate(index: u32, incarnation: u64) -> Command {
    Command::Vacate { worker: worker(index, incarnation), cause: "boom".into(), at_millis: 0 }
}

fn finish(attempt: u64, epoch: u64) -> Command {
    Command::Finish { topology: ID.into(), attempt, epoch, figures: Arc::default(), at_millis: 0 }
}

fn kill() -> Command {
    Command::Kill { topology: ID.into(), wait: Duration::from_secs(30), at_millis: 0 }
}

/// Leads to worker 0 on node `a` as incarnation 1, and worker 1 on `b` as incarnation 2.
fn opening(stateful: bool) -> [Command; 8] {
    let (a, b) = (register("a", 1, "a:1"), register("b", 2, "b:1"));
    [a, b, submit("r", stateful), assign(0, ["a", "b"]), start(0, "a"), start(1, "b"), listening(0, 1), listening(1, 2)]
}

fn after(commands: impl IntoIterator<Item = Command>) -> ClusterState {
    let mut state = ClusterState::default();
    commands.into_iter().for_each(|command| assert!(!matches!(state.apply(command), Outcome::Refused(_))));
    state
}

#[test]
fn a_command_applied_twice_changes_nothing_more_and_every_state_can_be_stored() {
    let roll_back = Command::RollBack { topology: ID.into(), attempt: 1, cause: "boom".into() };
    let want = Command::WantCheckpoint { topology: ID.into(), number: 2 };
    let saved = checkpoints::checkpoint(1, [true; 2]);
    let rest = [want, saved, roll_back, vacate(0, 1), start(0, "a"), listening(0, 3), finish(3, 5), kill()];
    let mut state = ClusterState::default();
    for command in opening(true).into_iter().chain(rest) {
        let (before, command) = (state.clone(), frame::decode::<Command>(&frame::encode(&command).unwrap()).unwrap());
        state.apply(command.clone());
        assert_ne!(state, before, "{command:?}");
        let stored: ClusterState = frame::decode(&frame::encode(&state).unwrap()).unwrap();
        state.apply(command.clone());
        assert_eq!(state, stored, "{command:?}");
    }
}

#[test]
fn a_retried_submit_gets_its_id_and_another_is_refused_the_name() {
    let mut state = after(opening(false));
    assert_eq!(state.apply(submit("r", false)), Outcome::Submitted { id: ID.into() });
    assert_eq!(state.apply(submit("other", false)), Outcome::Refused(Refusal::NameTaken("words".into())));
}

#[test]
fn a_name_passes_to_a_wiped_node_but_not_to_a_stranger() {
    let mut state = after([register("a", 1, "a:1"), register("a", 2, "a:1"), register("renamed", 2, "a:1")]);
    assert_eq!(state.members.keys().collect::<Vec<_>>(), ["renamed"]);
    assert!(matches!(state.apply(register("renamed", 3, "b:1")), Outcome::Refused(Refusal::NodeNameTaken { .. })));
}

#[test]
fn losing_a_worker_that_had_started_rolls_back_only_a_topology_that_needs_it() {
    for (stateful, attempt) in [(true, 2), (false, 1)] {
        for loss in [vacate(1, 2), assign(1, ["a", "a"])] {
            let state = after(opening(stateful).into_iter().chain([loss]));
            assert_eq!(state.directive(&worker(1, 2)), Some(Directive::Fenced));
            let Some(Directive::Run(plan)) = state.directive(&worker(0, 1)) else { panic!("worker 0 should run") };
            assert_eq!((plan.attempt, plan.epoch()), (attempt, None));
        }
    }
    let never_started = after(opening(true).into_iter().take(6).chain([vacate(1, 2)]));
    assert_eq!(never_started.topologies[ID].attempt, 1);
}

#[test]
fn stale_commands_are_refused() {
    let mut state = after(opening(true).into_iter().chain([vacate(1, 2)]));
    assert_eq!(state.apply(start(1, "a")), STALE);
    state.apply(start(1, "b"));
    state.apply(listening(1, 3));
    for command in [vacate(1, 2), listening(1, 2), start(1, "b"), assign(0, ["b", "a"]), finish(1, 4), finish(2, 3)] {
        assert_eq!(state.apply(command), STALE);
    }
    assert_eq!(state.apply(finish(2, 4)), Outcome::Done);
    assert_eq!(state.directive(&worker(1, 3)), Some(Directive::Stop));
}

#[test]
fn a_lagging_replica_fences_nobody() {
    for known in 0..opening(true).len() {
        assert_eq!(after(opening(true).into_iter().take(known)).directive(&worker(1, 2)), None, "after {known}");
    }
}

#[test]
fn a_kill_drains_what_runs_and_only_the_last_workers_clean_up() {
    assert!(after(opening(false).into_iter().take(6).chain([kill()])).is_gone(ID));

    let mut state = after(opening(false).into_iter().chain([vacate(1, 2), kill()]));
    assert_eq!(state.topologies[ID].plan().mode, Mode::Killed);
    let activate = Command::SetActive { topology: ID.into(), active: true };
    assert_eq!(state.apply(activate), Outcome::Refused(Refusal::Over("words".into())));
    state.apply(Command::Remove { topology: ID.into(), committed: 0, at_millis: 0 });
    assert_eq!(state.directive(&worker(0, 1)), Some(Directive::Stop));
    assert_eq!(state.directive(&worker(1, 2)), Some(Directive::Fenced));
}
