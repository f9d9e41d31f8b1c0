//! Traces each event-time field upstream to where it first exists, which is where its watermarks start.

use std::collections::{BTreeMap, BTreeSet};

use super::component::{Part, Parts};
use super::wiring::stream_title;
use crate::problems::{Findings, listed, quoted};
use crate::{Edge, Role, Topology};

/// What has been found out so far. Each key starts with a component's id.
#[derive(Default)]
struct Times {
    /// The time field of each stream on the way.
    carried: BTreeMap<(String, String), String>,
    origins: BTreeSet<(String, String)>,
    /// The fields that are read from bolts which pass on a watermark of their own.
    read: BTreeSet<(String, String)>,
}

pub(super) fn trace(topology: &mut Topology, parts: &Parts<'_>, findings: &mut Findings) {
    let looping: BTreeSet<String> = topology.loops().into_iter().flatten().collect();
    let mut times = Times::default();
    for bolt in parts.values().filter(|part| part.component.traits.event_time) {
        let (title, options) = (bolt.given.title(), bolt.given.source.at("options"));
        let upstream = topology.upstream_of(&bolt.given.id);
        if let Some(id) = upstream.into_iter().find(|id| looping.contains(*id)) {
            let cause = format!(
                "{title} uses event time in or after the loop through {}, where watermarks cannot advance; \
                 use processing time, or move it before the loop",
                quoted(id)
            );
            findings.refuse(&bolt.given.source, cause);
            continue;
        }
        for edge in inputs(topology, bolt) {
            match bolt.time(&edge.from) {
                Some(time) => {
                    if let Err(cause) = times.follow(edge, &time.field, topology, parts) {
                        findings.refuse(options.at(&time.option), format!("{title}: {cause}"));
                    }
                }
                None => {
                    let from = quoted(&edge.from);
                    let cause = format!("{title} uses event time, so name the time field of its input from {from}");
                    findings.refuse(&bolt.given.source, cause);
                }
            }
        }
    }
    for component in &mut topology.components {
        let origins = times.origins.iter().filter(|(id, _)| *id == component.id);
        component.time_fields = origins.map(|stream| (stream.1.clone(), times.carried[stream].clone())).collect();
        let read = times.read.iter().filter(|(id, _)| *id == component.id);
        component.times_read = read.map(|(_, field)| field.clone()).collect();
    }
}

fn inputs<'t>(topology: &'t Topology, bolt: &Part<'_>) -> impl Iterator<Item = &'t Edge> {
    topology.edges.iter().filter(|edge| edge.to == bolt.given.id)
}

impl Times {
    fn follow(&mut self, edge: &Edge, field: &String, topology: &Topology, parts: &Parts<'_>) -> Result<(), String> {
        let has_field = |edge: &Edge| {
            let stream = parts.get(edge.from.as_str()).and_then(|from| from.stream(&edge.stream));
            stream.is_some_and(|stream| stream.fields.contains(field))
        };
        let mut edges = vec![edge];
        while let Some(edge) = edges.pop() {
            let Some(sender) = parts.get(edge.from.as_str()) else { continue };
            let starts_here = check_emitted(sender, field)? || sender.description.computes.contains(field);
            if sender.component.traits.event_time {
                self.read.insert((edge.from.clone(), field.clone()));
                continue;
            }
            let stream = (edge.from.clone(), edge.stream.clone());
            match self.carried.insert(stream.clone(), field.clone()) {
                Some(other) if other == *field => {}
                Some(other) => {
                    let (stream, both) = (stream_title(edge), listed([&other, field]));
                    return Err(format!("{stream} has one watermark, so it cannot have the two time fields {both}"));
                }
                None if sender.given.role == Role::Bolt && !starts_here && inputs(topology, sender).all(has_field) => {
                    edges.extend(inputs(topology, sender));
                }
                None => _ = self.origins.insert(stream),
            }
        }
        Ok(())
    }
}

/// Says whether the sender holds tuples back, and refuses a field that it may then emit in any order.
fn check_emitted(sender: &Part<'_>, field: &String) -> Result<bool, String> {
    let Some(times) = &sender.description.emits_times else { return Ok(false) };
    if times.contains(field) {
        return Ok(true);
    }
    let advice = if times.is_empty() { "processing time".to_owned() } else { format!("one of {}", listed(times)) };
    let (sender, field) = (sender.given.title(), quoted(field));
    Err(format!("{sender} holds tuples back, so its {field} would come late as an event time; use {advice}"))
}
