//! Nimbus's decisions: the cluster's state, heartbeats and the time go in, and commands come out.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use gale_raft::state::{ClusterState, Command, TopologyRecord};
use gale_wire::worker::WorkerId;

use super::SILENCE;
use super::changes::{Outlook, Pilot};
use super::ledger::Ledger;
use super::placing::Placer;
use super::verdict::Judge;
use crate::server::heartbeat::Heartbeat;
use crate::server::machine::Capacity;

/// A worker that is silent for this long, on a node that is not, has hung.
pub(super) const WORKER_SILENCE: Duration = Duration::from_secs(30);

/// After a longer gap between decisions this node has just become leader, or was itself stalled.
const LONGEST_GAP: Duration = Duration::from_millis(1500);

/// What the leader knows beyond the replicated state.
#[derive(Default)]
pub struct Nimbus {
    nodes: BTreeMap<String, Presence>,
    topologies: BTreeMap<String, Watched>,
    pub(super) placer: Placer,
    pilot: Pilot,
    /// The first and the latest of an unbroken run of decisions. Silence from before it is not held against anyone.
    awake: Option<(Instant, Instant)>,
}

/// A node's latest heartbeat.
pub struct Presence {
    pub heard: Instant,
    pub version: String,
    pub uptime: Duration,
    pub capacity: Capacity,
}

#[derive(Default)]
struct Watched {
    ledger: Ledger,
    judge: Judge,
    /// When each worker's present incarnation was first seen listening.
    listening: BTreeMap<u32, (u64, Instant)>,
}

impl Nimbus {
    /// Takes in a node's heartbeat.
    pub fn hear(&mut self, state: &ClusterState, heartbeat: Heartbeat, now: Instant) {
        let Heartbeat { node, version, uptime, capacity, workers } = heartbeat;
        self.nodes.insert(node.clone(), Presence { heard: now, version, uptime, capacity });
        for relayed in workers {
            if let (Some(record), Some(at)) =
                (state.topologies.get(&relayed.worker.topology), now.checked_sub(relayed.age))
            {
                let watched = self.topologies.entry(record.id.clone()).or_default();
                watched.ledger.hear(record, &node, relayed.worker, relayed.report, at);
            }
        }
    }

    /// What should change, in a cluster whose Raft group has `expected_nodes` members.
    pub fn decide(
        &mut self,
        state: &ClusterState,
        expected_nodes: usize,
        now: Instant,
        at_millis: u64,
    ) -> Vec<Command> {
        let since = self.awake.filter(|(_, latest)| now - *latest <= LONGEST_GAP).map_or(now, |(first, _)| first);
        self.awake = Some((since, now));
        self.nodes.retain(|name, _| state.members.contains_key(name));
        self.topologies.retain(|id, _| state.topologies.contains_key(id));

        let mut commands = Vec::new();
        for record in state.topologies.values() {
            let watched = self.topologies.entry(record.id.clone()).or_default();
            watched.ledger.follow(record);
            watched.ledger.remember(record, now);
            if record.status.wants_workers() {
                commands.extend(watched.judge.verdict(record, &watched.ledger, now, at_millis));
            }
        }
        let expired = state.kept.values().filter(|kept| kept.until_millis <= at_millis);
        commands.extend(expired.map(|kept| Command::Expire { topology: kept.id.clone() }));
        let is_judging = now - since >= SILENCE;
        if is_judging {
            commands.extend(self.give_up_workers(state, since, now, at_millis));
        }
        let live = self.live_nodes(now).map(|(name, presence)| (name.to_owned(), presence.capacity.clone())).collect();
        commands.extend(self.placer.place(state, live, expected_nodes, is_judging, now, at_millis));
        let mut pilot = std::mem::take(&mut self.pilot);
        commands.extend(pilot.steer(&Outlook { nimbus: self, state, is_judging, now, at_millis }));
        self.pilot = pilot;
        commands
    }

    /// The nodes that have been heard from lately.
    pub fn live_nodes(&self, now: Instant) -> impl Iterator<Item = (&str, &Presence)> {
        let live = self.nodes.iter().filter(move |(_, presence)| now - presence.heard < SILENCE);
        live.map(|(name, presence)| (name.as_str(), presence))
    }

    pub fn ledger(&self, topology: &str) -> Option<&Ledger> {
        self.topologies.get(topology).map(|watched| &watched.ledger)
    }

    /// Why some or all of a topology's workers have no place.
    pub fn unplaced(&self, topology: &str) -> Option<&str> {
        self.placer.reason(topology)
    }

    fn give_up_workers(&mut self, state: &ClusterState, since: Instant, now: Instant, at_millis: u64) -> Vec<Command> {
        let mut commands = Vec::new();
        for record in state.topologies.values().filter(|record| record.status.wants_workers()) {
            let watched = self.topologies.entry(record.id.clone()).or_default();
            for (node, worker) in record.workers().filter_map(|(_, node, worker)| Some((node, worker?))) {
                let heard = watched.ledger.heard(&worker).unwrap_or(since).max(since);
                let node_is_silent = self.nodes.get(node).is_none_or(|presence| now - presence.heard >= SILENCE);
                let cause = if node_is_silent && now - heard >= SILENCE {
                    "the node stopped answering".to_owned()
                } else if watched
                    .listening_since(record, &worker, now)
                    .is_some_and(|at| now - at.max(heard) >= WORKER_SILENCE)
                {
                    format!("it sent no report for {WORKER_SILENCE:?}")
                } else {
                    continue;
                };
                commands.push(Command::Vacate { worker, cause, at_millis });
            }
        }
        commands
    }
}

impl Watched {
    fn listening_since(&mut self, record: &TopologyRecord, worker: &WorkerId, now: Instant) -> Option<Instant> {
        record.process(worker)?.listener.as_ref()?;
        let seen = self.listening.entry(worker.index).or_insert((worker.incarnation, now));
        if seen.0 != worker.incarnation {
            *seen = (worker.incarnation, now);
        }
        Some(seen.1)
    }
}
