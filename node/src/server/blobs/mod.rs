//! Files that are too big for Raft: storing them by content, and moving them between nodes.

pub mod archive;
mod incoming;
mod lease;
mod space;
mod store;
mod turns;
mod unpacked;
mod upkeep;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::stream::{self, FuturesUnordered};
use futures_util::{StreamExt, TryStreamExt};
use gale_raft::state::{Blob, Piece};
use gale_wire::frame::{self, FrameError};
use gale_wire::tls::Stream;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::time::timeout;
use tokio_util::bytes::Bytes;
use tokio_util::io::ReaderStream;

pub use self::incoming::Received;
pub use self::lease::{Claim, Round};
pub use self::space::{is_full, writing};
pub use self::store::{BlobStore, Pin, is_next};
pub use self::unpacked::provide;
pub use self::upkeep::{stock, stock_newcomers, stock_on, upkeep};
use super::Node;
use super::peer::{self, Purpose, Request};

const CHUNK_BYTES: usize = 256 << 10;

/// A blob up to this size travels inside the request to hold it, so that all copies are written at once.
const SMALL_BYTES: u64 = 64 << 10;

/// How many of a checkpoint's blobs are moved at a time.
pub const AT_ONCE: usize = 8;

/// A transfer that makes no progress for this long is given up.
const STALL: Duration = Duration::from_secs(15);

/// The slowest transfer that is waited for.
const SLOWEST_BYTES_A_SECOND: u64 = 2 << 20;

/// Why a blob is not safe.
#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("this node cannot store a file: {0}")]
    Disk(#[from] io::Error),
    #[error("a file reached {stored} of the {needed} voters needed: {causes}")]
    TooFewCopies { stored: usize, needed: usize, causes: String },
}

/// No node gave a good copy of a blob.
#[derive(Debug, thiserror::Error)]
#[error("there is no good copy of {} ({causes}); {remedy}", path.display())]
pub struct FetchError {
    hash: [u8; 32],
    path: PathBuf,
    causes: String,
    remedy: &'static str,
    /// Whether a copy failed on its way here, so that asking again may help even if no other node comes back.
    may_be_at_hand: bool,
    /// Whether every node answered, so that asking again is of no use.
    pub is_lost: bool,
}

/// Why one node gave no good copy.
#[derive(Debug, thiserror::Error)]
enum Miss {
    #[error("it has no copy")]
    Absent,
    #[error("its copy is damaged")]
    Damaged,
    #[error("its copy cannot be read: {0}")]
    Unreadable(String),
    #[error(transparent)]
    Unreachable(peer::PeerError),
    #[error(transparent)]
    Broken(#[from] io::Error),
}

impl From<FetchError> for io::Error {
    fn from(error: FetchError) -> Self {
        Self::other(error)
    }
}

/// Reads exactly `size` bytes into a file that is not stored yet.
pub async fn receive(node: &Node, source: impl AsyncRead + Unpin, size: u64) -> io::Result<Received> {
    let (mut incoming, mut content) = (node.blobs.receive()?, source.take(size));
    let mut chunk = vec![0; size.clamp(1, CHUNK_BYTES as u64) as usize];
    while incoming.size() < size {
        match timeout(STALL, content.read(&mut chunk)).await?? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            length => incoming.write(&chunk[..length]).await?,
        }
    }
    incoming.finish().await
}

/// Stores a file on a majority of the voters, and on this node.
pub async fn store(node: &Arc<Node>, file: Received, claim: &Claim) -> Result<Blob, StoreError> {
    let mut blob = Blob { hash: file.hash, size: file.size, holders: vec![node.member.peer.clone()] };
    let content = if file.size <= SMALL_BYTES {
        Some(tokio::fs::read(file.path()).await?)
    } else {
        node.blobs.lease(&blob.hash, claim, Instant::now())?;
        node.blobs.keep(file).await?;
        None
    };
    let request = Request::Hold { blob: blob.clone(), claim: claim.clone(), content };
    let stored = replicate(node, &mut blob, request).await;
    // A worker tries its checkpoint again, but a submission has failed for good.
    if stored.is_err() && matches!(claim, Claim::Submission(_)) {
        for address in node.addresses() {
            let (node, release) = (node.clone(), Request::Release(claim.clone()));
            tokio::spawn(async move { peer::ask(&node, &address, release, STALL).await });
        }
    }
    stored.map(|()| blob)
}

/// How long another node may take to fetch this much.
fn time_for(bytes: u64) -> Duration {
    STALL + Duration::from_secs(bytes / SLOWEST_BYTES_A_SECOND)
}

fn voters(node: &Node) -> Vec<String> {
    node.status().members.into_iter().filter(|peer| peer.voter).map(|peer| peer.address).collect()
}

/// A majority of voters that have changed meanwhile would not do, so the copies are then counted again.
async fn replicate(node: &Arc<Node>, blob: &mut Blob, request: Request) -> Result<(), StoreError> {
    loop {
        let asked = voters(node);
        copy_to(node, asked.clone(), blob, &request).await?;
        if voters(node) == asked {
            return Ok(());
        }
    }
}

async fn copy_to(node: &Arc<Node>, voters: Vec<String>, blob: &mut Blob, request: &Request) -> Result<(), StoreError> {
    let limit = time_for(blob.size);
    // As tasks of their own, the copies beyond the majority go on after this returns.
    let copy = |address: String| {
        let (node, request) = (node.clone(), request.clone());
        tokio::spawn(async move { (peer::ask(&node, &address, request, limit).await, address) })
    };
    if !voters.contains(&node.member.peer) {
        // This copy counts for nothing, but speeds up a restore here.
        drop(copy(node.member.peer.clone()));
    }
    let mut copies: FuturesUnordered<_> = voters.into_iter().map(copy).collect();
    let needed = copies.len() / 2 + 1;
    let (mut stored, mut causes) = (0, Vec::new());
    while stored < needed {
        match copies.next().await {
            Some(Ok((Ok(_), address))) => {
                stored += 1;
                blob.holders.extend(Some(address).filter(|address| !blob.holders.contains(address)));
            }
            Some(Ok((Err(error), address))) => causes.push(format!("{address}: {error}")),
            Some(Err(error)) => causes.push(error.to_string()),
            None => return Err(StoreError::TooFewCopies { stored, needed, causes: causes.join("; ") }),
        }
    }
    Ok(())
}

/// Stores a blob that Raft does not refer to yet.
pub async fn hold(node: &Node, blob: &Blob, claim: &Claim, content: Option<Vec<u8>>) -> io::Result<()> {
    node.blobs.lease(&blob.hash, claim, Instant::now())?;
    match content {
        Some(content) => keep_if_sound(node, &content[..], Piece { hash: blob.hash, size: blob.size })
            .await
            .map_err(io::Error::other),
        None => {
            fetch(node, blob).await?;
            node.blobs.sync_names().await
        }
    }
}

/// Brings good copies of these blobs to this node.
pub async fn gather(node: &Node, pieces: Vec<Piece>) -> Result<Pin, FetchError> {
    let pin = node.blobs.pin(&pieces);
    let fetching = stream::iter(pieces).map(Ok);
    fetching.try_for_each_concurrent(AT_ONCE, |piece| fetch_piece(node, piece)).await.map(|()| pin)
}

/// The leader is asked first: it is a voter, and known to be alive.
async fn fetch_piece(node: &Node, Piece { hash, size }: Piece) -> Result<(), FetchError> {
    let holders = node.status().leader.into_iter().map(|leader| leader.address).collect();
    fetch(node, &Blob { hash, size, holders }).await.map(drop)
}

/// The blob's file on this node, downloaded first if it is missing or damaged.
pub async fn fetch(node: &Node, blob: &Blob) -> Result<PathBuf, FetchError> {
    let (path, piece) = (node.blobs.path(&blob.hash), Piece { hash: blob.hash, size: blob.size });
    let _turn = node.blobs.turns.take(&path).await;
    let miss = match node.blobs.verify(piece).await {
        Ok(true) => return Ok(path),
        Ok(false) => Miss::Damaged,
        Err(error) => error_of_copy(&error).map_or(Miss::Absent, Miss::Unreadable),
    };
    let was_damaged = !matches!(miss, Miss::Absent);
    let mut misses = vec![(node.member.peer.clone(), miss)];
    let others = node.addresses().into_iter().filter(|address| !blob.holders.contains(address));
    for address in blob.holders.iter().cloned().chain(others).filter(|address| *address != node.member.peer) {
        match download(node, &address, piece).await {
            Ok(()) if was_damaged => {
                tracing::warn!("{} was damaged, and has been replaced from {address}", path.display());
                return Ok(path);
            }
            Ok(()) => return Ok(path),
            Err(miss) => misses.push((address, miss)),
        }
    }
    let may_be_at_hand = misses.iter().any(|(_, miss)| matches!(miss, Miss::Broken(_)));
    let is_lost = misses.iter().all(|(_, miss)| matches!(miss, Miss::Absent | Miss::Damaged));
    let remedy = match is_lost {
        true => "put a good one there from a backup, or kill the topology and submit it again",
        false => "it is fetched as soon as that has been put right",
    };
    let causes: Vec<String> = misses.iter().map(|(address, miss)| format!("{address}: {miss}")).collect();
    Err(FetchError { hash: blob.hash, path, causes: causes.join("; "), remedy, may_be_at_hand, is_lost })
}

/// Why a copy cannot be read, or `None` if there is none.
fn error_of_copy(error: &io::Error) -> Option<String> {
    (error.kind() != io::ErrorKind::NotFound).then(|| error.to_string())
}

async fn download(node: &Node, address: &str, piece: Piece) -> Result<(), Miss> {
    let mut stream = node.peers.open(address, &Purpose::Download(piece.hash)).await.map_err(Miss::Unreachable)?;
    let size = timeout(STALL, frame::read::<Option<u64>>(&mut stream)).await.map_err(io::Error::from)?;
    if size.map_err(io::Error::other)?.ok_or(Miss::Absent)? != piece.size {
        return Err(Miss::Damaged);
    }
    if piece.size >= incoming::WRITE_BYTES as u64 {
        space::check_room(&node.folders.scratch(), piece.size).map_err(writing(&node.blobs.path(&piece.hash)))?;
    }
    keep_if_sound(node, stream, piece).await
}

async fn keep_if_sound(node: &Node, source: impl AsyncRead + Unpin, piece: Piece) -> Result<(), Miss> {
    let received = receive(node, source, piece.size).await?;
    if received.hash != piece.hash {
        return Err(Miss::Damaged);
    }
    Ok(node.blobs.keep(received).await?)
}

/// Answers a [`Purpose::Download`].
pub async fn send(node: &Node, hash: &[u8; 32], mut stream: Stream) -> Result<(), FrameError> {
    match tokio::fs::File::open(node.blobs.path(hash)).await {
        Ok(file) => {
            frame::write(&mut stream, &Some(file.metadata().await?.len())).await?;
            tokio::io::copy_buf(&mut BufReader::with_capacity(CHUNK_BYTES, file), &mut stream).await?;
        }
        Err(error) if error.kind() == io::ErrorKind::NotFound => frame::write(&mut stream, &None::<u64>).await?,
        Err(error) => return Err(error.into()),
    }
    Ok(stream.shutdown().await?)
}

/// The bytes of blobs that have been gathered, one after another.
pub fn read(node: &Node, pieces: &[Piece], pin: Pin) -> impl stream::Stream<Item = io::Result<Bytes>> + use<> {
    let files: Vec<_> = pieces.iter().map(|piece| (node.blobs.path(&piece.hash), piece.size)).collect();
    let open = move |(path, size): (PathBuf, u64)| {
        let _held = &pin;
        async move {
            let content = tokio::fs::File::open(path).await?.take(size);
            io::Result::Ok(ReaderStream::with_capacity(content, size.clamp(1, CHUNK_BYTES as u64) as usize))
        }
    };
    stream::iter(files).then(open).try_flatten()
}
