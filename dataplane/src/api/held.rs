//! An input that a bolt settles by hand.

use std::fmt;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use smallvec::SmallVec;

use crate::ack::Root;
use crate::{OwnedTuple, Tuple};

/// The trees of tuples that were dropped unsettled during the current call.
pub(crate) type Dropped = Arc<Mutex<Vec<Root>>>;

/// An input that is neither acked nor failed yet. Give it to [`Output::ack`](crate::Output::ack) or
/// [`Output::fail`](crate::Output::fail).
///
/// If it is dropped instead, its trees time out. If its task is rebuilt, they are replayed at once.
#[must_use = "a held tuple that is neither acked nor failed times out"]
pub struct Held {
    pub(super) tuple: OwnedTuple,
    pub(super) end_address: usize,
    pub(super) roots: SmallVec<[Root; 2]>,
    pub(super) edge: u64,
    pub(super) since: Instant,
    pub(super) dropped: Dropped,
    /// A copy for checkpoints, if no spout can replay it.
    pub(super) _result: Option<Arc<OwnedTuple>>,
}

impl Held {
    /// The tuple.
    #[inline]
    pub fn tuple(&self) -> Tuple<'_> {
        self.tuple.tuple()
    }

    /// Whether any tree waits for it to be acked.
    pub fn is_tracked(&self) -> bool {
        !self.roots.is_empty()
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        if !self.roots.is_empty() {
            self.dropped.lock().extend_from_slice(&self.roots);
        }
    }
}

impl fmt::Debug for Held {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.tuple.fmt(f)
    }
}
