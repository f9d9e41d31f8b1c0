//! What a node asks a worker directly.
//!
//! The node connects to the worker's link port with its own certificate, and then sends one [`Request`] at a
//! time, each answered by a `Result<String, Refusal>` that holds JSON.

use serde::{Deserialize, Serialize};

/// A question for a worker.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Request {
    /// Reads keyed state from this worker's tasks of a component. The answer is a list of
    /// `{"key": [...], "value": ...}`.
    State {
        /// The bolt's id.
        component: String,
        /// The state's name, which may be left out if the bolt has only one.
        state: Option<String>,
        /// Which entries.
        select: Select,
    },
}

/// Which entries of a keyed state to read.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Select {
    /// The one whose key has these fields. Each is as the user typed it, and matches that text or, if it is
    /// JSON, that value.
    Key(Vec<String>),
    /// The highest, in falling order; each entry also has the number that it was ranked by, as `"rank"`.
    Top {
        /// How many.
        count: u32,
        /// The field to rank by, if the values are not themselves numbers.
        by: Option<String>,
    },
}

/// Why a worker has no answer.
#[derive(Clone, Debug, Serialize, Deserialize, thiserror::Error)]
pub enum Refusal {
    /// The request names something that does not exist, or makes no sense.
    #[error("{0}")]
    Invalid(String),
    /// It cannot answer now, but may later.
    #[error("{0}")]
    Unavailable(String),
}
