//! What a node asks a worker directly.
//!
//! The node connects to the worker's link port with its own certificate, and then sends one [`Request`] at a
//! time. Closing the connection withdraws the request.

use std::cmp::Reverse;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// The most entries that a [`Select::Top`] may ask for.
pub const MOST_TOP: u32 = 1000;

/// The most JSON that one answer may hold.
pub const MOST_ANSWER_BYTES: usize = 16 << 20;

/// The most that the arguments of a call may hold.
pub const MOST_ARGUMENT_BYTES: usize = 1 << 20;

/// How long a bolt's tasks have to answer a query.
pub const QUERY_LIMIT: Duration = Duration::from_secs(10);

/// A worker closes a connection that has had no request for this long.
pub const IDLE_LIMIT: Duration = Duration::from_secs(60);

/// A question for a worker.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Request {
    /// Reads keyed state from this worker's tasks of a bolt. The answer is a `Result<Reading, Refusal>`.
    State(Query),
    /// Makes a DRPC call through one of this worker's spouts. The answer is a `Result<String, Refusal>`.
    Call {
        /// The function's name.
        function: String,
        /// Its arguments.
        args: String,
    },
}

/// What to read of a bolt's keyed state.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Query {
    /// The bolt's id.
    pub component: String,
    /// The state's name, which may be left out if the bolt has only one.
    pub state: Option<String>,
    /// Which entries.
    pub select: Select,
}

/// Which entries of a keyed state to read.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Select {
    /// The one whose key has these fields. Each is as the user typed it, and matches that text or, if it is
    /// JSON, that value.
    Key(Vec<String>),
    /// The highest, in falling order.
    Top {
        /// How many.
        count: u32,
        /// The field to rank by, if the values are not themselves numbers.
        by: Option<String>,
    },
}

/// What some tasks of one bolt answered.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Reading {
    /// The attempt that the tasks belong to.
    pub attempt: u64,
    /// How many tasks answered.
    pub tasks: u32,
    /// The state's name.
    pub state: String,
    /// The names of its key's fields.
    pub fields: Vec<String>,
    /// The entries, in order.
    pub found: Vec<Found>,
    /// Why some value had no number to be ranked by.
    pub unranked: Option<String>,
    /// The longest that a task spent on it.
    pub busy: Duration,
}

/// One entry of a state.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Found {
    /// Its place in the answer.
    pub place: Place,
    /// The key's values, as a JSON list.
    pub key: String,
    /// The value, as JSON.
    pub value: String,
}

/// Sorts entries: the highest rank first, and then by key.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Place {
    /// The number that it is ranked by.
    pub rank: Reverse<Rank>,
    /// The key, as bytes that sort as its values do.
    pub key: Vec<u8>,
}

/// A number that sorts among those of any type: the nearest float as ordered bits, then what that rounded off.
pub type Rank = (i64, i64);

impl Reading {
    /// Adds what other tasks answered to the same query.
    pub fn merge(mut self, other: Self, select: &Select) -> Result<Self, Refusal> {
        if self.tasks == 0 {
            return Ok(other);
        }
        if self.attempt != other.attempt {
            return Err(Refusal::restarting());
        }
        self.tasks += other.tasks;
        self.busy = self.busy.max(other.busy);
        self.unranked = self.unranked.or(other.unranked);
        self.found.extend(other.found);
        self.found.sort_by(|first, second| first.place.cmp(&second.place));
        if let Select::Top { count, .. } = select {
            self.found.truncate(*count as usize);
        }
        let bytes = self.found.iter().map(Found::bytes).sum::<usize>();
        if bytes > MOST_ANSWER_BYTES { Err(Refusal::too_large()) } else { Ok(self) }
    }
}

impl Found {
    /// What it counts towards [`MOST_ANSWER_BYTES`].
    pub fn bytes(&self) -> usize {
        self.key.len() + self.value.len()
    }
}

/// Why a worker has no answer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Refusal {
    /// The request makes no sense.
    #[error("{0}")]
    Invalid(String),
    /// It names something that does not exist.
    #[error("{0}")]
    Missing(String),
    /// It cannot be answered now, but may be later.
    #[error("{0}")]
    Unavailable(String),
    /// Too many others are waiting.
    #[error("{0}")]
    Crowded(String),
    /// A bolt failed the call's tuple.
    #[error("{0}")]
    Failed(String),
    /// No answer came in time.
    #[error("{0}")]
    TimedOut(String),
}

impl Refusal {
    /// The tasks are being built, or are returning to a checkpoint.
    pub fn restarting() -> Self {
        Self::Unavailable("the topology's tasks are starting or being restored; try again".to_owned())
    }

    /// The answer would be past [`MOST_ANSWER_BYTES`].
    pub fn too_large() -> Self {
        Self::Invalid(format!("the answer is past the limit of {} MiB; ask for fewer entries", MOST_ANSWER_BYTES >> 20))
    }

    /// A query has had no answer for [`QUERY_LIMIT`].
    pub fn unread(bolt: &str) -> Self {
        Self::TimedOut(format!("a task of `{bolt}` has not answered within {QUERY_LIMIT:?}"))
    }

    /// A call has had no answer for this long.
    pub fn unanswered(function: &str, limit: Duration) -> Self {
        let seconds = limit.as_secs_f64();
        Self::TimedOut(format!("`{function}` gave no answer within {seconds} s (drpc.request.timeout.secs)"))
    }
}
