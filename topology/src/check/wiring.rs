//! Validates the subscriptions: their ends, streams, fields and groupings.

use std::collections::{BTreeMap, BTreeSet};

use super::component::{Part, Parts};
use super::names::first_repeat;
use crate::problems::{Findings, listed, quoted};
use crate::{DraftEdge, Edge, Grouping, Role, Source, Stream};

pub(super) fn check(given: &[DraftEdge], parts: &Parts<'_>, findings: &mut Findings) -> Vec<Edge> {
    let mut subscriptions = BTreeSet::new();
    let mut direct = BTreeMap::new();
    for given @ DraftEdge { edge, source } in given {
        check_edge(given, parts, findings);
        let is_direct = edge.grouping == Grouping::Direct;
        if !subscriptions.insert((&edge.from, &edge.stream, &edge.to)) {
            findings.refuse(source, format!("{} reads {} twice", quoted(&edge.to), stream_title(edge)));
        } else if *direct.entry((&edge.from, &edge.stream)).or_insert(is_direct) != is_direct {
            let stream = stream_title(edge);
            let cause = format!("{stream} is read both with DIRECT and with another grouping; use two streams");
            findings.refuse(source.at("grouping"), cause);
        }
    }
    // A bolt that a misspelt `to` was meant for is not a second mistake.
    let targets_known = given.iter().all(|given| parts.contains_key(given.edge.to.as_str()));
    for bolt in parts.values().filter(|part| part.given.role == Role::Bolt) {
        let inputs: Vec<&DraftEdge> = given.iter().filter(|given| given.edge.to == bolt.given.id).collect();
        if inputs.is_empty() && targets_known {
            let cause = format!("{} has no input; add a stream to it or remove it", bolt.given.title());
            findings.refuse(&bolt.given.source, cause);
        }
        // The key of Flux's word counter comes from its senders' fields.
        if inputs.iter().all(|input| parts.get(input.edge.from.as_str()).is_some_and(|from| from.described)) {
            check_keyed(bolt, bolt.component.tasks, &inputs, findings);
        }
        if targets_known && !inputs.is_empty() {
            check_named_inputs(bolt, &inputs, findings);
        }
    }
    given.iter().map(|given| Edge { grouping: plain_grouping(&given.edge), ..given.edge.clone() }).collect()
}

/// As in Storm, grouping by no fields is the global grouping.
fn plain_grouping(edge: &Edge) -> Grouping {
    match &edge.grouping {
        Grouping::Fields(fields) if fields.is_empty() => Grouping::Global,
        other => other.clone(),
    }
}

pub(super) fn stream_title(edge: &Edge) -> String {
    format!("the stream {} of {}", quoted(&edge.stream), quoted(&edge.from))
}

fn check_edge(given @ DraftEdge { edge, source }: &DraftEdge, parts: &Parts<'_>, findings: &mut Findings) {
    let [from, to] = [("from", &edge.from), ("to", &edge.to)].map(|(key, id)| {
        let part = parts.get(id.as_str());
        if part.is_none() {
            findings.unknown(source.at(key), "unknown component", id, parts.keys().copied());
        }
        part
    });
    if let Some(spout) = to.filter(|to| to.given.role == Role::Spout) {
        findings.refuse(source.at("to"), format!("{} cannot read a stream; only bolts do", spout.given.title()));
    }
    let Some(from) = from.filter(|from| from.described) else { return };
    let streams = &from.component.streams;
    match streams.iter().find(|stream| stream.name == edge.stream) {
        Some(stream) => check_fields(given, stream, to, findings),
        None if streams.is_empty() => {
            findings.refuse(source.at("from"), format!("{} emits nothing to read", from.given.title()));
        }
        None => {
            let start = format!("{} has no stream", from.given.title());
            let names = streams.iter().map(|stream| stream.name.as_str());
            findings.unknown(source.at("grouping").at("streamId"), &start, &edge.stream, names);
        }
    }
}

/// Checks that a stream has the fields that it is grouped by and that its reader uses.
fn check_fields(given: &DraftEdge, stream: &Stream, reader: Option<&Part<'_>>, findings: &mut Findings) {
    let edge = &given.edge;
    let fields: BTreeSet<&String> = stream.fields.iter().collect();
    let require = |field: &String, source: &Source, findings: &mut Findings| {
        if !fields.contains(field) {
            let start = format!("{} has no field", stream_title(edge));
            findings.unknown(source, &start, field, stream.fields.iter().map(String::as_str));
        }
    };
    if let Grouping::Fields(key) | Grouping::PartialKey(key) = &edge.grouping {
        let args = given.source.at("grouping").at("args");
        key.iter().for_each(|field| require(field, args, findings));
        if let Some(field) = first_repeat(key) {
            findings.refuse(args, format!("the grouping names the field {} twice", quoted(field)));
        }
        if edge.grouping == Grouping::PartialKey(Vec::new()) {
            findings.refuse(args, "PARTIAL_KEY needs the fields of its key in `args`");
        }
    }
    if let Some(reader) = reader {
        for read in reader.reads(&edge.from) {
            require(&read.field, reader.given.source.at("options").at(&read.option), findings);
        }
    }
}

fn check_named_inputs(bolt: &Part<'_>, inputs: &[&DraftEdge], findings: &mut Findings) {
    let (title, named) = (bolt.given.title(), &bolt.description.inputs);
    let senders = || inputs.iter().map(|input| input.edge.from.as_str());
    if let Some(missing) = named.iter().find(|named| senders().all(|sender| sender != named.component)) {
        let source = bolt.given.source.at("options").at(&missing.option);
        findings.unknown(source, &format!("{title} has no input from"), &missing.component, senders());
    } else if bolt.description.named_inputs_only {
        let names = || named.iter().map(|named| &named.component);
        for other in inputs.iter().filter(|input| names().all(|name| *name != input.edge.from)) {
            findings.refuse(other.source.at("from"), format!("{title} reads only {}", listed(names())));
        }
    }
}

/// Finds the bolts that would be refused a second task, so that a rebalance can refuse it too.
pub(super) fn mark_indivisible(given: &[DraftEdge], parts: &mut Parts<'_>) {
    for bolt in parts.values_mut() {
        let inputs: Vec<&DraftEdge> = given.iter().filter(|given| given.edge.to == bolt.given.id).collect();
        let mut findings = Findings::default();
        check_keyed(bolt, 2, &inputs, &mut findings);
        bolt.component.traits.indivisible = findings.count() > 0;
    }
}

/// A keyed bolt gives wrong results unless tuples with equal keys meet in one task.
fn check_keyed(bolt: &Part<'_>, tasks: u32, inputs: &[&DraftEdge], findings: &mut Findings) {
    let key_of = |input: &DraftEdge| bolt.key(&input.edge.from);
    let (Some(first), 2..) = (inputs.first().filter(|first| key_of(first).is_some()), tasks) else { return };
    // Which parts of the key choose the task, if nothing else does.
    let hashed_parts = |input: &DraftEdge| match plain_grouping(&input.edge) {
        Grouping::Global => Some(Vec::new()),
        Grouping::Fields(fields) => {
            fields.iter().map(|field| key_of(input)?.iter().position(|part| part == field)).collect()
        }
        _ => None,
    };
    let title = bolt.given.title();
    if let Some(input) = inputs.iter().find(|input| hashed_parts(input).is_none()) {
        let (keeps, grouping) = match key_of(input).map_or(&[][..], Vec::as_slice) {
            [] => ("one result".to_owned(), "GLOBAL".to_owned()),
            key => (format!("results by {}", listed(key)), format!("FIELDS on {}", listed(key))),
        };
        let from = quoted(&input.edge.from);
        let cause =
            format!("{title} keeps {keeps} and has {tasks} tasks, so group its input from {from} with {grouping}");
        findings.refuse(input.source.at("grouping"), cause);
    } else if let Some(input) = inputs.iter().find(|input| hashed_parts(input) != hashed_parts(first)) {
        let (one, other) = (quoted(&first.edge.from), quoted(&input.edge.from));
        let cause = format!(
            "{title} has {tasks} tasks, so its inputs from {one} and {other} need the same grouping, \
             with the same fields in the same order, for equal keys to meet"
        );
        findings.refuse(input.source.at("grouping"), cause);
    }
}
