//! The reasons to keep a blob that Raft does not refer to.

use std::path::{Path, PathBuf};
use std::sync::Weak;
use std::time::{Duration, Instant};

use gale_raft::state::ClusterState;
use serde::{Deserialize, Serialize};

/// How long a blob waits for its submission to reach Raft.
pub(super) const SUBMISSION_WAIT: Duration = Duration::from_secs(3600);

/// What is about to refer to a blob.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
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
    /// An empty file carries it over a restart. A checkpoint is never given up, so only a submission minds `since`.
    Claimed { claim: Claim, since: Instant },
    /// For as long as this lives.
    Reader(Weak<()>),
}

impl Lease {
    pub(super) fn holds(&self, state: &ClusterState, now: Instant) -> bool {
        match self {
            Self::Claimed { claim: Claim::Submission(request), since } => {
                now < *since + SUBMISSION_WAIT && state.submitted_as(request).is_none()
            }
            Self::Claimed { claim: Claim::Checkpoint(round), .. } => !round.is_over(state),
            Self::Reader(reader) => reader.strong_count() > 0,
        }
    }

    pub(super) fn is_for(&self, wanted: &Claim) -> bool {
        matches!(self, Self::Claimed { claim, .. } if claim == wanted)
    }
}

impl Round {
    /// A replica that lags says no.
    fn is_over(&self, state: &ClusterState) -> bool {
        let Some(record) = state.topologies.get(&self.topology) else { return state.is_gone(&self.topology) };
        let has_ended = record.attempt == self.attempt && !record.status.wants_workers();
        has_ended || record.attempt > self.attempt || record.checkpoint_number() >= self.number
    }
}

impl Claim {
    /// The empty file that stands for this claim's lease on a blob.
    pub(super) fn marker(&self, blob: &Path) -> PathBuf {
        blob.with_added_extension(match self {
            Self::Submission(request) => format!("submission.{request}"),
            Self::Checkpoint(round) => format!("{}.{}.{}", round.attempt, round.number, round.topology),
        })
    }

    /// The blob and the claim, if this is a marker.
    pub(super) fn of_marker(path: &Path) -> Option<(PathBuf, Self)> {
        let (blob, rest) = path.file_name()?.to_str()?.split_once('.')?;
        let claim = match rest.split_once('.')? {
            ("submission", request) => Self::Submission(request.to_owned()),
            (attempt, rest) => {
                let (number, topology) = rest.split_once('.')?;
                let (attempt, number) = (attempt.parse().ok()?, number.parse().ok()?);
                Self::Checkpoint(Round { topology: topology.to_owned(), attempt, number })
            }
        };
        Some((path.with_file_name(blob), claim))
    }
}
