//! Takes a worker's share of a checkpoint, and gives it the state that an attempt starts from.

use std::pin::pin;
use std::sync::Arc;

use futures_util::TryStreamExt;
use gale_raft::RequestError;
use gale_raft::state::{Command, Piece, TopologyRecord};
use gale_wire::checkpoint::{Load, Receipt, Restore, Save};
use gale_wire::frame::{self, FrameError};
use gale_wire::tls::Stream;
use gale_wire::worker::WorkerId;
use tokio::io::AsyncWriteExt;

use crate::server::blobs::{self, Claim, FetchError, Pin, Round, StoreError};
use crate::server::{Node, wall_millis};

/// Why a worker is not served.
#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("this worker or its attempt has been replaced")]
    Stale,
    #[error(transparent)]
    Raft(#[from] RequestError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Fetch(#[from] FetchError),
}

impl Error {
    fn tell(self, worker: &WorkerId, action: &str) -> String {
        if !matches!(self, Self::Stale) {
            tracing::warn!("{}: worker {} cannot {action} a checkpoint: {self}", worker.topology, worker.index);
        }
        self.to_string()
    }
}

/// Answers a [`Save`].
pub async fn save(node: &Arc<Node>, save: &Save, mut stream: Stream) -> Result<(), FrameError> {
    let receipt = store(node, save, &mut stream).await.map_err(|error| error.tell(&save.worker, "save"));
    frame::write(&mut stream, &receipt).await?;
    Ok(stream.shutdown().await?)
}

/// The blob is read even if it is refused, since the worker would miss an answer that came while it wrote.
async fn store(node: &Arc<Node>, save: &Save, stream: &mut Stream) -> Result<Receipt, Error> {
    let (file, record) =
        tokio::join!(blobs::receive(node, stream, save.bytes), current(node, &save.worker, save.attempt));
    let round = Round {
        topology: save.worker.topology.clone(),
        attempt: save.attempt,
        number: record?.checkpoint_number() + 1,
    };
    let blob = blobs::store(node, file.map_err(StoreError::from)?, &Claim::Checkpoint(round)).await?;
    Ok(Receipt { blob: hex::encode(blob.hash), holders: blob.holders })
}

/// Answers a [`Load`].
pub async fn load(node: &Node, load: &Load, mut stream: Stream) -> Result<(), FrameError> {
    match prepare(node, load).await {
        Ok((restore, pieces, pin)) => {
            frame::write(&mut stream, &Ok::<_, String>(restore)).await?;
            let mut chunks = pin!(blobs::read(node, &pieces, pin));
            while let Some(chunk) = chunks.try_next().await? {
                stream.write_all(&chunk).await?;
            }
        }
        Err(error) => frame::write(&mut stream, &Err::<Restore, _>(error.tell(&load.worker, "load"))).await?,
    }
    Ok(stream.shutdown().await?)
}

async fn prepare(node: &Node, load: &Load) -> Result<(Restore, Vec<Piece>, Pin), Error> {
    let record = current(node, &load.worker, load.attempt).await?;
    let checkpoint = record.checkpoint.clone().unwrap_or_default();
    let own = checkpoint.chains.get(load.worker.index as usize).filter(|_| checkpoint.is_made_by(&record.placement));
    let chains = own.map_or(&checkpoint.chains[..], std::slice::from_ref);
    let restore = Restore {
        checkpoint: checkpoint.facts.number,
        chains: chains.iter().map(|chain| chain.iter().map(|piece| piece.size).collect()).collect(),
        own: own.is_some(),
        commits: checkpoint.commits,
        dropped: checkpoint.dropped.clone(),
    };
    let pieces = chains.concat();
    match blobs::gather(node, pieces.clone()).await {
        Ok(pin) => Ok((restore, pieces, pin)),
        // A blob also goes when a later checkpoint replaces it.
        Err(error)
            if error.is_lost && current(node, &load.worker, load.attempt).await?.checkpoint == record.checkpoint =>
        {
            let cause = format!("the state that it must start from is lost: {error}");
            let (topology, attempt, figures) = (record.id.clone(), load.attempt, Arc::default());
            node.replica
                .write(Command::Fail { topology, attempt, cause, figures, committed: 0, at_millis: wall_millis() })
                .await?;
            Err(error.into())
        }
        Err(error) => Err(error.into()),
    }
}

/// The up-to-date record, if this worker and attempt are still the ones that run.
async fn current(node: &Node, worker: &WorkerId, attempt: u64) -> Result<Arc<TopologyRecord>, Error> {
    node.replica.sync().await?;
    let is_current = |record: &&Arc<TopologyRecord>| {
        record.status.wants_workers() && record.attempt == attempt && record.process(worker).is_some()
    };
    node.state().topologies.get(&worker.topology).filter(is_current).cloned().ok_or(Error::Stale)
}
