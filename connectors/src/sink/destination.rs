//! What a system must do for a [`Sink`](super::Sink) to write to it.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use gale_dataplane::Obstacle;
use serde::{Deserialize, Serialize};

use super::rows::Rows;

/// A system that has been silent for this long is shown as an obstacle.
const SLOW: Duration = Duration::from_secs(3);

/// A connection to another system. It lives on a thread of its own, where it may block.
pub trait Destination: Send + 'static {
    /// Whether rows may be written on trial and then undone, to find those that would be refused.
    const ALLOWS_TRIALS: bool;

    /// Connects unless it is connected. `writer` is the name on the receipts that will follow, if any.
    fn open(&mut self, writer: Option<&str>, patience: &Patience) -> Result<(), Trouble>;

    /// Writes all of the rows that the system accepts, and returns the others in order.
    ///
    /// With a receipt, the rows and the receipt go into one transaction, which stays open. If the system already
    /// has this receipt or a later one of its writer, nothing is written.
    fn write(&mut self, rows: &Rows, receipt: Option<&Receipt>, patience: &Patience) -> Result<Vec<Refusal>, Trouble>;

    /// Commits or undoes the open transaction, if there is one.
    fn end(&mut self, commits: bool, patience: &Patience) -> Result<(), Trouble>;

    /// Gives up the connection and its open transaction.
    fn close(&mut self);
}

/// Names the output of one task for one checkpoint.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Receipt {
    /// The topology's id, the component and the task. It is the same in every attempt.
    pub writer: String,
    pub checkpoint: u64,
}

/// A row that the system will not take.
#[derive(Debug)]
pub struct Refusal {
    pub row: usize,
    pub cause: String,
}

/// Why a call to a [`Destination`] did not succeed.
#[derive(Debug, thiserror::Error)]
pub enum Trouble {
    /// The connection is closed, and the batch is tried again after a pause.
    #[error("{0}")]
    Passing(String),
    /// No retry can help.
    #[error("{0}")]
    Lasting(String),
    #[error("the task has stopped")]
    Stopped,
}

/// Lets a destination wait for as long as its task lives, and shows a long wait.
pub struct Patience {
    pub(super) obstacle: Obstacle,
    pub(super) stopped: Arc<AtomicBool>,
}

impl Patience {
    /// Call this a few times a second during a wait that began at `since`.
    pub fn check(&self, since: Instant, cause: impl FnOnce() -> String) -> Result<(), Trouble> {
        if self.stopped.load(Relaxed) {
            return Err(Trouble::Stopped);
        }
        if since.elapsed() >= SLOW {
            self.obstacle.show(cause());
        }
        Ok(())
    }
}
