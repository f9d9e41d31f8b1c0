//! Takes the state in a backup into a cluster that has nothing of its own.
//!
//! Each topology gets a new id. A worker's keys and reports are good for one id only, so no worker of the cluster
//! that was backed up can take part in the restored one, however far that cluster went on after the backup.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{ClusterState, Command, KEPT_FOR, Outcome, Refusal, Removed, Stage, Status, TopologyRecord};

/// One step of a restore. A backup may be larger than one command, and nothing takes effect before the last.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum RestoreStep {
    /// Sets a topology aside, and drops those of any other restore.
    Stage {
        /// The restore's random name.
        request: String,
        /// The topology.
        record: Arc<TopologyRecord>,
    },
    /// Puts it all in place.
    Finish {
        /// The restore's random name.
        request: String,
        /// How many topologies it has staged.
        topologies: usize,
        /// The rest of the state.
        rest: Arc<ClusterState>,
        /// Milliseconds since 1970.
        at_millis: u64,
    },
}

impl ClusterState {
    /// Whether no topology was ever submitted or restored.
    pub fn is_unused(&self) -> bool {
        self.submitted == 0
    }

    /// Says why a backup cannot be restored here, if so.
    pub fn admit_restore(&self) -> Result<(), Refusal> {
        if self.topologies.is_empty() && self.kept.is_empty() { Ok(()) } else { Err(Refusal::NotEmpty) }
    }

    /// The commands that restore this state elsewhere, in order. `request` must be random.
    pub fn into_restore(mut self, request: &str, at_millis: u64) -> Vec<Command> {
        let stage = |record| RestoreStep::Stage { request: request.to_owned(), record };
        let mut steps: Vec<_> = std::mem::take(&mut self.topologies).into_values().map(stage).collect();
        (self.members, self.roster, self.removed, self.restoring) = Default::default();
        let (request, topologies) = (request.to_owned(), steps.len());
        steps.push(RestoreStep::Finish { request, topologies, rest: Arc::new(self), at_millis });
        steps.into_iter().map(Command::Restore).collect()
    }

    /// Notes that all of a topology's sinks have committed the output of checkpoints up to this one.
    pub fn note_committed(&mut self, topology: &str, committed: u64) {
        if let Some(record) = self.topologies.get_mut(topology) {
            Arc::make_mut(record).note_committed(committed);
        }
    }

    pub(super) fn restore(&mut self, step: RestoreStep) -> Result<Outcome, Refusal> {
        self.admit_restore()?;
        match step {
            RestoreStep::Stage { request, record } => {
                self.restoring.retain(|(of, staged)| *of == request && staged.id != record.id);
                self.restoring.push((request, record));
            }
            RestoreStep::Finish { request, topologies, rest, at_millis } => {
                if self.restoring.iter().filter(|(of, _)| *of == request).count() != topologies {
                    return Err(Refusal::Stale);
                }
                let own = std::mem::replace(self, Arc::unwrap_or_clone(rest));
                (self.members, self.roster, self.removed) = (own.members, own.roster, own.removed);
                Arc::make_mut(&mut self.security).absorb(&own.security);
                self.submitted = self.submitted.max(own.submitted);
                for kept in self.kept.values_mut() {
                    Arc::make_mut(kept).until_millis = at_millis.saturating_add(KEPT_FOR.as_millis() as u64);
                }
                for (_, record) in own.restoring.into_iter().filter(|(of, _)| *of == request) {
                    self.take_over(Arc::unwrap_or_clone(record), at_millis);
                }
                // Nodes hold the blobs for this request until they see that it has been dealt with.
                self.removed.push_back(Arc::new(Removed {
                    id: String::new(),
                    request,
                    incarnations: Vec::new(),
                    checkpoint: 0,
                }));
            }
        }
        Ok(Outcome::Done)
    }

    fn take_over(&mut self, mut record: TopologyRecord, at_millis: u64) {
        if matches!(record.status, Status::Killed { .. }) {
            return self.keep(&record, at_millis);
        }
        record.id = self.issue_id(&record.topology().name, at_millis);
        if record.status.wants_workers() {
            (record.placement, record.seats, record.rollbacks) = Default::default();
        }
        (record.attempt, record.changes.planned_attempts, record.wanted_checkpoint) = (1, 0, 0);
        let number = record.checkpoint_number();
        match record.changes.underway.as_mut().map(|change| &mut change.stage) {
            Some(Stage::Trial(trial)) => {
                let way_back = if trial.checkpoint_number() == number { &trial.checkpoint } else { &record.checkpoint };
                trial.checkpoint = way_back.as_ref().map(|checkpoint| checkpoint.as_origin());
            }
            _ => record.call_change_off("the cluster was restored from a backup"),
        }
        record.checkpoint = record.checkpoint.map(|checkpoint| checkpoint.as_origin());
        self.topologies.insert(record.id.clone(), Arc::new(record));
    }
}
