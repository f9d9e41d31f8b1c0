//! A topology's last checkpoint, and the states that are kept of killed ones.

use serde::{Deserialize, Serialize};

/// What a topology would return to after a failure.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CheckpointSummary {
    /// Counts from 1. It is 0 for the savepoint or kept state that the topology started from.
    pub number: u64,
    /// The time since it was completed. An idle topology takes no new ones.
    pub age_seconds: u64,
    /// All that a restore reads.
    pub bytes: u64,
    /// The part of that which this checkpoint added.
    pub written_bytes: u64,
    /// How long the slowest worker took to save it.
    pub duration_millis: f64,
    /// The longest that a task stopped for it.
    pub pause_millis: f64,
}

/// The last checkpoint of a topology that was killed before it finished.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct KeptState {
    /// The name under which it can be resumed.
    pub name: String,
    /// The id that the topology had.
    pub id: String,
    /// The components that have state in it.
    pub components: Vec<String>,
    /// Its size.
    pub bytes: u64,
    /// When it will be dropped, in seconds since 1970.
    pub kept_until: u64,
}
