//! One topology's failing workers and links: which workers to give up, and which nodes to keep away from.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use gale_raft::state::{NODE_STOPPED, TopologyRecord};
use gale_wire::report::Phase;
use gale_wire::worker::WorkerId;

use super::SILENCE;
use super::ledger::Ledger;

/// A worker that is silent for this long, on a node that is not, has hung.
pub(super) const WORKER_SILENCE: Duration = Duration::from_secs(10);

/// The same while it starts an attempt, which may have a large state to read.
pub(super) const SILENCE_AT_START: Duration = Duration::from_secs(30);

/// A bolt has hung when one call has lasted for this many message time-outs.
pub(super) const TIMEOUTS_IN_A_HANG: u32 = 10;

/// How long both ends report a link as down before one of them is moved. It doubles with each move.
pub(super) const LINK_PATIENCE: Duration = Duration::from_secs(10);
const MOST_DOUBLINGS: u32 = 4;

/// A supervisor pauses for far less than this before it fills a seat.
pub(super) const EMPTY_LIMIT: Duration = Duration::from_secs(30);

/// A node is avoided after this many failures in a row, each within [`AVOIDED_FOR`] of the last.
pub(super) const STRIKES: u32 = 3;
pub(super) const AVOIDED_FOR: Duration = Duration::from_secs(300);

/// Workers that crash on more nodes than this have themselves to blame, and moving them would only cut their pauses.
const MOST_BLAMED_NODES: usize = 3;

/// What the leader has seen go wrong with one topology.
#[derive(Default)]
pub struct Health {
    seats: BTreeMap<u32, SeatHistory>,
    /// The pairs of workers that both report their link as down, and since when.
    broken: BTreeMap<(u32, u32), Instant>,
    /// How many moves broken links have caused in a row, and when the last was.
    moves: Option<(u32, Instant)>,
    /// Since when, and why.
    avoided: BTreeMap<String, (Instant, String)>,
}

struct SeatHistory {
    node: String,
    exits: u32,
    /// Its incarnation and whether that is listening, and since when it has been so.
    stage: (Option<(u64, bool)>, Instant),
    crashes: Option<Crashes>,
}

/// Crashes in a row on one node, with no checkpoint in between.
struct Crashes {
    count: u32,
    checkpoint: u64,
    latest: Instant,
}

/// What a judgement rests on.
pub struct Evidence<'a> {
    pub record: &'a TopologyRecord,
    pub ledger: &'a Ledger,
    /// The nodes that have been heard from lately.
    pub live: &'a BTreeSet<&'a str>,
    /// Silence from before this is not held against anyone.
    pub since: Instant,
    pub now: Instant,
}

impl Health {
    /// The nodes on which the topology's workers should not be started, with the reasons.
    pub fn avoided(&self) -> impl Iterator<Item = (String, String)> {
        self.avoided.iter().map(|(node, (_, reason))| (node.clone(), reason.clone()))
    }

    /// Takes note of exits, and of seats that stay empty.
    pub fn observe(&mut self, evidence: &Evidence<'_>) {
        let &Evidence { record, live, since, now, .. } = evidence;
        self.avoided.retain(|_, (at, _)| now - *at < AVOIDED_FOR);
        self.seats.retain(|index, known| {
            record.placement.workers.get(*index as usize).is_some_and(|slot| slot.node == known.node)
        });
        for ((index, node, _), seat) in record.workers().zip(&record.seats) {
            let stage = seat.process.as_ref().map(|process| (process.incarnation, process.listener.is_some()));
            let history = self.seats.entry(index).or_insert_with(|| SeatHistory {
                node: node.to_owned(),
                exits: seat.exits,
                stage: (stage, now),
                crashes: None,
            });
            let exits = seat.exits.saturating_sub(std::mem::replace(&mut history.exits, seat.exits));
            if history.stage.0 != stage || exits > 0 || stage.is_none() && !live.contains(node) {
                history.stage = (stage, now);
            }
            let has_crashed = exits > 0 && seat.last_exit.as_ref().is_some_and(|exit| exit.cause != NODE_STOPPED);
            let reason = if has_crashed && history.crash(exits, record.checkpoint_number(), now) >= STRIKES {
                format!("worker {index} keeps failing there")
            } else if stage.is_none() && now - history.stage.1.max(since) >= EMPTY_LIMIT {
                format!("it did not start worker {index} within {EMPTY_LIMIT:?}")
            } else {
                continue;
            };
            if self.avoided.len() < MOST_BLAMED_NODES || self.avoided.contains_key(node) {
                self.avoided.insert(node.to_owned(), (now, reason));
            }
        }
    }

    /// The workers to give up, with the causes.
    pub fn give_up(&mut self, evidence: &Evidence<'_>) -> Vec<(WorkerId, String)> {
        let workers = || evidence.record.workers().filter_map(|(_, node, worker)| Some((node, worker?)));
        let failed = |(node, worker)| self.failure(evidence, node, &worker).map(|cause| (worker, cause));
        let lost: Vec<_> = workers().filter_map(failed).collect();
        if !lost.is_empty() {
            return lost;
        }
        let mut causes = self.part_unlinked(evidence);
        workers().filter_map(|(_, worker)| causes.remove(&worker.index).map(|cause| (worker, cause))).collect()
    }

    fn failure(&self, evidence: &Evidence<'_>, node: &str, worker: &WorkerId) -> Option<String> {
        let &Evidence { record, ledger, live, since, now } = evidence;
        let report = ledger.report(worker.index);
        let settings = || record.topology().settings();
        // A component that says what it waits for has not hung, and a restart would not bring that back.
        if let Some(stall) = report.filter(|report| report.obstacle.is_none()).and_then(|report| report.stall.as_ref())
            && settings().message_timeout.is_some_and(|timeout| stall.length >= timeout * TIMEOUTS_IN_A_HANG)
        {
            return Some(stall.to_string());
        }
        let heard = ledger.heard(worker).unwrap_or(since).max(since);
        if now - heard < SILENCE {
            return None;
        }
        if !live.contains(node) {
            return Some("the node stopped answering".to_owned());
        }
        let (stage, listening_since) = self.seats.get(&worker.index)?.stage;
        let limit = settings().worker_timeout.unwrap_or(WORKER_SILENCE);
        let is_starting = report.is_none_or(|report| report.phase == Phase::Starting);
        let limit = if is_starting { limit.max(SILENCE_AT_START) } else { limit };
        let has_hung = stage == Some((worker.incarnation, true)) && now - listening_since.max(heard) >= limit;
        has_hung.then(|| format!("it sent no report for {limit:?}"))
    }

    /// Once links have been down for too long, blames one node, and returns its workers that have such a link.
    fn part_unlinked(&mut self, evidence: &Evidence<'_>) -> BTreeMap<u32, String> {
        let &Evidence { record, live, since, now, .. } = evidence;
        let known = std::mem::take(&mut self.broken);
        self.broken = broken_links(evidence).map(|pair| (pair, *known.get(&pair).unwrap_or(&now))).collect();
        let moves = self.moves.filter(|(_, at)| now - *at < AVOIDED_FOR).map_or(0, |(moves, _)| moves);
        let patience = LINK_PATIENCE * (1 << moves.min(MOST_DOUBLINGS));
        if self.broken.values().all(|at| now - since.max(*at) < patience) {
            return BTreeMap::new();
        }

        let node_of = |index: u32| record.placement.workers.get(index as usize).map_or("", |slot| slot.node.as_str());
        let ends: Vec<(u32, u32)> = self.broken.keys().flat_map(|&(one, other)| [(one, other), (other, one)]).collect();
        let cut_from = |node: &str| -> BTreeSet<&str> {
            ends.iter().filter(|(near, _)| node_of(*near) == node).map(|(_, far)| node_of(*far)).collect()
        };
        // Workers that are still on an avoided node could not be moved, so it is the other end's turn.
        let suspicion = |node: &&str| (!self.avoided.contains_key(*node), cut_from(node).len(), !live.contains(node));
        let suspects: BTreeSet<&str> = ends.iter().map(|(near, _)| node_of(*near)).collect();
        let Some(blamed) = suspects.into_iter().max_by_key(suspicion) else { return BTreeMap::new() };

        let others = cut_from(blamed);
        self.avoided.retain(|node, _| !others.contains(node.as_str()));
        let reason = format!("its workers could not link to those on {}", Vec::from_iter(others).join(", "));
        self.avoided.insert(blamed.to_owned(), (now, reason));
        self.moves = Some((moves.saturating_add(1), now));
        self.broken.clear();
        let cause = |far: u32| format!("its link to worker {far} on {} stayed down", node_of(far));
        ends.iter().filter(|(near, _)| node_of(*near) == blamed).map(|&(near, far)| (near, cause(far))).collect()
    }
}

impl SeatHistory {
    /// Adds crashes, and returns how many there have been in a row.
    fn crash(&mut self, crashes: u32, checkpoint: u64, now: Instant) -> u32 {
        let earlier = self.crashes.take().filter(|row| row.checkpoint == checkpoint && now - row.latest < AVOIDED_FOR);
        let count = earlier.map_or(0, |row| row.count).saturating_add(crashes);
        self.crashes = Some(Crashes { count, checkpoint, latest: now });
        count
    }
}

/// Both ends must say so. One alone may be waiting for a worker that has hung, or still prepares its bolts.
fn broken_links<'a>(evidence: &'a Evidence<'_>) -> impl Iterator<Item = (u32, u32)> + 'a {
    let &Evidence { record, ledger, now, .. } = evidence;
    let is_heard = |worker: &WorkerId| ledger.heard(worker).is_some_and(|heard| now - heard < SILENCE);
    let heard = record.workers().filter_map(|(_, _, worker)| worker).filter(is_heard);
    let reports = heard.filter_map(|worker| Some((worker.index, ledger.report(worker.index)?)));
    let down: BTreeSet<(u32, u32)> =
        reports.flat_map(|(near, report)| report.unlinked.keys().map(move |far| (near, *far))).collect();
    down.clone().into_iter().filter(move |&(near, far)| near < far && down.contains(&(far, near)))
}

/// What its workers say is wrong with a topology: a system that it waits for, a bolt that does not return, or a
/// link that is down.
pub fn complaint(record: &TopologyRecord, ledger: &Ledger) -> Option<String> {
    let name = |index: u32| Some(format!("worker {index} on {}", record.placement.workers.get(index as usize)?.node));
    let reports = || record.workers().filter_map(|(index, ..)| Some((index, ledger.report(index)?)));
    let stall = reports().find_map(|(index, report)| Some(format!("in {}, {}", name(index)?, report.stall.as_ref()?)));
    reports().find_map(|(_, report)| report.obstacle.clone()).or(stall).or_else(|| {
        reports().find_map(|(index, report)| {
            let (&far, cause) = report.unlinked.first_key_value()?;
            let is_preparing =
                ledger.report(far).is_none_or(|far| far.phase == Phase::Starting && far.unlinked.is_empty());
            let hint = if is_preparing { "; that worker may still be preparing its bolts" } else { "" };
            Some(format!("the link from {} to {} is down: {cause}{hint}", name(index)?, name(far)?))
        })
    })
}
