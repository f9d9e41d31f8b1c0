//! The rules for the names of topologies, components, streams and fields.

use std::collections::BTreeSet;

use crate::problems::{Findings, quoted};
use crate::{Draft, DraftComponent, Stream, limits};

pub(super) fn check_topology_name(draft: &Draft, findings: &mut Findings) {
    let fault = match draft.name.as_str() {
        "summary" => Some("it is taken by the route /api/v1/topology/summary".to_owned()),
        name => name_fault(name, &['-', '_'], "`-` and `_`"),
    };
    if let Some(fault) = fault {
        findings.refuse(draft.source.at("name"), format!("{} cannot name a topology: {fault}", quoted(&draft.name)));
    }
}

pub(super) fn check_id(component: &DraftComponent, findings: &mut Findings) {
    if let Some(fault) = name_fault(&component.id, &['-', '_', '.'], "`-`, `_` and `.`") {
        findings.refuse(component.source.at("id"), format!("{} cannot be an id: {fault}", quoted(&component.id)));
    }
}

/// These names go into file names, URLs and command lines as they are.
fn name_fault(name: &str, signs: &[char], signs_in_words: &str) -> Option<String> {
    if name.is_empty() || name.len() > limits::NAME_BYTES {
        Some(format!("it must have 1 to {} characters", limits::NAME_BYTES))
    } else if !name.chars().all(|c| c.is_ascii_alphanumeric() || signs.contains(&c)) {
        Some(format!("use only A-Z, a-z, 0-9, {signs_in_words}"))
    } else {
        ["__", "-", "."].iter().find(|start| name.starts_with(**start)).map(|start| format!("it starts with `{start}`"))
    }
}

/// Checks the streams that a component emits.
pub(super) fn check_streams(component: &DraftComponent, streams: &[Stream], findings: &mut Findings) {
    let title = component.title();
    let mut refuse = |cause: String| findings.refuse(component.source.at("options"), format!("{title} {cause}"));
    if streams.len() > limits::STREAMS {
        return refuse(format!("has {} streams; the limit is {}", streams.len(), limits::STREAMS));
    }
    if let Some(name) = first_repeat(streams.iter().map(|stream| &stream.name)) {
        refuse(format!("declares the stream {} twice", quoted(name)));
    }
    let rule = format!("a name has 1 to {} bytes and no control characters", limits::LABEL_BYTES);
    for Stream { name, fields } in streams {
        let stream = quoted(name);
        if !is_label(name) || name.starts_with("__") {
            refuse(format!("cannot name a stream {stream}: {rule}, and does not start with `__`"));
        } else if fields.len() > limits::FIELDS {
            refuse(format!("has {} fields in the stream {stream}; the limit is {}", fields.len(), limits::FIELDS));
        } else if let Some(field) = fields.iter().find(|field| !is_label(field)) {
            refuse(format!("cannot name a field {}: {rule}", quoted(field)));
        } else if let Some(field) = first_repeat(fields) {
            refuse(format!("has the field {} twice in the stream {stream}", quoted(field)));
        }
    }
}

fn is_label(name: &str) -> bool {
    (1..=limits::LABEL_BYTES).contains(&name.len()) && !name.contains(char::is_control)
}

pub(super) fn first_repeat<'a>(names: impl IntoIterator<Item = &'a String>) -> Option<&'a String> {
    let mut seen = BTreeSet::new();
    names.into_iter().find(|name| !seen.insert(*name))
}
