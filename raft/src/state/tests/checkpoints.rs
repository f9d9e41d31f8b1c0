//! Checkpoints, failed topologies, and what a kill keeps.

use gale_topology::Executor;

use super::*;

const NEXT_ID: &str = "words-2-7";

/// For the workers of [`opening`]. Each blob is as long as the checkpoint's number.
pub(super) fn checkpoint(number: u64, full: [bool; 2]) -> Command {
    let facts = Facts { number, stateful: ["lines".into()].into(), ..Default::default() };
    let shares = full.map(|full| Share { piece: Piece { hash: [0; 32], size: number }, full }).into();
    Command::Checkpoint { topology: ID.into(), attempt: 1, epoch: 3, facts, shares }
}

fn saved_and(commands: impl IntoIterator<Item = Command>) -> ClusterState {
    after(opening(true).into_iter().chain([checkpoint(1, [true; 2])]).chain(commands))
}

fn remove(committed: u64) -> Command {
    Command::Remove { topology: ID.into(), committed, at_millis: 1000 }
}

fn fail() -> Command {
    let (topology, cause, figures) = (ID.into(), "boom".into(), Arc::default());
    Command::Fail { topology, attempt: 1, cause, figures, committed: 0, at_millis: 0 }
}

fn resubmit(origin: Origin, stateful: bool) -> Command {
    let Command::Submit { submission, active, .. } = submit("again", stateful) else { unreachable!() };
    Command::Submit { submission, active, origin }
}

fn savepoint(stateful: &str) -> Origin {
    let facts = Facts { number: 9, stateful: [stateful.into()].into(), ..Default::default() };
    let chains = vec![vec![Piece { hash: [1; 32], size: 99 }]];
    Origin::Savepoint(Arc::new(Checkpoint { facts, chains, ..Default::default() }))
}

fn last<'a>(state: &'a ClusterState, id: &str) -> &'a Checkpoint {
    state.topologies[id].checkpoint.as_ref().unwrap()
}

fn sizes(state: &ClusterState) -> Vec<u64> {
    state.pieces().map(|piece| piece.size).collect()
}

#[test]
fn each_chain_reaches_back_to_its_last_full_blob() {
    let state = saved_and([checkpoint(2, [false, false]), checkpoint(3, [false, true])]);
    assert_eq!((sizes(&state), state.topologies[ID].plan().checkpoint), (vec![1, 2, 3, 3], 3));
}

#[test]
fn changes_need_a_chain_with_room() {
    assert_eq!(after(opening(true)).apply(checkpoint(1, [true, false])), STALE);
    let longest = LONGEST_CHAIN as u64;
    let mut state = saved_and((2..=longest).map(|number| checkpoint(number, [false, true])));
    assert_eq!(state.apply(checkpoint(longest + 1, [false, true])), STALE);
    assert_eq!(state.apply(checkpoint(longest + 1, [true, false])), Outcome::Done);
}

#[test]
fn only_the_next_checkpoint_of_the_present_attempt_and_workers_completes() {
    for number in [1, 3] {
        assert_eq!(saved_and([]).apply(checkpoint(number, [true; 2])), STALE);
    }
    let roll_back = Command::RollBack { topology: ID.into(), attempt: 1, cause: "boom".into() };
    assert_eq!(saved_and([roll_back]).apply(checkpoint(2, [true; 2])), STALE);

    let mut state = saved_and([vacate(1, 2), start(1, "b"), listening(1, 3)]);
    for (in_attempt, in_epoch, outcome) in [(1, 4, STALE), (2, 3, STALE), (2, 4, Outcome::Done)] {
        let mut command = checkpoint(2, [true; 2]);
        if let Command::Checkpoint { attempt, epoch, .. } = &mut command {
            (*attempt, *epoch) = (in_attempt, in_epoch);
        }
        assert_eq!(state.apply(command), outcome);
    }
}

#[test]
fn a_failed_topology_is_placed_anew_and_owns_its_chains_only_with_the_same_executors() {
    let switch = |active| Command::SetActive { topology: ID.into(), active };
    let mut state = saved_and([fail()]);
    assert_eq!(state.apply(switch(false)), Outcome::Refused(Refusal::Over("words".into())));
    (0..2).for_each(|_| assert_eq!(state.apply(switch(true)), Outcome::Done));
    let record = &state.topologies[ID];
    assert_eq!((&record.status, record.attempt, record.checkpoint_number()), (&Status::Active, 2, 1));
    assert_eq!((record.seats.len(), &record.figures), (0, &None));
    assert_eq!(state.directive(&worker(0, 1)), Some(Directive::Fenced));

    assert_eq!(state.apply(assign(2, ["b", "b"])), Outcome::Done);
    let mut placement = state.topologies[ID].placement.clone();
    assert!(last(&state, ID).is_made_by(&placement));
    placement.workers[0].executors.push(Executor { component: "lines".into(), tasks: 1..2 });
    assert!(!last(&state, ID).is_made_by(&placement));
}

#[test]
fn a_kill_keeps_managed_state_unless_the_topology_had_finished() {
    for (committed, commits) in [(0, true), (1, false)] {
        let state = saved_and([kill(), remove(committed)]);
        let kept = &state.kept["words"];
        assert_eq!((kept.checkpoint.commits, kept.until_millis), (commits, 1000 + 7 * 86_400_000));
        assert_eq!(sizes(&state), [1, 1]);
    }
    assert_eq!(saved_and([fail(), kill()]).kept.len(), 1);
    assert!(saved_and([finish(1, 3), kill()]).kept.is_empty());

    let mut positions_only = checkpoint(2, [true; 2]);
    if let Command::Checkpoint { facts, .. } = &mut positions_only {
        facts.stateful.clear();
    }
    assert!(saved_and([positions_only, remove(0)]).kept.is_empty());
    assert!(sizes(&saved_and([remove(0), Command::Expire { topology: ID.into() }])).is_empty());
}

#[test]
fn a_name_with_kept_state_must_say_what_becomes_of_it() {
    let mut state = saved_and([remove(0)]);
    assert_eq!(state.apply(resubmit(Origin::Unstated, true)), Outcome::Refused(Refusal::StateKept("words".into())));
    assert!(sizes(&saved_and([remove(0), resubmit(Origin::Fresh, true)])).is_empty());

    assert_eq!(state.apply(resubmit(Origin::Resume, true)), Outcome::Submitted { id: NEXT_ID.into() });
    assert_eq!((sizes(&state), state.topologies[NEXT_ID].plan().checkpoint), (vec![1, 1], 0));
    assert!(last(&state, NEXT_ID).makers.is_empty());

    let nothing = ClusterState::default().apply(resubmit(Origin::Resume, true));
    assert_eq!(nothing, Outcome::Refused(Refusal::NothingKept("words".into())));
}

#[test]
fn a_topology_that_never_gets_going_leaves_the_kept_state_as_it_was() {
    let kill_next = Command::Kill { topology: NEXT_ID.into(), wait: Duration::ZERO, at_millis: 0 };
    for origin in [Origin::Resume, savepoint("lines")] {
        let state = saved_and([remove(0), resubmit(origin, true), kill_next.clone()]);
        assert_eq!((state.kept.len(), sizes(&state)), (1, vec![1, 1]));
    }
}

#[test]
fn state_that_would_be_dropped_is_refused_by_name() {
    let mut state = saved_and([remove(0)]);
    let before = state.clone();
    let lacking = Refusal::StateWithoutComponent("`count`".into());
    assert_eq!(state.apply(resubmit(savepoint("count"), true)), Outcome::Refused(lacking));
    assert_eq!(state.apply(resubmit(Origin::Resume, false)), Outcome::Refused(Refusal::NoCheckpoints("words".into())));
    assert_eq!(state, before);
}

#[test]
fn a_submit_that_is_refused_its_function_leaves_the_kept_state() {
    let serving = |name: &str, origin| {
        let Command::Submit { submission, active, .. } = submit(name, true) else { unreachable!() };
        let mut topology = Topology { name: name.into(), ..submission.spec.topology().clone() };
        topology.components[0].type_name = Some("drpc".into());
        topology.components[0].options.insert("function".into(), "lookup".into());
        let submission = Submission { spec: Spec::new(&topology).unwrap(), ..Submission::clone(&submission) };
        Command::Submit { submission: Arc::new(submission), active, origin }
    };
    let mut state = saved_and([remove(0), serving("other", Origin::Unstated)]);
    let taken = Refusal::FunctionTaken { function: "lookup".into(), by: "other".into() };
    assert_eq!(state.apply(serving("words", Origin::Resume)), Outcome::Refused(taken));
    assert_eq!((state.kept.len(), sizes(&state)), (1, vec![1, 1]));
}
