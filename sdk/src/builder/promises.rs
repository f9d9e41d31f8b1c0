//! What a component's type and listed state say about it, so that its author need not.

use std::collections::BTreeSet;

use gale_dataplane::{Survey, catch_panic};
use gale_topology::{Description, FieldUse, InputUse, Traits};

use crate::{Bolt, Error, KeyFields, Result, Spout, States};

pub(super) fn of_spout<S: Spout>(make: impl Fn() -> S) -> Result<Description> {
    let Survey { rewinds, has_state, .. } = catch_panic(|| Ok(States::survey(|states| make().state(states))))?;
    if has_state && !rewinds {
        return Err(Error::new("it lists state, which is saved only for a spout that is `Rewindable`").without_place());
    }
    Ok(Description { traits: Traits { rewinds, stateful: has_state, ..Traits::default() }, ..Description::default() })
}

pub(super) fn of_bolt<B: Bolt>(make: impl Fn() -> B) -> Result<Description> {
    let survey = catch_panic(|| Ok(States::survey(|states| make().state(states))))?;
    let stateful = survey.has_state || survey.two_phase;
    let traits = Traits {
        stateful,
        // A type with no size has nowhere to keep anything.
        restorable: stateful || size_of::<B>() == 0,
        // It is taken for a sink until it declares a stream.
        repeats_output: !survey.two_phase,
        event_time: survey.event_time,
        ..Traits::default()
    };
    Ok(Description { traits, ..describe_keys(&survey.keys) })
}

/// With several keys, the input can be grouped only by the fields that all of them have.
fn describe_keys(keys: &[KeyFields]) -> Description {
    let Some(first) = keys.first() else { return Description::default() };
    let is_shared = |name: &String| keys.iter().all(|key| key.names().contains(name));
    let shared = |names: &[String]| {
        names.iter().zip(first.names()).filter(|(_, usual)| is_shared(usual)).map(|(name, _)| name.clone()).collect()
    };
    let read = |field: &String| FieldUse { option: "state".into(), field: field.clone() };
    let in_every_input = keys.iter().filter(|key| key.exceptions().is_empty()).flat_map(KeyFields::names);
    let exceptions = first.exceptions().iter().map(|(component, names)| InputUse {
        reads: names.iter().map(read).collect(),
        key: Some(shared(names)),
        ..InputUse::of(component)
    });
    Description {
        key: Some(shared(first.names())),
        reads: in_every_input.collect::<BTreeSet<_>>().into_iter().map(read).collect(),
        inputs: exceptions.collect(),
        ..Description::default()
    }
}
