//! A change to a running topology, and the stages that it goes through.
//!
//! The next *generation* of workers is started on standby. The old one then drains to a last checkpoint, one entry
//! switches between them, and the new version is on trial until it has proved healthy. All of that is recorded here,
//! so any leader can take the next step.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use gale_topology::{Component, Placement, TaskId, Topology};
use gale_wire::api::ChangeKind;
use gale_wire::report::TaskReport;
use gale_wire::worker::{Amendment, home};
use serde::{Deserialize, Serialize};

use super::{Checkpoint, ClusterState, Command, History, Refusal, Status, Submission, TopologyRecord};

/// What a topology has become since it was submitted, and is becoming.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Changes {
    /// The change that is under way, which makes the last version of the history.
    pub underway: Option<Change>,
    /// Its versions.
    pub history: History,
    /// What earlier generations counted, by the tasks of this one.
    pub carried: Arc<BTreeMap<TaskId, TaskReport>>,
    /// How many of its attempts began with a change rather than a failure.
    pub planned_attempts: u64,
    /// The settings that have replaced those with which this generation's workers may have started.
    pub(super) amendment: Option<Arc<Amendment>>,
    pub(super) last_generation: u32,
}

/// A change that is under way.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    /// What was asked for.
    pub intent: Arc<Intent>,
    /// How far it has come.
    pub stage: Stage,
}

/// What a topology is to become.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Intent {
    /// What leads to it.
    pub kind: ChangeKind,
    /// How it differs, in a line.
    pub summary: String,
    /// The new version.
    pub submission: Arc<Submission>,
    /// How the workers come to run it.
    pub method: Method,
    /// The longest that the old workers may take to drain.
    pub wait: Duration,
    /// The components whose state may be left behind.
    pub dropped: BTreeSet<String>,
    /// When it was asked for, in milliseconds since 1970.
    pub at_millis: u64,
}

/// How a new version reaches the workers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Method {
    /// They are given its settings, and run on.
    Live,
    /// They are replaced, on the same nodes where that is possible.
    InPlace,
    /// They are replaced, and spread evenly over the nodes.
    Evenly,
    /// They are replaced, and placed as those of a new topology are.
    Afresh,
    /// They are replaced by these.
    Given(Placement),
}

/// How far a change has come.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Stage {
    /// The next generation has no placement yet.
    Placing,
    /// Its workers are being started, while the old ones run on.
    Starting(Arc<TopologyRecord>),
    /// The old workers drain. They cannot take up work again, so there is no way back but through the switch.
    Draining {
        /// The next generation.
        next: Arc<TopologyRecord>,
        /// Whether its workers run already. If not, they need the old ones' ports.
        is_on_standby: bool,
    },
    /// The new version runs, and is given up unless it proves healthy.
    Trial(Trial),
}

/// What a version on trial has replaced.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trial {
    /// The old version.
    pub before: Arc<Submission>,
    pub(super) status: Status,
    pub(super) checkpoint: Option<Arc<Checkpoint>>,
}

impl Trial {
    /// The number of the old version's last checkpoint, or 0.
    pub fn checkpoint_number(&self) -> u64 {
        self.checkpoint.as_ref().map_or(0, |checkpoint| checkpoint.facts.number)
    }
}

/// One step of a change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Step {
    /// Asks for it.
    Begin(Arc<Intent>),
    /// Places the next generation, or places it anew.
    Place {
        /// The generation that this replaces, if one was placed before.
        replaces: Option<u32>,
        /// Who will run what.
        placement: Placement,
        /// Whether the nodes have room to start its workers beside the old ones.
        on_standby: bool,
    },
    /// Has the old workers drain.
    Drain,
    /// Fences the old workers, and has the new ones start from the last checkpoint.
    Switch {
        /// The attempt that drained, or failed to in time.
        attempt: u64,
        /// The latest checkpoint that all of its sinks are known to have committed.
        committed: u64,
        /// Its totals, by the new version's tasks.
        carried: Arc<BTreeMap<TaskId, TaskReport>>,
    },
    /// The new version is healthy.
    Conclude,
    /// Gives the new version up. If it runs, the old one takes its place again.
    Abandon {
        /// Why.
        cause: String,
        /// The totals so far, by the old version's tasks.
        carried: Arc<BTreeMap<TaskId, TaskReport>>,
    },
    /// Gives the change up while the old workers drain, and starts the old version again from its last checkpoint.
    Retreat {
        /// Why.
        cause: String,
        /// The totals so far, by the old version's tasks.
        carried: Arc<BTreeMap<TaskId, TaskReport>>,
    },
}

impl TopologyRecord {
    /// Whether a change is under way. No other can begin until it is over.
    pub fn is_changing(&self) -> bool {
        self.changes.underway.is_some()
    }

    /// Whether its workers are draining, so that others can take over.
    pub fn is_handing_over(&self) -> bool {
        matches!(self.stage(), Some(Stage::Draining { .. }))
    }

    /// How far the change that is under way has come.
    pub fn stage(&self) -> Option<&Stage> {
        self.changes.underway.as_ref().map(|change| &change.stage)
    }

    /// What it has replaced, if it is on trial.
    pub fn trial(&self) -> Option<&Trial> {
        if let Some(Stage::Trial(trial)) = self.stage() { Some(trial) } else { None }
    }

    /// The generation that is about to take over, once it has been placed.
    pub fn next_shape(&self) -> Option<&Arc<Self>> {
        match self.stage()? {
            Stage::Starting(next) | Stage::Draining { next, .. } => Some(next),
            Stage::Placing | Stage::Trial(_) => None,
        }
    }

    /// The generation that is about to take over, if its workers should be running already.
    pub fn standby(&self) -> Option<&Arc<Self>> {
        match self.stage()? {
            Stage::Starting(next) | Stage::Draining { next, is_on_standby: true } => Some(next),
            _ => None,
        }
    }

    /// The name of the folder in which a node keeps this generation's files.
    pub fn home(&self) -> String {
        home(&self.id, self.generation)
    }

    /// The command that asks for a change. It is refused if another is made first.
    pub fn begin(&self, intent: Intent) -> Command {
        let version = self.changes.history.last_number().saturating_add(1);
        Command::Change { topology: self.id.clone(), version, step: Step::Begin(Arc::new(intent)) }
    }

    /// The command for a step of the change that is under way.
    pub fn step(&self, step: Step) -> Command {
        Command::Change { topology: self.id.clone(), version: self.changes.history.last_number(), step }
    }

    /// The command that takes its workers to another placement, with nothing replayed.
    pub fn move_to(&self, placement: Placement, why: String, at_millis: u64) -> Command {
        let (submission, method) = (self.submission.clone(), Method::Given(placement));
        let (kind, wait, dropped) = (ChangeKind::Move, self.usual_wait(), BTreeSet::new());
        self.begin(Intent { kind, summary: why, submission, method, wait, dropped, at_millis })
    }

    /// How long it may take to drain unless someone says otherwise: its message time-out, as in Storm.
    pub fn usual_wait(&self) -> Duration {
        self.topology().settings().message_timeout.unwrap_or(Duration::from_secs(30))
    }

    /// Whether the version that is on trial may save state, which is so if the old one could start from that.
    pub fn may_checkpoint(&self) -> bool {
        let (Some(change), Some(trial)) = (&self.changes.underway, self.trial()) else { return true };
        let before = trial.before.spec.topology();
        let mut keepers = self.topology().components.iter().filter(|component| component.keeps_state());
        change.intent.dropped.is_empty() && keepers.all(|keeper| before.has_heir_for(keeper))
    }

    /// The components whose state would have nowhere to go in another version.
    fn orphans<'a>(&'a self, next: &'a Topology) -> impl Iterator<Item = &'a String> {
        // A sink whose only state is staged output commits it before it goes. Until a checkpoint shows which bolts
        // are of that kind, it is taken to be those that nothing reads from.
        let has_lasting_state = |component: &&Component| match &self.checkpoint {
            _ if !component.traits.stateful => component.traits.rewinds,
            Some(saved) => component.traits.rewinds || saved.facts.stateful.contains(&component.id),
            None => self.topology().edges.iter().any(|edge| edge.from == component.id),
        };
        let keepers = self.topology().components.iter().filter(has_lasting_state);
        keepers.filter(|keeper| !next.has_heir_for(keeper)).map(|keeper| &keeper.id)
    }
}

impl ClusterState {
    /// Every topology, and every generation that is on standby for one.
    pub fn generations(&self) -> impl Iterator<Item = &Arc<TopologyRecord>> {
        self.topologies.values().flat_map(|record| [Some(record), record.standby()]).flatten()
    }

    /// Whether the folder with this name is of no more use. The last but one is kept for its logs.
    pub fn is_spent(&self, home: &str) -> bool {
        let (id, generation) = home.split_once('.').map_or((home, 0), |(id, end)| (id, end.parse().unwrap_or(0)));
        let is_old = |record: &Arc<TopologyRecord>| {
            record.generation != generation && generation < record.changes.last_generation.saturating_sub(1)
        };
        self.is_gone(id) || self.topologies.get(id).is_some_and(is_old)
    }

    /// Why a topology could not be changed in this way now, if it could not.
    pub fn admit_change(&self, record: &TopologyRecord, intent: &Intent) -> Result<(), Refusal> {
        let (name, next) = (record.topology().name.clone(), intent.submission.spec.topology());
        if matches!(record.status, Status::Killed { .. } | Status::Finished) {
            return Err(Refusal::Over(name));
        }
        if record.is_changing() {
            return Err(Refusal::Changing(name));
        }
        self.security.check_references(next)?;
        for (function, _) in next.functions() {
            let takes_it = |other: &&Arc<TopologyRecord>| {
                let coming = other.changes.underway.iter().map(|change| change.intent.submission.spec.topology());
                let mut functions = coming.chain([other.topology()]).flat_map(Topology::functions);
                other.id != record.id && functions.any(|(taken, _)| taken == function)
            };
            if let Some(other) = self.topologies.values().find(takes_it) {
                return Err(Refusal::FunctionTaken { function: function.into(), by: other.topology().name.clone() });
            }
        }
        let orphans: Vec<String> = record.orphans(next).filter(|id| !intent.dropped.contains(*id)).cloned().collect();
        if orphans.is_empty() { Ok(()) } else { Err(Refusal::StateWouldBeLost(orphans)) }
    }
}
