//! Nimbus's decisions: the cluster's state, heartbeats and the time go in, and commands come out.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use gale_raft::state::{ClusterState, Command};

use super::SILENCE;
use super::absences::Absences;
use super::changes::{Outlook, Pilot};
use super::expiry::Expiry;
use super::health::{Evidence, Health};
use super::ledger::Ledger;
use super::placing::Placer;
use super::verdict::Judge;
use crate::server::heartbeat::Heartbeat;
use crate::server::machine::Capacity;

/// After a longer gap between decisions this node has just become leader, or was itself stalled.
const LONGEST_GAP: Duration = Duration::from_secs(1);

/// What the leader knows beyond the replicated state.
#[derive(Default)]
pub struct Nimbus {
    nodes: BTreeMap<String, Presence>,
    topologies: BTreeMap<String, Watched>,
    pub(super) placer: Placer,
    absences: Absences,
    expiry: Expiry,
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
    health: Health,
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
        let since = self.stay_awake(now);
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
        commands.extend(self.expiry.due(state, now, at_millis));
        let is_judging = now - since >= SILENCE;
        commands.extend(self.judge_health(state, since, now, at_millis));
        let live = self.live_nodes(now).map(|(name, presence)| (name.to_owned(), presence.capacity.clone())).collect();
        let placements = self.placer.place(state, live, expected_nodes, is_judging, now, at_millis);
        let has_given_room = !placements.is_empty();
        commands.extend(placements);
        let mut pilot = std::mem::take(&mut self.pilot);
        commands.extend(pilot.steer(&Outlook { nimbus: self, state, is_judging, now, at_millis }, has_given_room));
        self.pilot = pilot;
        commands
    }

    /// Notes that this node leads and listens, and returns since when it has done so without a break.
    pub fn stay_awake(&mut self, now: Instant) -> Instant {
        let since = self.awake.filter(|(_, latest)| now - *latest <= LONGEST_GAP).map_or(now, |(first, _)| first);
        self.awake = Some((since, now));
        since
    }

    /// The nodes that have been heard from lately.
    pub fn live_nodes(&self, now: Instant) -> impl Iterator<Item = (&str, &Presence)> {
        let live = self.nodes.iter().filter(move |(_, presence)| presence.is_fresh(now));
        live.map(|(name, presence)| (name.as_str(), presence))
    }

    pub fn ledger(&self, topology: &str) -> Option<&Ledger> {
        self.topologies.get(topology).map(|watched| &watched.ledger)
    }

    /// Why some or all of a topology's workers have no place.
    pub fn unplaced(&self, topology: &str) -> Option<&str> {
        self.placer.reason(topology)
    }

    fn judge_health(&mut self, state: &ClusterState, since: Instant, now: Instant, at_millis: u64) -> Vec<Command> {
        let heard = self.nodes.iter().filter(|(_, presence)| presence.is_fresh(now));
        let live: BTreeSet<&str> = heard.map(|(name, _)| name.as_str()).collect();
        let is_judging = now - since >= SILENCE;
        self.absences.observe(&live, is_judging, now);
        self.placer.wishes.avoided.clear();
        let mut commands = Vec::new();
        for record in state.topologies.values().filter(|record| record.status.wants_workers()) {
            let Some(Watched { ledger, health, .. }) = self.topologies.get_mut(&record.id) else { continue };
            let evidence = Evidence { record, ledger, live: &live, since, now };
            health.observe(&evidence);
            if is_judging {
                let lost = health.give_up(&evidence).into_iter();
                commands.extend(lost.map(|(worker, cause)| Command::Vacate { worker, cause, at_millis }));
            }
            let avoided: BTreeMap<_, _> = self.absences.avoided().chain(health.avoided()).collect();
            if !avoided.is_empty() {
                self.placer.wishes.avoided.insert(record.id.clone(), avoided);
            }
        }
        commands
    }
}

impl Presence {
    fn is_fresh(&self, now: Instant) -> bool {
        now - self.heard < SILENCE
    }
}
