//! Plays each file in `scenarios/`, and compares what happened with the snapshot beside it.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use gale_topology::{Placement, Topology, WorkerSlot};
use serde::Deserialize;
use serde_json::Value;

use super::{node, topology};
use crate::{Approach, Condition, Decision, Node, Request, Situation, Traffic, advise, crossing, propose, schedule};

/// A scenario file is a list of these.
#[derive(Deserialize)]
#[serde(rename_all = "lowercase", deny_unknown_fields)]
enum Step {
    /// A heading.
    Say(String),
    /// Nodes by name, each with its keys.
    Join(BTreeMap<String, Value>),
    Lose(String),
    Drain(String),
    Submit(Description),
    Kill(String),
    /// Has the last topology avoid a node, where its workers have no processes.
    Avoid(String),
    /// The tuples that each task of the last topology has read, by `sender > reader`.
    Measure(BTreeMap<String, Vec<f64>>),
    /// Shows where a new version would go, in each approach.
    Propose(Description),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Description {
    name: String,
    #[serde(default)]
    config: Value,
    components: Value,
    #[serde(default)]
    streams: Vec<String>,
}

#[derive(Default)]
struct Play {
    nodes: Vec<Node>,
    topologies: Vec<(Topology, Situation, Option<Traffic>)>,
    formers: BTreeMap<String, Placement>,
    /// What was last said of each topology, which is not said again.
    said: BTreeMap<String, String>,
    lines: Vec<String>,
}

impl Play {
    fn take(&mut self, step: Step) {
        match step {
            Step::Say(heading) => self.lines.push(format!("\n# {heading}")),
            Step::Join(nodes) => {
                self.lines.push(format!("join {}", Vec::from_iter(nodes.keys().cloned()).join(", ")));
                self.nodes.extend(nodes.iter().map(|(name, config)| node(name, config)));
            }
            Step::Lose(name) => {
                self.lines.push(format!("lose {name}"));
                self.nodes.retain(|node| node.name != name);
            }
            Step::Drain(name) => {
                self.lines.push(format!("drain {name}"));
                self.nodes.iter_mut().find(|node| node.name == name).unwrap().condition = Condition::Draining;
            }
            Step::Submit(Description { name, config, components, streams }) => {
                self.lines.push(format!("submit {name}"));
                let situation =
                    Situation { former: self.formers.remove(&name), is_settled: true, ..Situation::default() };
                match topology(&name, &config, &components, &streams) {
                    Ok(topology) => self.topologies.push((topology, situation, None)),
                    Err(problems) => self.lines.extend(problems.0.iter().map(|it| format!("  refused: {}", it.cause))),
                }
            }
            Step::Kill(name) => {
                self.lines.push(format!("kill {name}"));
                let (_, situation, _) = self.topologies.remove(self.index_of(&name));
                self.said.remove(&name);
                self.formers.extend(situation.placement.map(|placement| (name, placement)));
            }
            Step::Avoid(name) => {
                self.lines.push(format!("avoid {name}"));
                let (_, situation, _) = self.topologies.last_mut().unwrap();
                let workers = situation.placement.iter().flat_map(|placement| &placement.workers).enumerate();
                situation.idle = workers.filter(|(_, worker)| worker.node == name).map(|(index, _)| index).collect();
                situation.avoided.insert(name);
            }
            Step::Measure(seen) => {
                self.lines.push("measure".into());
                let entry = |(edge, tuples): (String, _)| {
                    let (from, to) = edge.split_once(" > ").unwrap();
                    ((from.into(), "default".into(), to.into()), tuples)
                };
                self.topologies.last_mut().unwrap().2 =
                    Some(Traffic { received: seen.into_iter().map(entry).collect() });
            }
            Step::Propose(description) => self.propose(&description),
        }
        while self.decide() {}
    }

    fn index_of(&self, name: &str) -> usize {
        self.topologies.iter().position(|(topology, ..)| topology.name == name).unwrap()
    }

    fn requests(&self) -> Vec<Request<'_>> {
        self.topologies
            .iter()
            .map(|(topology, situation, seen)| Request { topology, situation, traffic: seen.as_ref() })
            .collect()
    }

    fn propose(&mut self, Description { name, config, components, streams }: &Description) {
        let (next, index) = (topology(name, config, components, streams).unwrap(), self.index_of(name));
        for approach in [Approach::Keep, Approach::Even, Approach::Afresh] {
            let requests = self.requests();
            let proposed = Request { topology: &next, ..requests[index] };
            let answer = propose(&self.nodes, &requests, Some(index), proposed, approach);
            let answer = answer.map_or_else(|reason| reason.to_string(), |placement| shown(proposed, &placement));
            self.lines.push(format!("propose {name}, {approach:?}: {answer}"));
        }
    }

    /// Carries out one round, and says whether that changed anything.
    fn decide(&mut self) -> bool {
        let mut has_changed = false;
        for (index, decision) in schedule(&self.nodes, &self.requests()).into_iter().enumerate() {
            has_changed |= !matches!(decision, Decision::Stay | Decision::Wait(_));
            let news = match decision {
                Decision::Stay => match advise(&self.nodes, &self.requests(), index) {
                    Some(advice) => {
                        format!("a rebalance{} would {}", if advice.afresh { " afresh" } else { "" }, advice.gain)
                    }
                    None => continue,
                },
                Decision::Place(placement) => self.place(index, placement),
                Decision::Move { placement, why } => format!("{why}: {}", self.place(index, placement)),
                Decision::Evict(victims) => {
                    victims.iter().for_each(|victim| self.topologies[*victim].1.placement = None);
                    let names = victims.iter().map(|victim| self.topologies[*victim].0.name.as_str());
                    format!("evicts {}", Vec::from_iter(names).join(", "))
                }
                Decision::Wait(reason) => format!("waits: {reason}"),
            };
            let name = &self.topologies[index].0.name;
            if self.said.insert(name.clone(), news.clone()).as_ref() != Some(&news) {
                self.lines.push(format!("  {name}: {news}"));
            }
        }
        has_changed
    }

    fn place(&mut self, index: usize, placement: Placement) -> String {
        let text = shown(self.requests()[index], &placement);
        self.topologies[index].1.placement = Some(placement);
        text
    }
}

/// Each worker's node and executors, and the share of tuples that pass between workers.
fn shown(request: Request<'_>, placement: &Placement) -> String {
    let worker = |worker: &WorkerSlot| {
        let components: Vec<&str> = worker.executors.iter().map(|executor| executor.component.as_str()).collect();
        format!("{}[{}]", worker.node, components.join(" "))
    };
    let mut words: Vec<String> = placement.workers.iter().map(worker).collect();
    if !request.topology.edges.is_empty() {
        words.push(format!("({:.0}% crosses)", crossing(request.topology, placement, request.traffic).workers * 100.0));
    }
    words.join(" ")
}

#[test]
fn scenarios_play_out_as_their_snapshots_say() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("scenarios");
    let files = fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path());
    for file in files.filter(|file| file.extension().is_some_and(|end| end == "yaml")) {
        let steps: Value = serde_saphyr::from_str(&fs::read_to_string(&file).unwrap()).unwrap();
        let mut play = Play::default();
        serde_json::from_value::<Vec<Step>>(steps).unwrap().into_iter().for_each(|step| play.take(step));
        insta::with_settings!({ snapshot_path => &folder, prepend_module_to_snapshot => false, omit_expression => true }, {
            insta::assert_snapshot!(file.file_stem().unwrap().to_str().unwrap(), play.lines.join("\n").trim_start());
        });
    }
}
