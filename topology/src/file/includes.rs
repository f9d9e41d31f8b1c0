//! Merges the files named by `includes` into a topology file, as Flux does.

use std::collections::HashMap;
use std::collections::btree_map::Entry;
use std::mem::{discriminant, take};

use serde_json::Value;

use super::filter::Filter;
use crate::keys::Shape;
use crate::problems::{Findings, quoted};
use crate::source::Content;
use crate::{CheckOptions, DEFAULT_STREAM, Problems, Source, limits};

struct Include {
    file: String,
    overrides: bool,
    source: Source,
}

/// Takes `includes` out of `root` and adds what the files hold.
pub(super) fn merge(root: &mut Source, filter: &Filter, options: &CheckOptions) -> Result<(), Problems> {
    let includes = list(root)?;
    let Content::Map(sections) = &mut root.content else { return Ok(()) };
    sections.remove("includes");
    for include in includes {
        for (key, section) in load(&include, filter, options)? {
            match sections.entry(key) {
                Entry::Vacant(vacant) => drop(vacant.insert(section)),
                Entry::Occupied(mut present) => merge_section(present.get_mut(), section, include.overrides)?,
            }
        }
    }
    Ok(())
}

fn list(root: &Source) -> Result<Vec<Include>, Problems> {
    let mut findings = Findings::default();
    let entries = findings.list_at(root, "includes");
    if entries.len() > limits::INCLUDES {
        let cause = format!("the file includes {} others; the limit is {}", entries.len(), limits::INCLUDES);
        return Err(Problems::at(root.at("includes"), cause));
    }
    let mut includes = Vec::new();
    for entry in entries {
        if findings.record(entry, "an include", &["file", "override", "resource"]) {
            let [overrides, in_jar] =
                ["override", "resource"].map(|key| findings.shaped_at(entry, key, Shape::Flag) == Some(true.into()));
            if in_jar {
                findings
                    .refuse(entry.at("resource"), "there is no jar to include from; give a path and remove `resource`");
            }
            let file = findings.required_text(entry, "an include", "file");
            includes.extend(file.map(|file| Include { file, overrides, source: entry.at("file").clone() }));
        }
    }
    findings.stop_if_refused().map(|()| includes)
}

/// The sections of an included file.
fn load(include: &Include, filter: &Filter, options: &CheckOptions) -> Result<Vec<(String, Source)>, Problems> {
    let refuse = |why: &str| Problems::at(&include.source, format!("cannot include {}: {why}", quoted(&include.file)));
    let Some(read) = &options.read_include else {
        return Err(refuse(
            "only this file was sent; use `gale submit`, which merges the files, or merge them by hand",
        ));
    };
    let text = read(&include.file).map_err(|error| refuse(&error.to_string()))?;
    let text = filter.apply(&text).map_err(|error| refuse(&error.to_string()))?;
    let root = Source::parse(&text, Some(&include.file))?;
    if let Some(nested) = root.get("includes").filter(|nested| !nested.is_empty()) {
        return Err(Problems::at(nested, "an included file cannot include others; list them all in the main file"));
    }
    match root.content {
        Content::Map(sections) => Ok(sections.into_iter().filter(|(_, section)| !section.is_empty()).collect()),
        Content::Null => Ok(Vec::new()),
        _ => Err(refuse("it must be a map with keys such as `config`, `spouts`, `bolts`")),
    }
}

/// What is already there stays, unless the include overrides it.
fn merge_section(present: &mut Source, mut added: Source, overrides: bool) -> Result<(), Problems> {
    if present.is_empty() {
        *present = added;
        return Ok(());
    }
    if discriminant(&present.content) != discriminant(&added.content) {
        return Err(Problems::at(&added, "this is not the same kind of value as in the file that includes it"));
    }
    match (&mut present.content, &mut added.content) {
        (Content::Map(entries), Content::Map(added)) => {
            added.retain(|key, _| overrides || !entries.contains_key(key));
            entries.append(added);
        }
        (Content::List(items), Content::List(added)) => merge_items(items, take(added), overrides),
        _ if overrides => *present = added,
        _ => {}
    }
    Ok(())
}

fn merge_items(items: &mut Vec<Source>, added: Vec<Source>, overrides: bool) {
    let mut places: HashMap<_, _> = items.iter().map(identity).zip(0..).collect();
    for item in added {
        // Removed, so that an id which the included file has twice is still seen to be a mistake.
        match places.remove(&identity(&item)) {
            Some(place) if overrides => items[place] = item,
            Some(_) => {}
            None => items.push(item),
        }
    }
}

/// A component is known by its id, and a subscription by its ends and its stream.
fn identity(item: &Source) -> ([Option<Value>; 3], Value) {
    let stream = item.at("grouping").get("streamId").map_or_else(|| DEFAULT_STREAM.into(), Source::to_value);
    (["id", "from", "to"].map(|key| item.get(key).map(Source::to_value)), stream)
}
