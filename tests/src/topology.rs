//! Topology files, built a step at a time.

use std::fmt;
use std::path::Path;

use serde_json::{Value, json};

use crate::items;

/// A topology file. It displays as JSON.
#[derive(Clone, Debug)]
#[must_use]
pub struct Topology(Value);

impl Topology {
    /// One with no components.
    pub fn new(name: &str) -> Self {
        Self(json!({ "name": name, "config": {}, "spouts": [], "bolts": [], "streams": [] }))
    }

    /// `lines`, `split`, `count` and `out`: writes the final count of each word of a file into a folder.
    pub fn word_count(name: &str, input: impl AsRef<Path>, output: impl AsRef<Path>) -> Self {
        Self::new(name)
            .spout("lines", "file", json!({ "path": input.as_ref() }))
            .bolt("split", "split", json!({ "field": "line", "as": "word" }))
            .bolt("count", "count", json!({ "by": ["word"], "emit": "final" }))
            .bolt("out", "file", json!({ "path": output.as_ref() }))
            .shuffle("lines", "split")
            .fields("split", "count", &["word"])
            .shuffle("count", "out")
    }

    /// `lines` and `out`: writes each line of a file into a folder.
    pub fn copy(name: &str, input: impl AsRef<Path>, output: impl AsRef<Path>) -> Self {
        Self::new(name)
            .spout("lines", "file", json!({ "path": input.as_ref() }))
            .bolt("out", "file", json!({ "path": output.as_ref() }))
            .shuffle("lines", "out")
    }

    /// `lines` and `split`: a gentle flow that never ends and touches no file.
    pub fn endless(name: &str) -> Self {
        Self::new(name)
            .spout("lines", "generator", json!({ "rate": 200 }))
            .bolt("split", "split", json!({ "field": "line", "as": "word" }))
            .shuffle("lines", "split")
    }

    /// Adds a spout of a built-in type.
    pub fn spout(self, id: &str, type_name: &str, options: Value) -> Self {
        self.push("spouts", json!({ "id": id, "type": type_name, "options": options }))
    }

    /// Adds a bolt of a built-in type.
    pub fn bolt(self, id: &str, type_name: &str, options: Value) -> Self {
        self.push("bolts", json!({ "id": id, "type": type_name, "options": options }))
    }

    /// Adds a stream with any of Flux's groupings.
    pub fn stream(self, from: &str, to: &str, grouping: Value) -> Self {
        self.push("streams", json!({ "from": from, "to": to, "grouping": grouping }))
    }

    /// Adds a stream with the shuffle grouping.
    pub fn shuffle(self, from: &str, to: &str) -> Self {
        self.stream(from, to, json!({ "type": "SHUFFLE" }))
    }

    /// Adds a stream with the fields grouping.
    pub fn fields(self, from: &str, to: &str, fields: &[&str]) -> Self {
        self.stream(from, to, json!({ "type": "FIELDS", "args": fields }))
    }

    /// Sets a key of its `config`.
    pub fn config(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.0["config"][key] = value.into();
        self
    }

    /// Sets `topology.workers`.
    pub fn workers(self, workers: u32) -> Self {
        self.config("topology.workers", workers)
    }

    /// Sets one of a component's own keys, such as `cpuLoad`.
    #[track_caller]
    pub fn set(mut self, id: &str, key: &str, value: impl Into<Value>) -> Self {
        self.component(id)[key] = value.into();
        self
    }

    /// Sets the `parallelism` of some components.
    #[track_caller]
    pub fn parallelism(self, executors: &[(&str, u32)]) -> Self {
        executors.iter().fold(self, |topology, &(id, count)| topology.set(id, "parallelism", count))
    }

    /// Sets one of a component's `options`.
    #[track_caller]
    pub fn option(mut self, id: &str, option: &str, value: impl Into<Value>) -> Self {
        self.component(id)["options"][option] = value.into();
        self
    }

    fn push(mut self, list: &str, entry: Value) -> Self {
        self.0[list].as_array_mut().expect("`new` makes every list").push(entry);
        self
    }

    #[track_caller]
    fn component(&mut self, id: &str) -> &mut Value {
        let find = |list| Some((list, items(&self.0[list]).iter().position(|entry| entry["id"] == id)?));
        let (list, index) = find("spouts").or(find("bolts")).unwrap_or_else(|| panic!("no component is named {id}"));
        &mut self.0[list][index]
    }
}

impl fmt::Display for Topology {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#}", self.0)
    }
}
