//! The supervisor's decisions: the cluster's state, events and the time go in, and actions come out.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use gale_raft::state::{ClusterState, Member, TopologyRecord};
use gale_wire::worker::{Directive, WorkerId};

use crate::server::RETRY;

/// How long a worker that has been asked to stop has before it is killed.
pub(super) const GRACE: Duration = Duration::from_secs(5);

/// How long a new process has to say hello.
pub(super) const START_LIMIT: Duration = Duration::from_secs(120);

/// The pause after a second crash in a row. It doubles with each further one.
pub(super) const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

/// A crash after a run this long, or after a new checkpoint, does not count as being in a row.
pub(super) const STEADY: Duration = Duration::from_secs(30);

/// The [home](gale_wire::worker::home) of a topology's workers, and one's index.
pub type SeatKey = (String, u32);

/// Something for the driver to do.
#[derive(Debug, PartialEq)]
pub enum Action {
    /// Get an incarnation and start its process. Ends in [`Event::Running`], [`Event::Exited`] or [`Event::Refused`].
    Launch { record: Arc<TopologyRecord>, index: u32 },
    /// Tell the cluster that a process is gone. Ends in [`Event::Vacated`] or [`Event::Refused`].
    Vacate { worker: WorkerId, cause: String },
    /// Send SIGTERM.
    Terminate { pid: u32 },
    /// Send SIGKILL.
    Kill { pid: u32 },
    /// Remove a topology's folder.
    Discard { topology: String },
}

/// Something that has happened.
#[derive(Debug)]
pub enum Event {
    /// A process has been started, or found still running from before this node restarted.
    Running {
        worker: WorkerId,
        pid: u32,
    },
    /// A process has ended, or could not be started.
    Exited {
        worker: WorkerId,
        cause: String,
    },
    Vacated(WorkerId),
    /// Raft did not take the seat's command.
    Refused(SeatKey),
}

/// Keeps one node's processes in line with the cluster's state.
pub struct Supervisor {
    node: Member,
    seats: BTreeMap<SeatKey, LocalSeat>,
    /// The topologies that may have a folder here.
    folders: BTreeSet<String>,
    is_stopping: bool,
}

#[derive(Default)]
struct LocalSeat {
    stage: Stage,
    crashes_in_a_row: u32,
    launch_after: Option<Instant>,
    retry_after: Option<Instant>,
    /// The incarnation that ended last, and how.
    last_exit: Option<(u64, String)>,
    /// The highest incarnation that the cluster knows to be gone.
    vacated: u64,
}

#[derive(Default)]
enum Stage {
    #[default]
    Idle,
    /// An action is under way.
    Busy,
    Running(Running),
}

struct Running {
    worker: WorkerId,
    pid: u32,
    since: Instant,
    kill_at: Option<Instant>,
    is_terminated: bool,
    is_killed: bool,
    is_late: bool,
    /// Its topology's checkpoint when it was first looked at, and now.
    checkpoints: Option<(u64, u64)>,
}

impl Supervisor {
    pub fn new(node: Member, folders: BTreeSet<String>) -> Self {
        Self { node, seats: BTreeMap::new(), folders, is_stopping: false }
    }

    /// From now on, stop every process and start none.
    pub fn stop(&mut self) {
        self.is_stopping = true;
    }

    pub fn has_processes(&self) -> bool {
        self.seats.values().any(|seat| matches!(seat.stage, Stage::Running(_)))
    }

    pub fn handle(&mut self, event: Event, now: Instant) {
        match event {
            Event::Running { worker, pid } => {
                let seat = self.seat(&worker);
                let (kill_at, is_terminated, is_killed, is_late, checkpoints) = Default::default();
                seat.stage = Stage::Running(Running {
                    worker,
                    pid,
                    since: now,
                    kill_at,
                    is_terminated,
                    is_killed,
                    is_late,
                    checkpoints,
                });
            }
            Event::Exited { worker, cause } => self.seat(&worker).exited(worker.incarnation, cause, now),
            Event::Vacated(worker) => {
                let seat = self.seat(&worker);
                (seat.stage, seat.vacated) = (Stage::Idle, worker.incarnation);
            }
            Event::Refused(key) => {
                let seat = self.seats.entry(key).or_default();
                (seat.stage, seat.retry_after) = (Stage::Idle, Some(now + RETRY));
            }
        }
    }

    pub fn decide(&mut self, state: &ClusterState, now: Instant) -> Vec<Action> {
        // Seats go by name, and until this node has registered its name may be another's.
        let takes_seats = !self.is_stopping && state.members.get(&self.node.name) == Some(&self.node);
        let mut wanted = BTreeMap::new();
        for record in state.generations().filter(|record| record.status.wants_workers() && takes_seats) {
            for (index, _, worker) in record.workers().filter(|(_, node, _)| *node == self.node.name) {
                self.folders.insert(record.home());
                self.seats.entry((record.home(), index)).or_default();
                wanted.insert((record.home(), index), (record, worker));
            }
        }
        self.seats.retain(|key, seat| wanted.contains_key(key) || !matches!(seat.stage, Stage::Idle));

        let mut actions = Vec::new();
        for (key, seat) in &mut self.seats {
            actions.extend(match (&mut seat.stage, wanted.remove(key)) {
                (Stage::Running(running), _) => running.watch(state, self.is_stopping, now),
                (Stage::Idle, Some((record, occupant))) => seat.fill(record, key.1, occupant, now),
                _ => None,
            });
        }
        let is_unused = |id: &String| state.is_spent(id) && self.seats.keys().all(|(topology, _)| topology != id);
        actions.extend(self.folders.extract_if(.., is_unused).map(|topology| Action::Discard { topology }));
        actions
    }

    fn seat(&mut self, worker: &WorkerId) -> &mut LocalSeat {
        self.seats.entry((worker.home(), worker.index)).or_default()
    }
}

impl LocalSeat {
    fn exited(&mut self, incarnation: u64, mut cause: String, now: Instant) {
        if let Stage::Running(running) = std::mem::take(&mut self.stage) {
            let has_progressed = running.checkpoints.is_some_and(|(first, latest)| latest > first);
            if has_progressed || now - running.since >= STEADY && !running.is_late {
                self.crashes_in_a_row = 0;
            }
            if running.is_late {
                cause = format!("it did not report to its node within {START_LIMIT:?}, and {cause}");
            }
        }
        let doublings = self.crashes_in_a_row.checked_sub(1);
        let pause = doublings.map(|doublings| FIRST_PAUSE.saturating_mul(2u32.saturating_pow(doublings)));
        self.launch_after = pause.map(|pause| now + pause.min(LONGEST_PAUSE));
        self.crashes_in_a_row = self.crashes_in_a_row.saturating_add(1);
        self.last_exit = Some((incarnation, cause));
    }

    /// The next step towards a process in this seat, which has none here though the cluster may think so.
    fn fill(
        &mut self,
        record: &Arc<TopologyRecord>,
        index: u32,
        occupant: Option<WorkerId>,
        now: Instant,
    ) -> Option<Action> {
        let is_due = |after: Option<Instant>| after.is_none_or(|after| now >= after);
        let action = match occupant {
            _ if !is_due(self.retry_after) => return None,
            Some(worker) if worker.incarnation > self.vacated => {
                let exit = self.last_exit.clone().filter(|(incarnation, _)| *incarnation == worker.incarnation);
                let cause = exit.map_or_else(|| "it stopped while its node was away".to_owned(), |(_, cause)| cause);
                Action::Vacate { worker, cause }
            }
            None if is_due(self.launch_after) => Action::Launch { record: record.clone(), index },
            _ => return None,
        };
        self.stage = Stage::Busy;
        Some(action)
    }
}

impl Running {
    /// A worker obeys its directives by itself, so a signal is for one that does not, or for a node that stops.
    fn watch(&mut self, state: &ClusterState, is_stopping: bool, now: Instant) -> Option<Action> {
        if let Some(record) = state.topologies.get(&self.worker.topology) {
            let number = record.checkpoint_number();
            self.checkpoints.get_or_insert((number, number)).1 = number;
        }
        let directive = state.directive(&self.worker);
        let is_unannounced = directive.is_none()
            && state.topologies.get(&self.worker.topology).is_some_and(|record| record.process(&self.worker).is_some());
        self.is_late |= is_unannounced && now - self.since >= START_LIMIT;
        let is_finishing = matches!(directive, Some(Directive::Stop | Directive::Removed { .. }));
        if is_stopping || is_finishing {
            self.kill_at.get_or_insert(now + GRACE);
        }
        if self.is_late || directive == Some(Directive::Fenced) || self.kill_at.is_some_and(|at| now >= at) {
            return (!std::mem::replace(&mut self.is_killed, true)).then_some(Action::Kill { pid: self.pid });
        }
        let is_due = is_stopping && !is_finishing && !std::mem::replace(&mut self.is_terminated, true);
        is_due.then_some(Action::Terminate { pid: self.pid })
    }
}
