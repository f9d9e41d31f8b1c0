//! This node's blobs on disk, each named by its SHA-256.

use std::collections::HashSet;
use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use gale_raft::state::ClusterState;
use parking_lot::Mutex;
use ring::digest;
use tempfile::TempPath;

use crate::server::blocking;
use crate::server::folders::{self, Folders};

/// How long a blob waits for its submission to reach Raft.
const LEASE: Duration = Duration::from_secs(3600);

/// The same for a blob found at start, whose submission may have been under way.
const LEASE_AT_START: Duration = Duration::from_secs(60);

const WRITE_BYTES: usize = 1 << 20;

/// The blobs of one node.
pub struct BlobStore {
    folders: Folders,
    leases: Mutex<Vec<Lease>>,
    /// One for each first byte of a hash, so that a blob is not downloaded twice at once.
    downloads: [tokio::sync::Mutex<()>; 256],
}

/// Keeps a blob that Raft does not refer to yet.
struct Lease {
    path: PathBuf,
    request: Option<String>,
    until: Instant,
}

/// A file that is still arriving. Dropping it removes it.
pub struct Incoming {
    file: std::sync::Arc<File>,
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
        let until = Instant::now() + LEASE_AT_START;
        let found = fs::read_dir(folders.blobs())?.map(|entry| Ok(Lease { path: entry?.path(), request: None, until }));
        let leases = Mutex::new(found.collect::<io::Result<_>>()?);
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

    /// Protects a blob until the submission with this request has been seen. Call it before storing the blob.
    pub fn lease(&self, hash: [u8; 32], request: &str, now: Instant) {
        self.leases.lock().push(Lease {
            path: self.path(&hash),
            request: Some(request.to_owned()),
            until: now + LEASE,
        });
    }

    /// Removes the blobs that no topology refers to and no lease protects.
    pub fn sweep(&self, state: &ClusterState, now: Instant) -> io::Result<()> {
        let blobs = state.topologies.values().flat_map(|record| record.submission.blobs());
        let used: HashSet<PathBuf> = blobs.map(|blob| self.path(&blob.hash)).collect();
        // The lock is held throughout, so that a blob is not leased and removed at the same moment.
        let mut leases = self.leases.lock();
        leases.retain(|lease| {
            let has_arrived = |request: &String| state.submitted_as(request).is_some();
            now < lease.until && !lease.request.as_ref().map_or_else(|| used.contains(&lease.path), has_arrived)
        });
        folders::entries(&self.folders.blobs())
            .filter(|path| !used.contains(path) && !leases.iter().any(|lease| lease.path == *path))
            .try_for_each(fs::remove_file)
    }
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

    #[tokio::test]
    async fn a_blob_stays_while_it_is_leased_or_used() {
        let folder = tempfile::tempdir().unwrap();
        let store = BlobStore::open(&Folders::create(folder.path()).unwrap()).unwrap();
        let mut incoming = store.receive().unwrap();
        incoming.write(b"abc").await.unwrap();
        let received = incoming.finish().await.unwrap();
        let (hash, path, now) = (received.hash, store.path(&received.hash), Instant::now());
        assert!(path.ends_with("ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"));

        let mut submission = fixtures::submission("words", 1);
        submission.resources = Some(Blob { hash, size: 3, holders: Vec::new() });
        store.lease(hash, &submission.request, now);
        store.keep(received).await.unwrap();
        let mut state = ClusterState::default();
        let survives = |state: &ClusterState, now| store.sweep(state, now).map(|()| path.exists()).unwrap();
        assert!(survives(&state, now));

        let topology = fixtures::submit(&mut state, submission);
        assert!(survives(&state, now + LEASE));
        store.lease(hash, "the same file again", now);
        state.apply(Command::Remove { topology });
        assert!(survives(&state, now));
        assert!(!survives(&state, now + LEASE));
    }
}
