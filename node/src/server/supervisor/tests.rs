//! Stories of a supervisor, with events and the clock in the test's hands.

use gale_raft::state::{ClusterState, Facts, Member, Piece, Share};
use gale_topology::{Component, Placement, WorkerSlot};

use super::reconciler::{FIRST_PAUSE, GRACE, START_LIMIT, STEADY};
use super::*;
use crate::server::{RETRY, fixtures};

const PID: u32 = 100;

struct Story {
    state: ClusterState,
    supervisor: Supervisor,
    now: Instant,
    id: String,
}

impl Story {
    /// One worker is assigned to this supervisor's node.
    fn assigned() -> Self {
        let mut state = fixtures::cluster(&["here", "there"]);
        let id = fixtures::submit(&mut state, fixtures::submission("words", 1));
        let supervisor = Supervisor::new(state.members["here"].clone(), BTreeSet::new());
        let mut story = Self { state, supervisor, now: Instant::now(), id };
        story.assign("here");
        story
    }

    fn running() -> (Self, WorkerId) {
        let mut story = Self::assigned();
        let worker = story.launch();
        fixtures::listen(&mut story.state, &worker);
        (story, worker)
    }

    fn assign(&mut self, node: &str) {
        let record = &self.state.topologies[&self.id];
        let placement =
            Placement { workers: vec![WorkerSlot { node: node.into(), executors: record.topology().executors() }] };
        self.state.apply(Command::Assign { topology: self.id.clone(), replaces: record.revision, placement });
    }

    fn after(&mut self, time: Duration) -> Vec<Action> {
        self.now += time;
        self.supervisor.decide(&self.state, self.now)
    }

    fn next(&mut self) -> Vec<Action> {
        self.after(Duration::ZERO)
    }

    fn launch(&mut self) -> WorkerId {
        assert!(matches!(self.next()[..], [Action::Launch { index: 0, .. }]));
        let worker = fixtures::start(&mut self.state, &self.id, 0);
        assert_eq!(self.next(), []);
        self.supervisor.handle(Event::Running { worker: worker.clone(), pid: PID }, self.now);
        worker
    }

    fn exit(&mut self, worker: &WorkerId) {
        self.supervisor.handle(Event::Exited { worker: worker.clone(), cause: "boom".into() }, self.now);
    }

    fn crash(&mut self, worker: WorkerId) {
        self.exit(&worker);
        assert_eq!(self.next(), [Action::Vacate { worker: worker.clone(), cause: "boom".into() }]);
        self.state.apply(Command::Vacate { worker: worker.clone(), cause: "boom".into(), at_millis: 0 });
        self.supervisor.handle(Event::Vacated(worker), self.now);
    }
}

#[test]
fn a_crashed_worker_restarts_at_once_then_ever_later_until_it_runs_steadily() {
    let (mut story, worker) = Story::running();
    story.crash(worker);
    for pause in [FIRST_PAUSE, FIRST_PAUSE * 2, FIRST_PAUSE * 4] {
        let worker = story.launch();
        story.crash(worker);
        assert_eq!(story.after(pause - Duration::from_millis(1)), []);
        story.now += Duration::from_millis(1);
    }
    let worker = story.launch();
    story.now += STEADY;
    story.crash(worker);
    assert_eq!(story.launch().incarnation, 6);
}

#[test]
fn a_worker_that_has_seen_a_new_checkpoint_restarts_at_once() {
    let (mut story, mut worker) = Story::running();
    for number in 1..=3 {
        story.next();
        let (facts, piece) = (Facts { number, ..Default::default() }, Piece { hash: [0; 32], size: 0 });
        let (topology, shares) = (story.id.clone(), vec![Share { piece, full: true }]);
        story.state.apply(Command::Checkpoint { topology, attempt: 1, epoch: worker.incarnation, facts, shares });
        story.next();
        story.crash(worker);
        worker = story.launch();
        fixtures::listen(&mut story.state, &worker);
    }
}

#[test]
fn a_worker_gets_its_declared_memory_only_if_all_of_its_executors_declare_some() {
    for (bolt, mebibytes) in [(50.0, 3 * 100 + 50 + 256), (0.0, 8000)] {
        let mut story = Story::assigned();
        let declare = |component: &mut Component| component.memory = if component.id == "b" { bolt } else { 100.0 };
        story.id = fixtures::submit(&mut story.state, fixtures::submission_with("sized", 1, declare));
        story.assign("here");
        assert_eq!(limits::Limits::of(&story.state.topologies[&story.id], 0, 10_000.0).memory, mebibytes << 20);
    }
}

#[test]
fn a_refused_command_is_tried_again_after_a_pause() {
    let mut story = Story::assigned();
    assert_eq!(story.next().len(), 1);
    story.supervisor.handle(Event::Refused((story.id.clone(), 0)), story.now);
    assert_eq!(story.next(), []);
    story.now += RETRY;
    story.launch();
}

#[test]
fn a_restarted_node_keeps_a_survivor_even_while_its_replica_lags_and_replaces_a_casualty() {
    let (mut story, worker) = Story::running();
    story.supervisor = Supervisor::new(story.state.members["here"].clone(), [story.id.clone()].into());
    story.supervisor.handle(Event::Running { worker: worker.clone(), pid: PID }, story.now);
    assert_eq!(story.supervisor.decide(&ClusterState::default(), story.now + START_LIMIT), []);
    assert_eq!(story.after(START_LIMIT), []);

    story.supervisor = Supervisor::new(story.state.members["here"].clone(), [story.id.clone()].into());
    assert!(matches!(&story.next()[..], [Action::Vacate { worker: lost, .. }] if *lost == worker));
}

#[test]
fn a_node_with_the_name_of_another_leaves_its_seats_alone() {
    let (mut story, _) = Story::running();
    story.supervisor = Supervisor::new(Member { id: 9, ..story.state.members["here"].clone() }, BTreeSet::new());
    assert_eq!(story.next(), []);
}

#[test]
fn a_replaced_worker_is_killed_before_its_seat_is_filled_again() {
    let (mut story, worker) = Story::running();
    story.assign("there");
    story.assign("here");
    assert_eq!(story.next(), [Action::Kill { pid: PID }]);
    assert_eq!(story.next(), []);
    story.exit(&worker);
    story.launch();
}

#[test]
fn a_worker_that_never_says_hello_is_killed() {
    let mut story = Story::assigned();
    let worker = story.launch();
    assert_eq!(story.after(START_LIMIT), [Action::Kill { pid: PID }]);
    story.exit(&worker);
    assert!(matches!(&story.next()[..], [Action::Vacate { cause, .. }] if cause.contains("did not report")));
}

#[test]
fn a_removed_topology_has_time_to_clean_up_and_its_folder_goes_last() {
    let (mut story, worker) = Story::running();
    story.state.apply(Command::Remove { topology: story.id.clone(), committed: 0, at_millis: 0 });
    assert_eq!(story.next(), []);
    assert_eq!(story.after(GRACE), [Action::Kill { pid: PID }]);
    story.exit(&worker);
    assert_eq!(story.next(), [Action::Discard { topology: story.id.clone() }]);
    assert_eq!(story.next(), []);
}

#[test]
fn a_stopping_node_asks_then_kills_and_starts_nothing() {
    let (mut story, worker) = Story::running();
    story.supervisor.stop();
    assert_eq!(story.next(), [Action::Terminate { pid: PID }]);
    assert_eq!(story.after(GRACE), [Action::Kill { pid: PID }]);
    story.exit(&worker);
    assert_eq!(story.next(), []);
    assert!(!story.supervisor.has_processes());
}
