//! What each step of a change does to its topology.

use std::collections::BTreeMap;
use std::sync::Arc;

use gale_topology::{Placement, TaskId};
use gale_wire::report::TaskReport;
use gale_wire::worker::Amendment;

use super::{
    Change, Changes, Checkpoint, ClusterState, Intent, Method, Outcome, Refusal, Seat, Stage, Status, Step, Submission,
    TopologyRecord, Trial,
};

type Applied = Result<Outcome, Refusal>;
type Totals = Arc<BTreeMap<TaskId, TaskReport>>;

impl ClusterState {
    /// Takes a step of the change that makes this version.
    pub(super) fn change(&mut self, id: &str, version: u32, step: Step) -> Applied {
        let record = self.topologies.get(id).ok_or_else(|| Refusal::NoTopology(id.to_owned()))?;
        let history = &record.changes.history;
        let expected = match &step {
            Step::Begin(intent) => {
                let mut made = history.iter().filter(|known| known.number == version);
                if made.any(|known| known.submission.request == intent.submission.request) {
                    return Ok(Outcome::Done);
                }
                self.admit_change(record, intent)?;
                history.last_number().saturating_add(1)
            }
            _ => history.last_number(),
        };
        if version == expected && matches!(step, Step::Begin(_)) {
            // Should the new version fail, this is where the old one returns to.
            self.note_former(id, None);
        }
        let record = self.topologies.get_mut(id).filter(|_| version == expected).ok_or(Refusal::Stale)?;
        Arc::make_mut(record).take_step(step).map(|()| Outcome::Done)
    }

    /// Acts on the seats of a generation whose workers should be running.
    pub(super) fn in_generation(
        &mut self,
        id: &str,
        generation: u32,
        act: impl FnOnce(&mut TopologyRecord) -> Applied,
    ) -> Applied {
        if let Some(record) = self.topologies.get_mut(id)
            && record.standby().is_some_and(|next| next.generation == generation)
            && let TopologyRecord { changes: Changes { underway: Some(change), .. }, last_incarnation, .. } =
                Arc::make_mut(record)
            && let Stage::Starting(next) | Stage::Draining { next, .. } = &mut change.stage
        {
            // Incarnations are counted over all generations.
            let next = Arc::make_mut(next);
            next.last_incarnation = *last_incarnation;
            let applied = act(next);
            *last_incarnation = next.last_incarnation;
            return applied;
        }
        act(Some(self.running(id)?).filter(|record| record.generation == generation).ok_or(Refusal::Stale)?)
    }
}

impl TopologyRecord {
    fn take_step(&mut self, step: Step) -> Result<(), Refusal> {
        let Some(Change { intent, stage }) = self.changes.underway.clone() else {
            let Step::Begin(intent) = step else { return Err(Refusal::Stale) };
            self.open(intent);
            return Ok(());
        };
        let stage = match (step, stage) {
            (Step::Place { replaces, placement, on_standby }, Stage::Placing | Stage::Starting(_))
                if replaces == self.next_shape().map(|next| next.generation) =>
            {
                let next = self.next_generation(&intent, placement);
                Some(if on_standby { Stage::Starting(next) } else { Stage::Draining { next, is_on_standby: false } })
            }
            (Step::Drain, Stage::Starting(next)) => Some(Stage::Draining { next, is_on_standby: true }),
            (Step::Switch { attempt, committed, carried }, Stage::Draining { next, .. }) if attempt == self.attempt => {
                self.note_committed(committed);
                Some(Stage::Trial(self.switch(&intent, &next, carried)))
            }
            (Step::Conclude, Stage::Trial(_)) => None,
            (Step::Abandon { cause, .. }, Stage::Placing | Stage::Starting(_)) => {
                self.changes.history.fail_last(cause);
                None
            }
            // Spouts that have been told to end cannot go on, so the old version needs new workers too.
            (Step::Retreat { cause, carried }, Stage::Draining { .. }) => {
                self.changes.history.fail_last(cause);
                self.go_back(self.way_back(), carried);
                None
            }
            (Step::Abandon { cause, carried }, Stage::Trial(trial)) => {
                self.changes.history.fail_last(cause);
                if intent.method == Method::Live {
                    self.amend(trial.before)
                } else {
                    self.go_back(trial, carried)
                }
                None
            }
            _ => return Err(Refusal::Stale),
        };
        self.changes.underway = stage.map(|stage| Change { intent, stage });
        Ok(())
    }

    /// Ends any change, because the topology has reached its end or been killed.
    pub(super) fn call_change_off(&mut self, cause: &str) {
        if self.changes.underway.take().is_some_and(|change| !matches!(change.stage, Stage::Trial(_))) {
            self.changes.history.fail_last(cause.to_owned());
        }
    }

    fn open(&mut self, intent: Arc<Intent>) {
        self.changes.history.add(intent.kind, intent.summary.clone(), intent.submission.clone(), intent.at_millis);
        let stage = match intent.method {
            Method::Live => {
                let trial = self.way_back();
                self.amend(intent.submission.clone());
                Stage::Trial(trial)
            }
            _ => Stage::Placing,
        };
        self.changes.underway = Some(Change { intent, stage });
    }

    fn way_back(&self) -> Trial {
        Trial { before: self.submission.clone(), status: self.status.clone(), checkpoint: self.checkpoint.clone() }
    }

    fn amend(&mut self, submission: Arc<Submission>) {
        self.submission = submission;
        let number = self.changes.amendment.as_ref().map_or(0, |last| last.number).saturating_add(1);
        let config = serde_json::json!(self.topology().config).to_string();
        self.changes.amendment = Some(Arc::new(Amendment { number, config }));
    }

    fn next_generation(&mut self, intent: &Intent, placement: Placement) -> Arc<Self> {
        self.changes.last_generation += 1;
        Arc::new(Self {
            submission: intent.submission.clone(),
            status: Status::Inactive,
            seats: vec![Seat::default(); placement.workers.len()],
            placement,
            generation: self.changes.last_generation,
            changes: Changes::default(),
            checkpoint: None,
            figures: None,
            ..self.clone()
        })
    }

    fn switch(&mut self, intent: &Intent, next: &Self, carried: Totals) -> Trial {
        let trial = self.way_back();
        if !self.status.wants_workers() {
            self.status = Status::Active;
        }
        self.start_generation(next.submission.clone(), next.generation, carried);
        (self.placement, self.seats) = (next.placement.clone(), next.seats.clone());
        if let Some(checkpoint) = self.checkpoint.as_mut().map(Arc::make_mut) {
            checkpoint.facts.stateful.retain(|id| !intent.dropped.contains(id));
            checkpoint.dropped.extend(intent.dropped.iter().cloned());
        }
        trial
    }

    /// The old version is placed again, since others may have taken some of its room during the trial.
    fn go_back(&mut self, trial: Trial, carried: Totals) {
        if self.checkpoint_number() == trial.checkpoint_number() {
            self.checkpoint = trial.checkpoint;
        }
        if !self.status.wants_workers() || !trial.status.wants_workers() {
            self.status = trial.status;
        }
        self.changes.last_generation += 1;
        self.start_generation(trial.before, self.changes.last_generation, carried);
        (self.placement, self.seats) = Default::default();
    }

    fn start_generation(&mut self, submission: Arc<Submission>, generation: u32, carried: Totals) {
        (self.submission, self.generation) = (submission, generation);
        (self.changes.carried, self.changes.amendment) = (carried, None);
        (self.rollbacks, self.figures, self.ended_at_millis) = Default::default();
        self.attempt += 1;
        self.changes.planned_attempts += 1;
        self.revision += 1;
        // Even on the same executors the keys may now belong elsewhere, so every task looks at every chain.
        self.checkpoint =
            self.checkpoint.as_deref().map(|last| Arc::new(Checkpoint { makers: vec![], ..last.clone() }));
    }
}
