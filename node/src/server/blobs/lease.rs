//! The reasons to keep a blob that Raft does not refer to.

use std::path::{Path, PathBuf};
use std::sync::Weak;
use std::time::{Duration, Instant};

use gale_raft::state::ClusterState;
use serde::{Deserialize, Serialize};

/// How long a blob waits for its submission to reach Raft.
pub(super) const SUBMISSION_WAIT: Duration = Duration::from_secs(3600);

/// The same for a blob found at start, whose submission may have been under way.
pub(super) const WAIT_AT_START: Duration = Duration::from_secs(60);

/// What is about to refer to a blob.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Claim {
    /// The submission with this request.
    Submission(String),
    Checkpoint(Round),
}

/// A checkpoint that is under way.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Round {
    pub topology: String,
    pub attempt: u64,
    pub number: u64,
}

/// Keeps one blob.
pub(super) enum Lease {
    Submission {
        request: String,
        until: Instant,
    },
    /// It has no time limit, as a checkpoint is never given up, so an empty file carries it over a restart.
    Checkpoint(Round),
    /// The blob was found at start.
    Found {
        until: Instant,
    },
    /// For as long as this lives.
    Reader(Weak<()>),
}

impl Lease {
    pub(super) fn holds(&self, state: &ClusterState, is_used: bool, now: Instant) -> bool {
        match self {
            Self::Submission { request, until } => now < *until && state.submitted_as(request).is_none(),
            Self::Checkpoint(round) => !round.is_over(state),
            Self::Found { until } => now < *until && !is_used,
            Self::Reader(reader) => reader.strong_count() > 0,
        }
    }
}

impl Round {
    /// A replica that lags says no.
    fn is_over(&self, state: &ClusterState) -> bool {
        let Some(record) = state.topologies.get(&self.topology) else { return state.is_gone(&self.topology) };
        let has_ended = record.attempt == self.attempt && !record.status.wants_workers();
        has_ended || record.attempt > self.attempt || record.checkpoint_number() >= self.number
    }

    /// The empty file that stands for this round's lease on a blob.
    pub(super) fn marker(&self, blob: &Path) -> PathBuf {
        blob.with_added_extension(format!("{}.{}.{}", self.attempt, self.number, self.topology))
    }

    /// The blob and the round, if this is a marker.
    pub(super) fn of_marker(path: &Path) -> Option<(PathBuf, Self)> {
        let mut parts = path.file_name()?.to_str()?.splitn(4, '.');
        let blob = path.with_file_name(parts.next()?);
        let (attempt, number) = (parts.next()?.parse().ok()?, parts.next()?.parse().ok()?);
        Some((blob, Self { topology: parts.next()?.to_owned(), attempt, number }))
    }
}
