//! Files that are too big for Raft: storing them by content, and moving them between nodes.

pub mod archive;
mod store;

use std::convert::Infallible;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use gale_raft::state::Blob;
use gale_wire::frame::{self, FrameError};
use gale_wire::tls::Stream;
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::time::timeout;

pub use self::store::{BlobStore, Received};
use super::peer::{self, Purpose, Request};
use super::{Node, blocking};

const CHUNK_BYTES: usize = 256 << 10;

/// A transfer that makes no progress for this long is given up.
const STALL: Duration = Duration::from_secs(15);

/// The slowest transfer that a submit waits for.
const SLOWEST_BYTES_A_SECOND: u64 = 2 << 20;

/// A blob is on too few nodes to survive a failure.
#[derive(Debug, thiserror::Error)]
#[error("the topology's files reached {stored} of the {needed} voters needed: {causes}")]
pub struct TooFewCopies {
    stored: usize,
    needed: usize,
    causes: String,
}

/// Has a majority of the voters store a blob that this node holds, and adds them to its holders.
pub async fn replicate(node: &Arc<Node>, blob: &mut Blob, request: &str) -> Result<(), TooFewCopies> {
    let limit = STALL + Duration::from_secs(blob.size / SLOWEST_BYTES_A_SECOND);
    let voters = node.status().members.into_iter().filter(|peer| peer.voter);
    // As tasks of their own, the copies beyond the majority go on after this returns.
    let mut copies: FuturesUnordered<_> = voters
        .map(|voter| {
            let (node, hold) = (node.clone(), Request::Hold { blob: blob.clone(), request: request.to_owned() });
            tokio::spawn(async move { (peer::ask(&node, &voter.address, hold, limit).await, voter.address) })
        })
        .collect();
    let needed = copies.len() / 2 + 1;
    let (mut stored, mut causes) = (0, Vec::new());
    while stored < needed {
        match copies.next().await {
            Some(Ok((Ok(_), address))) => {
                stored += 1;
                blob.holders.extend(Some(address).filter(|address| *address != node.member.peer));
            }
            Some(Ok((Err(error), address))) => causes.push(format!("{address}: {error}")),
            Some(Err(error)) => causes.push(error.to_string()),
            None => return Err(TooFewCopies { stored, needed, causes: causes.join("; ") }),
        }
    }
    Ok(())
}

/// Stores a blob for a submission that is not in Raft yet.
pub async fn hold(node: &Node, blob: &Blob, request: &str) -> io::Result<()> {
    node.blobs.lease(blob.hash, request, Instant::now());
    fetch(node, blob).await.map(drop)
}

/// The blob's file on this node, downloaded first if need be.
pub async fn fetch(node: &Node, blob: &Blob) -> io::Result<PathBuf> {
    let path = node.blobs.path(&blob.hash);
    let _turn = node.blobs.download_turn(&blob.hash).await;
    if tokio::fs::try_exists(&path).await? {
        return Ok(path);
    }
    let others = node.addresses().into_iter().filter(|address| !blob.holders.contains(address));
    let mut causes = Vec::new();
    for address in blob.holders.iter().cloned().chain(others).filter(|address| *address != node.member.peer) {
        match download(node, &address, blob).await {
            Ok(()) => return Ok(path),
            Err(error) => causes.push(format!("{address}: {error}")),
        }
    }
    Err(io::Error::other(format!("no node could send the topology's files ({})", causes.join("; "))))
}

async fn download(node: &Node, address: &str, blob: &Blob) -> io::Result<()> {
    let mut stream = node.peers.open(address, &Purpose::Download(blob.hash)).await.map_err(io::Error::other)?;
    if !timeout(STALL, frame::read::<bool>(&mut stream)).await?.map_err(io::Error::other)? {
        return Err(io::Error::other("it has no copy"));
    }
    let mut incoming = node.blobs.receive()?;
    let mut content = stream.take(blob.size);
    let mut chunk = vec![0; CHUNK_BYTES];
    while let length @ 1.. = timeout(STALL, content.read(&mut chunk)).await?? {
        incoming.write(&chunk[..length]).await?;
    }
    let received = incoming.finish().await?;
    if received.hash != blob.hash {
        return Err(io::Error::other("its copy is damaged"));
    }
    node.blobs.keep(received).await
}

/// Answers a [`Purpose::Download`].
pub async fn send(node: &Node, hash: &[u8; 32], mut stream: Stream) -> Result<(), FrameError> {
    let file = tokio::fs::File::open(node.blobs.path(hash)).await;
    frame::write(&mut stream, &file.is_ok()).await?;
    tokio::io::copy_buf(&mut BufReader::with_capacity(CHUNK_BYTES, file?), &mut stream).await?;
    Ok(stream.shutdown().await?)
}

/// Removes unused blobs for as long as the node runs. The replica must have caught up first.
pub async fn sweep(node: &Arc<Node>) -> Infallible {
    let mut states = node.replica.state();
    loop {
        let (sweeper, state) = (node.clone(), states.borrow_and_update().clone());
        if let Err(error) = blocking(move || sweeper.blobs.sweep(&state, Instant::now())).await {
            tracing::warn!("cannot remove unused blobs: {error}");
        }
        tokio::select! {
            Ok(()) = states.changed() => {}
            () = tokio::time::sleep(Duration::from_secs(5)) => {}
        }
    }
}
