//! Scenarios with their snapshots, and the properties that hold on random clusters.

mod judge;
mod properties;
mod scenarios;

use std::sync::Arc;

use gale_topology::{
    Catalogue, CheckOptions, ComponentType, DEFAULT_STREAM, Description, NodeSettings, OptionError, Options, Problems,
    Role, Stream, Topology, check_file,
};
use serde_json::{Value, json};

use crate::{Node, Request, Situation};

/// One type, `any`, which emits the field `x`.
struct Anything;

impl Catalogue for Anything {
    fn types(&self) -> Vec<ComponentType> {
        [Role::Spout, Role::Bolt].map(|role| ComponentType { role, name: "any", schema: json!({}) }).into()
    }

    fn describe(&self, _: Role, _: &str, _: &Options) -> Result<Description, OptionError> {
        let stream = Stream { name: DEFAULT_STREAM.to_owned(), fields: vec!["x".to_owned()] };
        Ok(Description { streams: vec![stream], ..Description::default() })
    }
}

/// `components` maps ids to their keys in a topology file. Each of `streams` is a chain such as `a > b FIELDS> c`,
/// where a bare `>` is a shuffle. A component that no stream leads to is a spout.
fn topology(name: &str, config: &Value, components: &Value, streams: &[String]) -> Result<Topology, Problems> {
    let mut edges = Vec::new();
    for words in streams.iter().map(|chain| chain.split(' ').collect::<Vec<_>>()) {
        for step in words.windows(3).step_by(2) {
            let grouping = match step[1].trim_end_matches('>') {
                "" => json!({ "type": "SHUFFLE" }),
                "FIELDS" => json!({ "type": "FIELDS", "args": ["x"] }),
                other => json!({ "type": other }),
            };
            edges.push(json!({ "from": step[0], "to": step[2], "grouping": grouping }));
        }
    }
    let entries = components.as_object().unwrap().iter().map(|(id, keys)| {
        let mut entry = keys.clone();
        (entry["id"], entry["type"]) = (json!(id), json!("any"));
        entry
    });
    let (bolts, spouts): (Vec<_>, Vec<_>) =
        entries.partition(|entry| edges.iter().any(|edge| edge["to"] == entry["id"]));
    let file = json!({ "name": name, "config": config, "spouts": spouts, "bolts": bolts, "streams": edges });
    Ok(check_file(&file.to_string(), &CheckOptions::default(), &Anything)?.topology)
}

/// A node with these keys, which otherwise has 4 slots, 4 cores and 4 GiB.
fn node(name: &str, config: &Value) -> Node {
    let settings = NodeSettings::from_config(&serde_json::from_value(config.clone()).unwrap()).unwrap();
    let mut offer = settings.offer;
    offer.ports = settings.ports.iter().flatten().map(|port| *port..=*port).collect();
    Node {
        name: name.to_owned(),
        host: format!("{name}.example"),
        slots: settings.ports.map_or(4, |ports| ports.len() as u32),
        cpu: settings.cpu.unwrap_or(400.0),
        memory: settings.memory.unwrap_or(4096.0),
        offer: Arc::new(offer),
        ..Node::default()
    }
}

fn request<'a>(topology: &'a Topology, situation: &'a Situation) -> Request<'a> {
    Request { topology, situation, traffic: None }
}
