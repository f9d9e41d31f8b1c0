//! The sizes past which a topology is refused.

/// Bytes in a topology file, in each file that it includes, and in either after substitution.
pub const FILE_BYTES: usize = 1 << 20;
/// Levels of nesting in a file.
pub const DEPTH: usize = 32;
/// Keys and values in a file, counting what each alias stands for.
pub const VALUES: usize = 200_000;
/// Files that one file includes.
pub const INCLUDES: usize = 32;
/// Spouts and bolts in a topology.
pub const COMPONENTS: usize = 1_024;
/// Subscriptions in a topology.
pub const EDGES: usize = 4_096;
/// Tasks in a component.
pub const COMPONENT_TASKS: u32 = 1_024;
/// Tasks in a topology.
pub const TOPOLOGY_TASKS: u32 = 4_096;
/// Sending tasks times receiving tasks, summed over a topology's subscriptions.
pub const TASK_PAIRS: u64 = 262_144;
/// Workers in a topology.
pub const WORKERS: u32 = 256;
/// Kinds of resource that a topology reserves.
pub const RESOURCES: usize = 32;
/// Streams that a component emits, counting a spout's `errors`.
pub const STREAMS: usize = 256;
/// Fields in a stream.
pub const FIELDS: usize = 1_024;
/// Bytes in a topology's name or a component's id.
pub const NAME_BYTES: usize = 100;
/// Bytes in the name of a stream or a field.
pub const LABEL_BYTES: usize = 255;
/// Mistakes reported at once.
pub const PROBLEMS: usize = 50;
