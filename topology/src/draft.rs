//! A topology as its author gave it, in a file or in code, before validation.

use crate::{Config, Description, Edge, Options, Role, Source};

/// What [`check`](crate::check()) turns into a [`Topology`](crate::Topology).
#[derive(Clone, Debug, Default)]
pub struct Draft {
    /// The topology's name.
    pub name: String,
    /// Settings and the user's own keys.
    pub config: Config,
    /// The spouts and bolts, in any order.
    pub components: Vec<DraftComponent>,
    /// Who reads what.
    pub edges: Vec<DraftEdge>,
    /// The arguments that an author's binary was started with.
    pub arguments: Vec<String>,
    /// Remarks to pass on to the user.
    pub notes: Vec<String>,
    /// Where it was written.
    pub source: Source,
}

impl Draft {
    /// A topology with nothing in it yet.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }
}

/// A spout or a bolt of a [`Draft`].
#[derive(Clone, Debug)]
pub struct DraftComponent {
    /// Its id.
    pub id: String,
    /// Spout or bolt.
    pub role: Role,
    /// What it runs.
    pub kind: Kind,
    /// Executors wanted.
    pub parallelism: u32,
    /// Tasks wanted. Without it, `topology.tasks` or else `parallelism` decides.
    pub tasks: Option<u32>,
    /// CPU for each executor, where 100 is a core.
    pub cpu: Option<f64>,
    /// MiB for each executor.
    pub memory: Option<f64>,
    /// Overrides the topology's config.
    pub config: Config,
    /// Where it was written.
    pub source: Source,
}

impl DraftComponent {
    /// A component with one executor that reserves nothing.
    pub fn new(id: impl Into<String>, role: Role, kind: Kind) -> Self {
        Self {
            id: id.into(),
            role,
            kind,
            parallelism: 1,
            tasks: None,
            cpu: None,
            memory: None,
            config: Config::new(),
            source: Source::default(),
        }
    }

    /// How messages name it: ``bolt `split` ``.
    pub(crate) fn title(&self) -> String {
        format!("{} {}", self.role, crate::problems::quoted(&self.id))
    }
}

/// What a component runs.
#[derive(Clone, Debug)]
#[allow(clippy::large_enum_variant, reason = "a draft has few of these, and does not last")]
pub enum Kind {
    /// One of the catalogue's types.
    BuiltIn {
        /// What follows `type:` in a file.
        type_name: String,
        /// The type's options.
        options: Options,
    },
    /// Code in the author's binary, which describes itself.
    Code(Description),
}

/// A subscription of a [`Draft`]. In code, make one with `Edge::into`.
#[derive(Clone, Debug)]
pub struct DraftEdge {
    /// The subscription.
    pub edge: Edge,
    /// Where it was written.
    pub source: Source,
}

impl From<Edge> for DraftEdge {
    fn from(edge: Edge) -> Self {
        Self { edge, source: Source::default() }
    }
}
