//! Savepoints: a checkpoint as one portable file, on its way out of a cluster or into one.

mod export;
mod file;

use std::io::SeekFrom;
use std::path::Path;
use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};
use gale_raft::state::Piece;
use tokio::io::AsyncSeekExt;

pub(super) use self::export::{ExportError, export};
pub use self::file::{Flaw, Savepoint, is_savepoint, verify};
use super::Node;
use super::blobs::{self, Claim, StoreError};

/// Stores the blobs of a verified file on a majority of the voters.
pub(super) async fn import(
    node: &Arc<Node>,
    path: &Path,
    savepoint: &Savepoint,
    claim: &Claim,
) -> Result<(), StoreError> {
    let mut end = savepoint.offset;
    let place = |piece: Piece| {
        end += piece.size;
        (end - piece.size, piece.size)
    };
    let places: Vec<_> = savepoint.checkpoint.pieces().map(place).collect();
    let store = |(start, size)| async move {
        let mut file = tokio::fs::File::open(path).await?;
        file.seek(SeekFrom::Start(start)).await?;
        blobs::store(node, blobs::receive(node, file, size).await?, claim).await.map(drop)
    };
    stream::iter(places).map(Ok).try_for_each_concurrent(blobs::AT_ONCE, store).await
}
