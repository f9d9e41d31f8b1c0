//! The steps of a change, in order and out of it.

use gale_wire::api::ChangeKind;

use super::checkpoints::checkpoint;
use super::*;

fn intent(request: &str, stateful: bool) -> Intent {
    let Command::Submit { submission, .. } = submit(request, stateful) else { unreachable!() };
    let (summary, wait, dropped) = Default::default();
    Intent { kind: ChangeKind::Update, summary, submission, method: Method::InPlace, wait, dropped, at_millis: 0 }
}

fn step(version: u32, step: Step) -> Command {
    Command::Change { topology: ID.into(), version, step }
}

fn begin(version: u32, intent: Intent) -> Command {
    step(version, Step::Begin(Arc::new(intent)))
}

fn abandon(version: u32) -> Command {
    step(version, Step::Abandon { cause: "boom".into(), carried: Arc::default() })
}

/// The only worker of the next generation.
fn heir() -> WorkerId {
    WorkerId { generation: 1, ..worker(0, 3) }
}

/// From a running topology with a checkpoint to version 2 on trial.
fn update(intent: Intent) -> Vec<Command> {
    let placement = Placement { workers: vec![WorkerSlot { node: "b".into(), executors: Vec::new() }] };
    let change = [
        checkpoint(1, [true; 2]),
        begin(2, intent),
        step(2, Step::Place { replaces: None, placement, on_standby: true }),
        Command::Start { topology: ID.into(), generation: 1, index: 0, node: "b".into(), at_millis: 0 },
        Command::Listening { worker: heir(), pid: 200, port: 6701 },
        step(2, Step::Drain),
        step(2, Step::Switch { attempt: 1, committed: 1, carried: Arc::default() }),
    ];
    opening(true).into_iter().chain(change).collect()
}

fn mode(state: &ClusterState, worker: &WorkerId) -> Option<Mode> {
    if let Some(Directive::Run(plan)) = state.directive(worker) { Some(plan.mode) } else { None }
}

#[test]
fn each_step_counts_once_and_every_stage_can_be_stored() {
    for last in [step(2, Step::Conclude), abandon(2)] {
        let mut state = ClusterState::default();
        for command in update(intent("new", true)).into_iter().chain([last]) {
            assert!(!matches!(state.apply(command.clone()), Outcome::Refused(_)), "{command:?}");
            let stored: ClusterState = frame::decode(&frame::encode(&state).unwrap()).unwrap();
            state.apply(command.clone());
            assert_eq!(state, stored, "{command:?}");
        }
        assert!(!state.topologies[ID].is_changing());
    }
}

#[test]
fn the_new_workers_wait_while_the_old_ones_drain_and_one_entry_switches() {
    let mut commands = update(intent("new", true));
    let [drain, switch] = [commands.remove(commands.len() - 2), commands.pop().unwrap()];
    let mut state = after(commands);
    assert_eq!((mode(&state, &worker(0, 1)), state.directive(&heir())), (Some(Mode::Active), Some(Directive::StandBy)));
    assert_eq!(state.apply(switch.clone()), STALE);
    assert_eq!(state.apply(begin(3, intent("other", true))), Outcome::Refused(Refusal::Changing("words".into())));

    state.apply(drain);
    assert_eq!((mode(&state, &worker(0, 1)), state.directive(&heir())), (Some(Mode::Killed), Some(Directive::StandBy)));
    assert_eq!((state.apply(abandon(2)), state.topologies[ID].version()), (STALE, 1));

    state.apply(switch);
    assert_eq!((state.directive(&worker(0, 1)), mode(&state, &heir())), (Some(Directive::Fenced), Some(Mode::Active)));
    let record = &state.topologies[ID];
    let saved = record.checkpoint.as_ref().unwrap();
    assert_eq!((record.version(), record.attempt, saved.facts.number, saved.commits), (2, 2, 1, false));
    assert_eq!(state.apply(checkpoint(2, [true; 2])), STALE);
}

#[test]
fn dropping_state_needs_consent_and_a_failed_version_gives_it_back() {
    let mut state = after(opening(true).into_iter().chain([checkpoint(1, [true; 2])]));
    let refusal = Refusal::StateWouldBeLost(vec!["lines".into()]);
    assert_eq!(state.apply(begin(2, intent("new", false))), Outcome::Refused(refusal));

    let mut state = after(update(Intent { dropped: ["lines".into()].into(), ..intent("new", true) }));
    assert!(state.topologies[ID].checkpoint.as_ref().unwrap().dropped.contains("lines"));
    let shares = vec![Share { piece: Piece { hash: [2; 32], size: 2 }, full: true }];
    let facts = Facts { number: 2, ..Default::default() };
    assert_eq!(state.apply(Command::Checkpoint { topology: ID.into(), attempt: 2, epoch: 3, facts, shares }), STALE);

    state.apply(abandon(2));
    let record = &state.topologies[ID];
    let saved = record.checkpoint.as_ref().unwrap();
    assert_eq!((&*record.submission.request, record.version(), record.seats.len()), ("r", 1, 0));
    assert!(saved.dropped.is_empty() && saved.facts.stateful.contains("lines"));
    assert_eq!(state.directive(&heir()), Some(Directive::Fenced));
}

#[test]
fn a_kill_calls_a_change_off() {
    let state = after(update(intent("new", true)).into_iter().take(13).chain([kill()]));
    assert_eq!(state.directive(&heir()), Some(Directive::Fenced));
    assert_eq!(state.topologies[ID].changes.history.sound().count(), 1);
}

#[test]
fn routine_changes_do_not_push_the_codes_versions_out_of_the_history() {
    let mut state = after(update(intent("new", true)).into_iter().chain([step(2, Step::Conclude)]));
    for version in 3..100 {
        let routine =
            Intent { kind: ChangeKind::Autoscale, method: Method::Live, ..intent(&version.to_string(), true) };
        state.apply(begin(version, routine));
        assert_eq!(state.apply(step(version, Step::Conclude)), Outcome::Done);
    }
    let record = &state.topologies[ID];
    assert_eq!((record.version(), record.changes.history.iter().count()), (99, 16));
    assert_eq!(record.changes.history.previous().unwrap().submission.request, "r");
}
