//! This node's blobs on disk, each named by its SHA-256.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use gale_raft::state::{ClusterState, Piece};
use parking_lot::Mutex;
use ring::digest;
use tempfile::TempPath;

use super::lease::{Claim, Lease, Round, SUBMISSION_WAIT, WAIT_AT_START};
use crate::server::blocking;
use crate::server::folders::{self, Folders, unless_missing};

const WRITE_BYTES: usize = 1 << 20;

/// The blobs of one node.
pub struct BlobStore {
    folders: Folders,
    leases: Mutex<HashMap<PathBuf, Vec<Lease>>>,
    /// One for each first byte of a hash, so that a blob is not downloaded twice at once.
    downloads: [tokio::sync::Mutex<()>; 256],
}

/// Keeps blobs on this node until it is dropped.
pub struct Pin {
    _alive: Arc<()>,
}

/// A file that is still arriving. Dropping it removes it.
pub struct Incoming {
    file: Arc<File>,
    path: TempPath,
    digest: digest::Context,
    unwritten: Vec<u8>,
    size: u64,
}

/// A whole file that is not stored yet. Dropping it removes it.
pub struct Received {
    path: TempPath,
    pub hash: [u8; 32],
    pub size: u64,
}

impl BlobStore {
    pub fn open(folders: &Folders) -> io::Result<Self> {
        let until = Instant::now() + WAIT_AT_START;
        let mut leases = HashMap::<_, Vec<_>>::new();
        for entry in fs::read_dir(folders.blobs())? {
            let path = entry?.path();
            let marked = Round::of_marker(&path).map(|(blob, round)| (blob, Lease::Checkpoint(round)));
            let (blob, lease) = marked.unwrap_or((path, Lease::Found { until }));
            leases.entry(blob).or_default().push(lease);
        }
        let leases = Mutex::new(leases);
        Ok(Self { folders: folders.clone(), leases, downloads: std::array::from_fn(|_| Default::default()) })
    }

    pub fn path(&self, hash: &[u8; 32]) -> PathBuf {
        self.folders.blobs().join(hex::encode(hash))
    }

    pub async fn download_turn(&self, hash: &[u8; 32]) -> tokio::sync::MutexGuard<'_, ()> {
        self.downloads[usize::from(hash[0])].lock().await
    }

    /// Starts a new file. Any blob may be an author's binary, so all are executable.
    pub fn receive(&self) -> io::Result<Incoming> {
        let file =
            tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempfile_in(self.folders.scratch());
        let (file, path) = file?.into_parts();
        let digest = digest::Context::new(&digest::SHA256);
        Ok(Incoming { file: file.into(), path, digest, unwritten: Vec::new(), size: 0 })
    }

    /// Stores a file so that it survives a loss of power.
    pub async fn keep(&self, received: Received) -> io::Result<()> {
        let (path, folder) = (self.path(&received.hash), self.folders.blobs());
        blocking(move || {
            File::open(&received.path)?.sync_all()?;
            received.path.persist(path)?;
            File::open(folder)?.sync_all()
        })
        .await
    }

    /// Protects a blob until Raft refers to it or never will. Call it before storing the blob.
    pub fn lease(&self, hash: &[u8; 32], claim: &Claim, now: Instant) -> io::Result<()> {
        let (path, mut leases) = (self.path(hash), self.leases.lock());
        let lease = match claim {
            Claim::Submission(request) => Lease::Submission { request: request.clone(), until: now + SUBMISSION_WAIT },
            Claim::Checkpoint(round) => File::create(round.marker(&path)).map(|_| Lease::Checkpoint(round.clone()))?,
        };
        leases.entry(path).or_default().push(lease);
        Ok(())
    }

    /// Protects blobs that are about to be fetched and read.
    pub fn pin(&self, pieces: &[Piece]) -> Pin {
        let (alive, mut leases) = (Arc::new(()), self.leases.lock());
        for piece in pieces {
            leases.entry(self.path(&piece.hash)).or_default().push(Lease::Reader(Arc::downgrade(&alive)));
        }
        Pin { _alive: alive }
    }

    /// Removes the blobs that Raft does not refer to and no lease protects.
    pub fn sweep(&self, state: &ClusterState, now: Instant) -> io::Result<()> {
        let used: HashSet<PathBuf> = state.pieces().map(|piece| self.path(&piece.hash)).collect();
        self.leases.lock().retain(|path, leases| {
            leases.retain(|lease| lease.holds(state, used.contains(path), now));
            !leases.is_empty()
        });
        for path in folders::entries(&self.folders.blobs()).filter(|path| !used.contains(path)) {
            // Freeing a large file is slow, and is put off until this closes, after the lock has been released.
            let _open = File::open(&path);
            // The lock is held so that a blob is not leased and removed at the same moment.
            let leases = self.leases.lock();
            let is_leased = match Round::of_marker(&path) {
                Some((blob, round)) => (leases.get(&blob).into_iter().flatten())
                    .any(|lease| matches!(lease, Lease::Checkpoint(held) if *held == round)),
                None => leases.contains_key(&path),
            };
            if !is_leased {
                unless_missing(fs::remove_file(&path))?;
            }
        }
        Ok(())
    }
}

/// Whether the next bytes are this blob's.
pub fn is_next(reader: &mut impl Read, piece: Piece) -> io::Result<bool> {
    let (mut content, mut digest) = (reader.take(piece.size), digest::Context::new(&digest::SHA256));
    let mut chunk = vec![0; piece.size.clamp(1, WRITE_BYTES as u64) as usize];
    while let length @ 1.. = content.read(&mut chunk)? {
        digest.update(&chunk[..length]);
    }
    Ok(content.limit() == 0 && digest.finish().as_ref() == piece.hash)
}

impl Incoming {
    pub async fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.digest.update(bytes);
        self.size += bytes.len() as u64;
        self.unwritten.extend_from_slice(bytes);
        if self.unwritten.len() >= WRITE_BYTES { self.flush().await } else { Ok(()) }
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    /// Closes the file, as the system will not run one that is open for writing.
    pub async fn finish(mut self) -> io::Result<Received> {
        self.flush().await?;
        let hash = self.digest.finish().as_ref().try_into().map_err(io::Error::other)?;
        Ok(Received { path: self.path, hash, size: self.size })
    }

    async fn flush(&mut self) -> io::Result<()> {
        let (file, bytes) = (self.file.clone(), std::mem::take(&mut self.unwritten));
        blocking(move || file.as_ref().write_all(&bytes)).await
    }
}

impl Received {
    pub fn path(&self) -> &Path {
        &self.path
    }
}

#[cfg(test)]
mod tests {
    use gale_raft::state::{Blob, Command};

    use super::*;
    use crate::server::fixtures;

    async fn stored(store: &BlobStore, claim: &Claim, now: Instant) -> Piece {
        let mut incoming = store.receive().unwrap();
        incoming.write(b"abc").await.unwrap();
        let received = incoming.finish().await.unwrap();
        let piece = Piece { hash: received.hash, size: received.size };
        store.lease(&piece.hash, claim, now).unwrap();
        store.keep(received).await.unwrap();
        piece
    }

    #[tokio::test]
    async fn a_blob_stays_while_it_is_leased_or_used() {
        let folder = tempfile::tempdir().unwrap();
        let store = BlobStore::open(&Folders::create(folder.path()).unwrap()).unwrap();
        let (mut submission, now) = (fixtures::submission("words", 1), Instant::now());
        let Piece { hash, size } = stored(&store, &Claim::Submission(submission.request.clone()), now).await;
        let path = store.path(&hash);
        assert!(path.ends_with("ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"));

        submission.resources = Some(Blob { hash, size, holders: Vec::new() });
        let mut state = ClusterState::default();
        let survives = |state: &ClusterState, now| store.sweep(state, now).map(|()| path.exists()).unwrap();
        assert!(survives(&state, now));

        let topology = fixtures::submit(&mut state, submission);
        assert!(survives(&state, now + SUBMISSION_WAIT));
        store.lease(&hash, &Claim::Submission("the same file again".into()), now).unwrap();
        state.apply(Command::Remove { topology, committed: 0, at_millis: 0 });
        assert!(survives(&state, now));
        assert!(!survives(&state, now + SUBMISSION_WAIT));
    }

    #[tokio::test]
    async fn a_checkpoint_under_way_keeps_its_blob_over_a_restart_and_a_reader_keeps_it_longer() {
        let folder = tempfile::tempdir().unwrap();
        let folders = Folders::create(folder.path()).unwrap();
        let mut state = ClusterState::default();
        let topology = fixtures::submit(&mut state, fixtures::submission("words", 1));
        let claim = Claim::Checkpoint(Round { topology: topology.clone(), attempt: 1, number: 1 });
        let piece = stored(&BlobStore::open(&folders).unwrap(), &claim, Instant::now()).await;

        let (store, later) = (BlobStore::open(&folders).unwrap(), Instant::now() + SUBMISSION_WAIT);
        let files = |state: &ClusterState| {
            store.sweep(state, later).unwrap();
            folders::entries(&folders.blobs()).count()
        };
        assert_eq!([files(&ClusterState::default()), files(&state)], [2, 2]);
        let pin = store.pin(&[piece]);
        state.apply(Command::RollBack { topology, attempt: 1, cause: String::new() });
        assert_eq!(files(&state), 1);
        drop(pin);
        assert_eq!(files(&state), 0);
    }
}
