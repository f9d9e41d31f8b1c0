//! A topology that has passed validation. It is stored and sent as JSON text.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::{Config, Executor, PathUse, Settings};

/// The stream that a component emits on unless it names another.
pub const DEFAULT_STREAM: &str = "default";

/// The name of [`errors_stream`].
pub const ERRORS_STREAM: &str = "errors";

/// Where records go that cannot be parsed, or have failed too often. Every spout has it.
pub fn errors_stream() -> Stream {
    let fields = ["tuple", "stream", "error", "attempts", "position"].map(str::to_owned).into();
    Stream { name: ERRORS_STREAM.to_owned(), fields }
}

/// A task's number. Tasks count from 1 through the components in the order of their ids, as in Storm.
pub type TaskId = u32;

/// A component's `options`.
pub type Options = serde_json::Map<String, serde_json::Value>;

/// A graph of spouts and bolts with its settings.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Topology {
    /// The name that commands refer to it by.
    pub name: String,
    /// Settings and the user's own keys.
    pub config: Config,
    /// The spouts and bolts, sorted by id.
    pub components: Vec<Component>,
    /// Who reads what.
    pub edges: Vec<Edge>,
    /// What holds after a failure.
    pub guarantee: Guarantee,
    /// Which component keeps it from a stronger guarantee, and why, unless the user asked for this one.
    pub limited_by: Option<String>,
    /// How a failed tuple is made good.
    pub recovery: Recovery,
    /// The arguments that an author's binary was submitted with.
    pub arguments: Vec<String>,
}

/// A spout or a bolt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Component {
    /// Unique in its topology.
    pub id: String,
    /// Spout or bolt.
    pub role: Role,
    /// The built-in type, or `None` for code in an author's binary.
    pub type_name: Option<String>,
    /// The built-in type's options.
    pub options: Options,
    /// Threads: at least 1 and at most `tasks`.
    pub executors: u32,
    /// Instances.
    pub tasks: u32,
    /// CPU reserved for each executor, where 100 is a core.
    pub cpu: f64,
    /// MiB reserved for each executor.
    pub memory: f64,
    /// Overrides the topology's config.
    pub config: Config,
    /// What it emits.
    pub streams: Vec<Stream>,
    /// The options that name files.
    pub paths: Vec<PathUse>,
    /// What it promises about failures.
    pub traits: Traits,
    /// The streams on which an event time first exists, with its field. Watermarks start here.
    pub time_fields: BTreeMap<String, String>,
    /// For a bolt that acts on watermarks: the fields of its output that later bolts read as their event time.
    pub times_read: BTreeSet<String>,
}

/// Whether a component starts tuples or takes them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// A source.
    Spout,
    /// A step or a sink.
    Bolt,
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Spout => "spout",
            Self::Bolt => "bolt",
        })
    }
}

/// What a component promises about failures.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Traits {
    /// This spout can return to the position that it had at a checkpoint.
    pub rewinds: bool,
    /// This spout sends the records that it cannot parse to its `errors` stream.
    pub parses: bool,
    /// This bolt is stateless, or keeps only managed state, and settles each input before it is idle.
    pub restorable: bool,
    /// This bolt has managed state, or commits its output in two phases.
    pub stateful: bool,
    /// This bolt writes to the outside world in a way that is neither transactional nor idempotent.
    pub repeats_output: bool,
    /// This bolt acts on watermarks.
    pub event_time: bool,
    /// This bolt would give wrong results with a second task. Validation works it out from its key and its inputs.
    pub indivisible: bool,
}

/// A named sequence of tuples with the same fields.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stream {
    /// Unique in its component.
    pub name: String,
    /// The names of a tuple's values, in order.
    pub fields: Vec<String>,
}

/// A bolt's subscription to a stream.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Edge {
    /// The emitting component's id.
    pub from: String,
    /// One of its streams.
    pub stream: String,
    /// The reading bolt's id.
    pub to: String,
    /// Which of the bolt's tasks get each tuple.
    pub grouping: Grouping,
}

/// How a stream is divided among a bolt's tasks.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Grouping {
    /// Any one task, preferring near ones and avoiding slow ones.
    Shuffle,
    /// Equal values of these fields go to the same task.
    Fields(Vec<String>),
    /// Equal values of these fields go to the less used of the same two tasks.
    PartialKey(Vec<String>),
    /// Every task.
    All,
    /// The task with the lowest id.
    Global,
    /// Any one task.
    None,
    /// The task that the sender names.
    Direct,
    /// A task in the sender's worker if there is one, otherwise any.
    LocalOrShuffle,
    /// The tasks that code in the author's binary chooses.
    Custom,
}

/// How a failed tuple is made good.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Recovery {
    /// It is not: it is counted and lost.
    None,
    /// Its tree is tracked, and its spout emits it again.
    #[default]
    Replay,
    /// Nothing is tracked, and every task returns to the last checkpoint.
    Rollback,
}

/// What holds for each tuple after a failure.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Guarantee {
    /// Nothing is tracked.
    AtMostOnce,
    /// Nothing is lost, but some may count twice.
    #[default]
    AtLeastOnce,
    /// Each counts once, in state and in output.
    ExactlyOnce,
}

impl fmt::Display for Guarantee {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::AtMostOnce => "at-most-once",
            Self::AtLeastOnce => "at-least-once",
            Self::ExactlyOnce => "exactly-once",
        })
    }
}

impl Topology {
    /// The component with this id.
    pub fn component(&self, id: &str) -> Option<&Component> {
        self.components.iter().find(|component| component.id == id)
    }

    /// Each component with its task ids.
    pub fn task_ranges(&self) -> impl Iterator<Item = (&Component, Range<TaskId>)> {
        self.components.iter().scan(1, |next, component| {
            let first = *next;
            *next += component.tasks;
            Some((component, first..*next))
        })
    }

    /// Every executor, in task order. A component's larger ranges come first.
    pub fn executors(&self) -> Vec<Executor> {
        let mut executors = Vec::new();
        for (component, tasks) in self.task_ranges() {
            let mut first = tasks.start;
            for left in (1..=component.executors).rev() {
                let end = first + (tasks.end - first).div_ceil(left);
                executors.push(Executor { component: component.id.clone(), tasks: first..end });
                first = end;
            }
        }
        executors
    }

    /// The settings that hold for the whole topology.
    pub fn settings(&self) -> Settings {
        Settings::from_config(&self.config)
    }

    /// The topology's config with a component's own on top.
    pub fn config_of(&self, component: &Component) -> Config {
        let mut config = self.config.clone();
        config.extend(component.config.clone());
        config
    }

    /// Whether it takes checkpoints. If so, losing a worker starts a new attempt from the last one.
    pub fn rolls_back(&self) -> bool {
        self.components.iter().any(|component| component.traits.stateful || component.traits.rewinds)
    }
}
