//! Gets a checkpoint that holds everything up to now, and turns it into a savepoint's bytes.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use gale_raft::RequestError;
use gale_raft::state::{Checkpoint, ClusterState, Command, Refusal, TopologyRecord};
use tokio::time::{sleep, timeout};
use tokio_util::bytes::Bytes;

use super::file;
use crate::server::Node;
use crate::server::blobs::{self, FetchError, Pin};
use crate::server::peer::{self, Reply, Request};

/// How long a topology has to complete and commit a checkpoint.
const PATIENCE: Duration = Duration::from_secs(300);

/// Commits are known only to the leader, which is asked this often.
const COMMIT_POLL: Duration = Duration::from_millis(20);
const LEADER_LIMIT: Duration = Duration::from_secs(2);

/// Why there is no savepoint.
#[derive(Debug, thiserror::Error)]
pub enum ExportError {
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("topology {0} has not completed a checkpoint, and does not run; `gale status {0}` says why")]
    NoneYet(String),
    #[error("topology {0} did not complete and commit a checkpoint within {PATIENCE:?}; `gale status {0}` may say why")]
    TimedOut(String),
    #[error(transparent)]
    Raft(#[from] RequestError),
    #[error(transparent)]
    Fetch(#[from] FetchError),
    #[error("cannot write the savepoint: {0}")]
    Io(#[from] io::Error),
}

/// The length and the bytes of a savepoint of the topology, or the kept state, with this id or name.
pub async fn export(
    node: &Arc<Node>,
    id_or_name: &str,
) -> Result<(u64, BoxStream<'static, io::Result<Bytes>>), ExportError> {
    node.replica.sync().await?;
    let state = node.state();
    let id = match state.find(id_or_name) {
        Some(record) if !record.topology().rolls_back() => {
            return Err(Refusal::NoCheckpoints(record.topology().name.clone()).into());
        }
        Some(record) => &record.id,
        None => state.kept.get(id_or_name).map_or(id_or_name, |kept| &kept.id),
    };
    let (checkpoint, pin) = loop {
        if let Some(settled) = try_to_settle(node, id).await? {
            break settled;
        }
    };
    let (head, pieces) = (file::head(&checkpoint)?, checkpoint.chains.concat());
    let length = head.len() as u64 + checkpoint.bytes();
    Ok((length, stream::iter([Ok(head.into())]).chain(blobs::read(node, &pieces, pin)).boxed()))
}

/// A checkpoint whose blobs are on this node, or `None` if the topology changed course meanwhile.
async fn try_to_settle(node: &Arc<Node>, id: &str) -> Result<Option<(Checkpoint, Pin)>, ExportError> {
    let late = |_| ExportError::TimedOut(id.to_owned());
    let state = node.state();
    let attempt = running(&state, id).map(|record| record.attempt);
    let is_on_course = |state: &ClusterState| running(state, id).map(|record| record.attempt) == attempt;
    if let Some(record) = running(&state, id) {
        // The next checkpoint may have begun before this request.
        let number = record.checkpoint_number() + 2;
        node.replica.write(Command::WantCheckpoint { topology: id.to_owned(), number }).await?;
        let is_due = |state: &Arc<ClusterState>| {
            !is_on_course(state) || running(state, id).is_some_and(|record| record.checkpoint_number() >= number)
        };
        let mut states = node.replica.state();
        timeout(PATIENCE, states.wait_for(is_due)).await.map_err(late)?.map_err(|_| RequestError::Stopped)?;
    }
    let state = node.state();
    if !is_on_course(&state) {
        return Ok(None);
    }
    let mut checkpoint = Checkpoint::clone(last(&state, id)?);
    let pin = match blobs::gather(node, checkpoint.chains.concat()).await {
        Ok(pin) => pin,
        Err(error) => {
            // A later checkpoint may have let other nodes drop the blob.
            node.replica.sync().await?;
            return if *last(&node.state(), id)? == checkpoint { Err(error.into()) } else { Ok(None) };
        }
    };
    if attempt.is_some() {
        let committing = is_committed(node, id, checkpoint.facts.number, is_on_course);
        if !timeout(PATIENCE, committing).await.map_err(late)? {
            return Ok(None);
        }
        checkpoint.commits = false;
    }
    Ok(Some((checkpoint, pin)))
}

/// Waits until all of a topology's sinks have committed a checkpoint, for as long as `is_on_course` holds.
pub async fn is_committed(
    node: &Arc<Node>,
    id: &str,
    number: u64,
    is_on_course: impl Fn(&ClusterState) -> bool,
) -> bool {
    while is_on_course(&node.state()) {
        let reply = peer::ask_leader(node, Request::Committed(id.to_owned()), LEADER_LIMIT).await;
        if matches!(reply, Ok(Reply::Committed(committed)) if committed >= number) {
            return true;
        }
        sleep(COMMIT_POLL).await;
    }
    false
}

/// The topology, if it has workers that can take checkpoints.
fn running<'a>(state: &'a ClusterState, id: &str) -> Option<&'a TopologyRecord> {
    let record = state.topologies.get(id)?;
    (record.status.wants_workers() && !record.seats.is_empty()).then_some(record)
}

fn last<'a>(state: &'a ClusterState, id: &str) -> Result<&'a Checkpoint, ExportError> {
    if let Some(record) = state.topologies.get(id) {
        return record.checkpoint.as_deref().ok_or_else(|| ExportError::NoneYet(record.topology().name.clone()));
    }
    let kept = state.kept.values().find(|kept| kept.id == id);
    Ok(&kept.ok_or_else(|| Refusal::NoTopology(id.to_owned()))?.checkpoint)
}
