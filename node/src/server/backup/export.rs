//! Takes the state at one moment, gathers its blobs, and streams both.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::{self, BoxStream};
use gale_raft::Backup;
use gale_raft::state::{ClusterState, TopologyRecord};
use tokio::time::timeout;
use tokio_util::bytes::Bytes;

use super::{BackupError, PARCEL};
use crate::server::blobs::{self, Pin};
use crate::server::{Node, savepoint, wall_millis};

/// Each new checkpoint lets nodes drop earlier blobs, so gathering may have to start over from a later state.
const TRIES: usize = 10;

/// How long sinks have to commit the checkpoint that is backed up. If they do not, the restored ones will.
const COMMIT_PATIENCE: Duration = Duration::from_secs(3);

/// The length and the bytes of a backup. With `may_be_stale` it needs neither a majority nor every blob.
pub async fn export(
    node: &Arc<Node>,
    may_be_stale: bool,
) -> Result<(u64, BoxStream<'static, io::Result<Bytes>>), BackupError> {
    let mut tries = 1..TRIES;
    let (mut backup, pin) = loop {
        let synced = node.replica.sync().await;
        if let (Err(error), false) = (synced, may_be_stale) {
            return Err(BackupError::Incomplete(error.to_string()));
        }
        let state = ClusterState::clone(&node.state());
        let backup = Backup { at_millis: wall_millis(), stale: synced.is_err(), left_out: Vec::new(), state };
        match blobs::gather(node, backup.pieces()).await {
            Ok(pin) => break (backup, pin),
            Err(_) if !backup.stale && tries.next().is_some() => {}
            Err(_) if may_be_stale => break without_what_is_lost(node, backup).await,
            Err(error) => return Err(error.into()),
        }
    };
    if !backup.stale {
        note_commits(node, &mut backup.state).await;
    }
    let (head, pieces) = (PARCEL.head(&backup.encode()?)?, backup.pieces());
    let length = head.len() as u64 + pieces.iter().map(|piece| piece.size).sum::<u64>();
    Ok((length, stream::iter([Ok(head.into())]).chain(blobs::read(node, &pieces, pin)).boxed()))
}

async fn without_what_is_lost(node: &Node, mut backup: Backup) -> (Backup, Pin) {
    let pin = node.blobs.pin(&backup.pieces());
    let (topologies, kept) = (std::mem::take(&mut backup.state.topologies), std::mem::take(&mut backup.state.kept));
    for (id, record) in topologies {
        let mut alone = ClusterState::default();
        alone.topologies.insert(id, record.clone());
        let pieces = alone.pieces().collect();
        match blobs::gather(node, pieces).await {
            Ok(_) => backup.state.topologies.append(&mut alone.topologies),
            Err(_) => backup.left_out.push(record.topology().name.clone()),
        }
    }
    for (name, state) in kept {
        match blobs::gather(node, state.checkpoint.chains.concat()).await {
            Ok(_) => drop(backup.state.kept.insert(name, state)),
            Err(_) => backup.left_out.push(name),
        }
    }
    (backup, pin)
}

/// Output that is known to be committed need not be where it was when the backup is restored.
async fn note_commits(node: &Arc<Node>, state: &mut ClusterState) {
    let committed = async |record: Arc<TopologyRecord>| {
        let number = Some(record.checkpoint_number()).filter(|number| *number > 0 && record.status.wants_workers())?;
        let waiting = savepoint::is_committed(node, &record.id, number, |_| true);
        timeout(COMMIT_PATIENCE, waiting).await.ok().map(|_| (record.id.clone(), number))
    };
    let records: Vec<_> = state.topologies.values().cloned().collect();
    for (id, number) in join_all(records.into_iter().map(committed)).await.into_iter().flatten() {
        state.note_committed(&id, number);
    }
}
