//! openraft's types as Gale fills them in, and its timing.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use openraft::SnapshotPolicy;
use openraft::type_config::alias;
use serde::{Deserialize, Serialize};

use crate::state::{ClusterState, Command, Outcome};

openraft::declare_raft_types!(pub(crate) Types: D = Proposal, R = Outcome);

pub(crate) type Raft = openraft::Raft<Types, crate::store::Machine>;
pub(crate) type LogEntry = alias::EntryOf<Types>;
pub(crate) type LogId = alias::LogIdOf<Types>;
pub(crate) type Vote = alias::VoteOf<Types>;
pub(crate) type Membership = alias::StoredMembershipOf<Types>;
pub(crate) type SnapshotMeta = alias::SnapshotMetaOf<Types>;
pub(crate) type Snapshot = alias::SnapshotOf<Types, Arc<ClusterState>>;

/// How long a leader is believed after it was last heard. An election follows 1 to 1.4 s after that.
pub(crate) const LEASE: Duration = Duration::from_millis(1400);

/// How many log entries pass between snapshots.
pub(crate) const SNAPSHOT_EVERY: u64 = 500;

/// A command in the log. openraft prints these, and a topology's settings may hold passwords.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Proposal(pub(crate) Command);

impl fmt::Display for Proposal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("command")
    }
}

impl fmt::Debug for Proposal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

pub(crate) fn config() -> openraft::Config {
    openraft::Config {
        cluster_name: "gale".to_owned(),
        heartbeat_interval: 200,
        election_timeout_min: 1000,
        election_timeout_max: LEASE.as_millis() as u64,
        enable_pre_vote: Some(true),
        install_snapshot_timeout: 60_000,
        snapshot_policy: SnapshotPolicy::LogsSinceLast(SNAPSHOT_EVERY),
        max_in_snapshot_log_to_keep: SNAPSHOT_EVERY / 5,
        api_channel_size: Some(1024),
        ..Default::default()
    }
}
