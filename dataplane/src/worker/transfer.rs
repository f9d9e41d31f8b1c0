//! Sends a checkpoint's blob to a node, and fetches what an attempt starts from. Both try until they succeed.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use gale_wire::checkpoint::{Load, Part, Receipt, Restore, Save};
use gale_wire::frame::{self, FrameError};
use gale_wire::tls::Stream;
use gale_wire::worker::{Opening, WorkerId};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::{sleep, timeout};

use super::nodes::Nodes;
use crate::checkpoint::blob;
use crate::checkpoint::schedule::Gathered;

const RETRY_PAUSES: (Duration, Duration) = (Duration::from_millis(50), Duration::from_secs(1));
/// A node that has frozen is given up after this long. Each such time-out doubles it, for a very large state.
const FIRST_PATIENCE: Duration = Duration::from_secs(20);
const LOOKS_AT_A_NEW_GUIDE: u32 = 3;

#[derive(Debug, thiserror::Error)]
enum TransferError {
    #[error(transparent)]
    Frame(#[from] FrameError),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("{0}")]
    Refused(String),
}

pub(super) struct Transfer {
    pub nodes: Arc<Nodes>,
    pub worker: WorkerId,
    pub attempt: u64,
}

impl Transfer {
    async fn persist<T, F: Future<Output = Result<T, TransferError>>>(
        &self,
        doing: &str,
        exchange: impl Fn(Stream) -> F,
    ) -> T {
        let (mut pause, mut patience) = (RETRY_PAUSES.0, FIRST_PATIENCE);
        let mut failures = 0;
        loop {
            // Without a leader no node can help. One that has just failed may have a full disk, so each gets a turn.
            let guide = self.nodes.wait_for_guide().await;
            let place = (guide + failures) % self.nodes.count().max(1);
            if let Some(stream) = self.nodes.dial(place).await {
                tokio::select! {
                    outcome = timeout(patience, exchange(stream)) => match outcome {
                        Ok(Ok(result)) => return result,
                        Ok(Err(error)) => tracing::info!("{doing} has to wait: {error}"),
                        Err(_) => patience *= 2,
                    },
                    () = self.replaced(guide) => continue,
                }
            }
            failures += 1;
            sleep(pause).await;
            pause = (pause * 2).min(RETRY_PAUSES.1);
        }
    }

    /// Returns when another node has taken this guide's place, and not just for a moment after an election.
    async fn replaced(&self, guide: usize) {
        let mut looks = 0;
        while looks < LOOKS_AT_A_NEW_GUIDE {
            sleep(RETRY_PAUSES.1).await;
            looks = if self.nodes.guide().is_some_and(|now| now != guide) { looks + 1 } else { 0 };
        }
    }

    pub async fn save(self, gathered: Gathered) -> Result<Part, serde_json::Error> {
        let stateful = gathered.stateful();
        let Gathered { cut, sections, began, longest_pause } = gathered;
        let pieces = &blob::encode(sections)?;
        let bytes = pieces.iter().map(|piece| piece.len() as u64).sum();
        let opening = &Opening::Save(Save { worker: self.worker.clone(), attempt: self.attempt, bytes });
        let exchange = |mut stream: Stream| async move {
            frame::write(&mut stream, opening).await?;
            for piece in pieces {
                stream.write_all(piece).await?;
            }
            stream.flush().await?;
            frame::read::<Result<Receipt, String>>(&mut stream).await?.map_err(TransferError::Refused)
        };
        let receipt = self.persist("saving a checkpoint", exchange).await;
        let (took_micros, pause_micros) = (began.elapsed().as_micros() as u64, longest_pause.as_micros() as u64);
        Ok(Part { checkpoint: cut.checkpoint, receipt, bytes, full: cut.full, stateful, took_micros, pause_micros })
    }

    pub async fn load(self) -> (Restore, Vec<Bytes>) {
        let opening = &Opening::Load(Load { worker: self.worker.clone(), attempt: self.attempt });
        let exchange = |mut stream: Stream| async move {
            frame::write(&mut stream, opening).await?;
            let restore = frame::read::<Result<Restore, String>>(&mut stream).await?.map_err(TransferError::Refused)?;
            let mut blobs = Vec::new();
            for length in restore.chains.iter().flatten() {
                let mut blob = Vec::new();
                if (&mut stream).take(*length).read_to_end(&mut blob).await? as u64 != *length {
                    return Err(TransferError::Io(std::io::ErrorKind::UnexpectedEof.into()));
                }
                blobs.push(blob.into());
            }
            Ok((restore, blobs))
        };
        self.persist("the restore", exchange).await
    }
}
