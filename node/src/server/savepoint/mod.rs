//! Savepoints: a checkpoint as one portable file, on its way out of a cluster or into one.

mod export;
mod file;
mod parcel;

use std::io::SeekFrom;
use std::path::Path;
use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};
use gale_raft::state::Piece;
use tokio::io::AsyncSeekExt;

pub(super) use self::export::{ExportError, export, is_committed};
pub use self::file::{Savepoint, is_savepoint, verify};
pub use self::parcel::Flaw;
pub(super) use self::parcel::Parcel;
use super::Node;
use super::blobs::{self, Claim, StoreError};

/// Stores the blobs of a verified file, which start at `offset`, on a majority of the voters.
pub(super) async fn import(
    node: &Arc<Node>,
    path: &Path,
    offset: u64,
    pieces: Vec<Piece>,
    claim: &Claim,
) -> Result<(), StoreError> {
    let mut end = offset;
    let place = |piece: Piece| {
        end += piece.size;
        (end - piece.size, piece.size)
    };
    let places: Vec<_> = pieces.into_iter().map(place).collect();
    let store = |(start, size)| async move {
        let mut file = tokio::fs::File::open(path).await?;
        file.seek(SeekFrom::Start(start)).await?;
        blobs::store(node, blobs::receive(node, file, size).await?, claim).await.map(drop)
    };
    stream::iter(places).map(Ok).try_for_each_concurrent(blobs::AT_ONCE, store).await
}
