//! Nodes' marks, and restores.

use super::*;
use crate::Peer;

#[test]
fn a_wiped_node_inherits_its_marks_and_its_old_id_is_out_for_good() {
    let mut state = after([register("a", 1, "a:1")]);
    for command in [RosterCommand::Drain { id: 1, drained: true }, RosterCommand::Role { id: 1, voter: true }] {
        state.apply(command.into());
    }
    assert!(state.with_role(&Peer { id: 7, address: "a:1".into(), voter: false }).voter);
    state.apply(register("a", 7, "a:1"));
    assert!(!state.takes_workers("a"));
    assert_eq!(state.apply(register("a", 1, "a:1")), Outcome::Refused(Refusal::NodeRemoved));

    state.apply(RosterCommand::Started { id: 7, voter: true, log_format: 1 }.into());
    assert_eq!(state.marks("a").voter, None);
}

#[test]
fn nodes_that_swap_addresses_stay_members() {
    let swapped = [("a", 1, "a:1"), ("b", 2, "b:1"), ("a", 1, "b:1"), ("b", 2, "a:1")];
    assert_eq!(after(swapped.map(|(name, id, peer)| register(name, id, peer))).members.len(), 2);
}

#[test]
fn a_stopping_node_gives_up_its_workers_and_takes_none_until_it_starts() {
    let mut state = after(opening(true));
    let member = state.members["b"].clone();
    state.apply(RosterCommand::Stopping { id: member.id, at_millis: 0 }.into());
    assert_eq!((state.directive(&worker(1, 2)), state.takes_workers("b")), (Some(Directive::Fenced), false));
    assert!(matches!(state.directive(&worker(0, 1)), Some(Directive::Run(_))));
    state.apply(Command::Register(member));
    assert!(state.takes_workers("b"));
}

#[test]
fn a_restore_takes_effect_whole_and_under_new_ids() {
    let steps = |request| after(opening(true)).into_restore(request, 9000);
    let [stage, finish] = steps("first").try_into().unwrap();
    let mut state = after([register("c", 3, "c:1"), stage, steps("second").remove(0)]);
    assert_eq!((state.apply(finish), state.topologies.len()), (STALE, 0));

    steps("third").into_iter().for_each(|step| assert_eq!(state.apply(step), Outcome::Done));
    assert_eq!(Vec::from_iter(state.topologies.keys().chain(state.members.keys())), ["words-2-9", "c"]);
    assert_eq!(state.directive(&worker(0, 1)), Some(Directive::Fenced));
    assert_eq!(state.apply(steps("fourth").remove(0)), Outcome::Refused(Refusal::NotEmpty));
}
