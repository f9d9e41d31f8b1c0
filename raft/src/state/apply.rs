//! How each command changes the state, and which commands are stale.

use std::sync::Arc;
use std::time::Duration;

use gale_topology::Placement;
use gale_wire::worker::WorkerId;

use super::{
    Changes, ClusterState, Command, Exit, Figures, History, Listener, Origin, Outcome, Process, Refusal, Removed, Seat,
    Status, Submission, TopologyRecord,
};

const REMOVED_KEPT: usize = 64;
const ROLLBACKS_KEPT: usize = 32;

type Applied = Result<Outcome, Refusal>;

impl ClusterState {
    /// Carries out a command. The result depends on nothing but the state and the command.
    pub fn apply(&mut self, command: Command) -> Outcome {
        self.try_apply(command).unwrap_or_else(Outcome::Refused)
    }

    fn try_apply(&mut self, command: Command) -> Applied {
        match command {
            Command::Register(member) => self.register(member),
            Command::Security(command) => self.apply_security(command),
            Command::Roster(command) => self.change_roster(command),
            Command::Restore(step) => self.restore(step),
            Command::Submit { submission, active, origin } => self.submit(submission, active, &origin),
            Command::SetActive { topology, active: true } if self.has_failed(&topology) => Ok(self.revive(&topology)),
            Command::SetActive { topology, active } => self.running(&topology)?.set_active(active),
            Command::Kill { topology, wait, at_millis } => self.kill(&topology, wait, at_millis),
            Command::Remove { topology, committed, at_millis } => Ok(self.remove(&topology, committed, at_millis)),
            Command::Assign { topology, replaces, placement } => self.running(&topology)?.assign(replaces, placement),
            Command::Evict { topology, victims } => self.evict(&topology, &victims),
            Command::Start { topology, generation, index, node, at_millis } => {
                self.in_generation(&topology, generation, |record| record.start(index, &node, at_millis))
            }
            Command::Listening { worker, pid, port } => self.listening(&worker, pid, port),
            Command::Vacate { worker, cause, at_millis } => {
                self.in_generation(&worker.topology, worker.generation, |it| it.vacate(&worker, cause, at_millis))
            }
            Command::RollBack { topology, attempt, cause } => Ok(self.in_attempt(&topology, attempt)?.roll_back(cause)),
            Command::Finish { topology, attempt, epoch, figures, at_millis } => {
                self.in_epoch(&topology, attempt, epoch)?.end(Status::Finished, figures, u64::MAX, at_millis)
            }
            Command::Fail { topology, attempt, cause, figures, committed, at_millis } => {
                self.in_attempt(&topology, attempt)?.end(Status::Failed { cause }, figures, committed, at_millis)
            }
            Command::Checkpoint { topology, attempt, epoch, facts, shares } => {
                let record = self.in_epoch(&topology, attempt, epoch)?;
                record.complete(facts, &shares)?;
                let name = record.topology().name.clone();
                self.kept.remove(&name);
                Ok(Outcome::Done)
            }
            Command::WantCheckpoint { topology, number } => {
                let record = self.running(&topology)?;
                record.wanted_checkpoint = record.wanted_checkpoint.max(number);
                Ok(Outcome::Done)
            }
            Command::Change { topology, version, step } => self.change(&topology, version, step),
            Command::Expire { topology } => {
                self.kept.retain(|_, kept| kept.id != topology);
                Ok(Outcome::Done)
            }
        }
    }

    /// A topology whose workers should be running.
    pub(super) fn running(&mut self, id: &str) -> Result<&mut TopologyRecord, Refusal> {
        match self.topologies.get_mut(id) {
            Some(record) if record.status.wants_workers() => Ok(Arc::make_mut(record)),
            Some(record) => Err(Refusal::Over(record.topology().name.clone())),
            None => Err(Refusal::NoTopology(id.to_owned())),
        }
    }

    fn in_attempt(&mut self, id: &str, attempt: u64) -> Result<&mut TopologyRecord, Refusal> {
        Some(self.running(id)?).filter(|record| record.attempt == attempt).ok_or(Refusal::Stale)
    }

    fn in_epoch(&mut self, id: &str, attempt: u64, epoch: u64) -> Result<&mut TopologyRecord, Refusal> {
        Some(self.in_attempt(id, attempt)?).filter(|record| record.plan().epoch() == Some(epoch)).ok_or(Refusal::Stale)
    }

    fn submit(&mut self, submission: Arc<Submission>, active: bool, origin: &Origin) -> Applied {
        if let Some(id) = self.submitted_as(&submission.request) {
            return Ok(Outcome::Submitted { id: id.to_owned() });
        }
        let name = &submission.spec.topology().name;
        let checkpoint = self.admit(submission.spec.topology(), origin)?;
        if matches!(origin, Origin::Fresh | Origin::Resume) {
            self.kept.remove(name);
        }
        let id = self.issue_id(name, submission.at_millis);
        let record = TopologyRecord {
            id: id.clone(),
            generation: 0,
            changes: Changes { history: History::starting_with(&submission), ..Changes::default() },
            submission,
            status: if active { Status::Active } else { Status::Inactive },
            placement: Placement::default(),
            revision: 0,
            seats: Vec::new(),
            attempt: 1,
            last_incarnation: 0,
            checkpoint,
            wanted_checkpoint: 0,
            rollbacks: Default::default(),
            figures: None,
            ended_at_millis: None,
        };
        self.topologies.insert(id.clone(), Arc::new(record));
        Ok(Outcome::Submitted { id })
    }

    pub(super) fn issue_id(&mut self, name: &str, at_millis: u64) -> String {
        self.submitted += 1;
        format!("{name}-{}-{}", self.submitted, at_millis / 1000)
    }

    fn has_failed(&self, id: &str) -> bool {
        self.topologies.get(id).is_some_and(|record| matches!(record.status, Status::Failed { .. }))
    }

    /// Others may have taken its slots, so it is placed anew.
    fn revive(&mut self, id: &str) -> Outcome {
        self.note_former(id, None);
        if let Some(record) = self.topologies.get_mut(id).map(Arc::make_mut) {
            record.status = Status::Active;
            record.attempt += 1;
            record.revision += 1;
            (record.placement, record.seats, record.rollbacks) = Default::default();
            (record.figures, record.ended_at_millis) = (None, None);
        }
        Outcome::Done
    }

    fn kill(&mut self, id: &str, wait: Duration, at_millis: u64) -> Applied {
        let Ok(record) = self.running(id) else { return Ok(self.remove(id, 0, at_millis)) };
        if record.plan().peers.iter().all(Option::is_none) {
            return Ok(self.remove(id, 0, at_millis));
        }
        let wait = if let Status::Killed { wait: earlier } = record.status { wait.min(earlier) } else { wait };
        record.status = Status::Killed { wait };
        record.call_change_off("the topology was killed");
        Ok(Outcome::Done)
    }

    fn remove(&mut self, id: &str, committed: u64, at_millis: u64) -> Outcome {
        self.note_former(id, None);
        if let Some(mut record) = self.topologies.remove(id) {
            Arc::make_mut(&mut record).note_committed(committed);
            self.keep(&record, at_millis);
            let incarnations = record.workers().filter_map(|(_, _, worker)| Some(worker?.incarnation)).collect();
            let (request, checkpoint) = (record.submission.request.clone(), record.checkpoint_number());
            self.removed.push_back(Arc::new(Removed { id: id.to_owned(), request, incarnations, checkpoint }));
            if self.removed.len() > REMOVED_KEPT {
                self.removed.pop_front();
            }
        }
        Outcome::Done
    }

    fn listening(&mut self, worker: &WorkerId, pid: u32, port: u16) -> Applied {
        let node = self.generations().filter(|it| it.id == worker.topology).find_map(|it| it.node_of(worker).ok());
        let host = node.and_then(|node| self.members.get(&node)).map(|member| member.host.clone());
        self.in_generation(&worker.topology, worker.generation, |record| {
            let process = record.seats.get_mut(worker.index as usize).and_then(|seat| seat.process.as_mut());
            let (process, host) = process.zip(host).ok_or(Refusal::Stale)?;
            process.listener = Some(Listener { host, port, pid });
            Ok(Outcome::Done)
        })
    }
}

impl TopologyRecord {
    /// The node of a worker that is the current incarnation.
    fn node_of(&self, worker: &WorkerId) -> Result<String, Refusal> {
        let slot = self.process(worker).and(self.placement.workers.get(worker.index as usize));
        slot.map(|slot| slot.node.clone()).ok_or(Refusal::Stale)
    }

    fn refuse_if_killed(&self) -> Result<(), Refusal> {
        match self.status {
            Status::Killed { .. } => Err(Refusal::Over(self.topology().name.clone())),
            _ => Ok(()),
        }
    }

    fn set_active(&mut self, active: bool) -> Applied {
        self.refuse_if_killed()?;
        self.status = if active { Status::Active } else { Status::Inactive };
        Ok(Outcome::Done)
    }

    fn assign(&mut self, replaces: u64, placement: Placement) -> Applied {
        if replaces != self.revision {
            return Err(Refusal::Stale);
        }
        let mut lost = Vec::new();
        for (index, (seat, slot)) in self.seats.iter_mut().zip(&self.placement.workers).enumerate() {
            if placement.workers.get(index) != Some(slot) {
                lost.extend(seat.process.take());
            }
        }
        self.lose(&lost);
        self.seats.resize_with(placement.workers.len(), Seat::default);
        self.placement = placement;
        self.revision += 1;
        Ok(Outcome::Done)
    }

    fn start(&mut self, index: u32, node: &str, started_at_millis: u64) -> Applied {
        let is_there = self.placement.workers.get(index as usize).is_some_and(|slot| slot.node == node);
        let seat = self.seats.get_mut(index as usize).filter(|seat| is_there && seat.process.is_none());
        let incarnation = self.last_incarnation + 1;
        seat.ok_or(Refusal::Stale)?.process = Some(Process { incarnation, started_at_millis, listener: None });
        self.last_incarnation = incarnation;
        Ok(Outcome::Started(WorkerId { topology: self.id.clone(), index, incarnation, generation: self.generation }))
    }

    fn vacate(&mut self, worker: &WorkerId, cause: String, at_millis: u64) -> Applied {
        let node = self.node_of(worker)?;
        let seat = self.seats.get_mut(worker.index as usize).ok_or(Refusal::Stale)?;
        seat.exits = seat.exits.saturating_add(1);
        seat.last_exit = Some(Exit { node, cause, at_millis });
        let lost = seat.process.take();
        self.lose(lost.as_slice());
        Ok(Outcome::Done)
    }

    /// A worker gets no plan until its listener is recorded, so one without a listener has done nothing to undo.
    fn lose(&mut self, processes: &[Process]) {
        if processes.iter().any(|process| process.listener.is_some()) && self.topology().rolls_back() {
            self.attempt += 1;
        }
    }

    fn roll_back(&mut self, cause: String) -> Outcome {
        self.attempt += 1;
        self.rollbacks.push_back(cause);
        if self.rollbacks.len() > ROLLBACKS_KEPT {
            self.rollbacks.pop_front();
        }
        Outcome::Done
    }

    fn end(&mut self, status: Status, figures: Arc<Figures>, committed: u64, at_millis: u64) -> Applied {
        self.refuse_if_killed()?;
        self.note_committed(committed);
        if status == Status::Finished {
            self.call_change_off("the topology finished first");
        }
        self.status = status;
        self.figures = Some(figures);
        self.ended_at_millis = Some(at_millis);
        Ok(Outcome::Done)
    }
}
