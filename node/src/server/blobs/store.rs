//! This node's blobs on disk, each named by its SHA-256.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use gale_raft::state::{ClusterState, Piece};
use parking_lot::Mutex;
use ring::digest;

use super::incoming::{Incoming, Received, WRITE_BYTES};
use super::lease::{Claim, Lease};
use super::space::writing;
use super::turns::Turns;
use crate::server::blocking;
use crate::server::folders::{self, Folders, unless_missing};

/// A blob that seems untouched is still read again after this long, since a disk can rot without a trace.
const TRUSTED_FOR: Duration = Duration::from_secs(24 * 3600);

/// A file's length, and when it was last written.
type Stamp = (u64, SystemTime);

/// The blobs of one node.
pub struct BlobStore {
    folders: Folders,
    leases: Mutex<HashMap<PathBuf, Vec<Lease>>>,
    /// What each blob looked like when it last matched its hash, and when that was.
    sound: Mutex<HashMap<PathBuf, (Stamp, Instant)>>,
    /// So that nothing is downloaded or unpacked twice at once.
    pub(super) turns: Turns,
}

/// Keeps blobs on this node until it is dropped.
pub struct Pin {
    _alive: Arc<()>,
}

impl BlobStore {
    pub fn open(folders: &Folders) -> io::Result<Self> {
        let mut leases = HashMap::<_, Vec<_>>::new();
        for entry in fs::read_dir(folders.blobs())? {
            if let Some((blob, claim)) = Claim::of_marker(&entry?.path()) {
                leases.entry(blob).or_default().push(Lease::Claimed { claim, since: Instant::now() });
            }
        }
        Ok(Self { folders: folders.clone(), leases: leases.into(), sound: Mutex::default(), turns: Turns::default() })
    }

    pub fn path(&self, hash: &[u8; 32]) -> PathBuf {
        self.folders.blobs().join(hex::encode(hash))
    }

    /// Starts a new file.
    pub fn receive(&self) -> io::Result<Incoming> {
        Incoming::new(&self.folders.scratch())
    }

    /// Stores a file so that it survives a loss of power.
    pub async fn keep(&self, received: Received) -> io::Result<()> {
        let path = self.path(&received.hash);
        let place = path.clone();
        let stored = blocking(move || {
            File::open(&received.path)?.sync_all()?;
            received.path.persist(&place)?;
            stamp(&place)
        });
        let stamp = stored.await.map_err(writing(&path))?;
        self.sync_names().await?;
        self.sound.lock().insert(path, (stamp, Instant::now()));
        Ok(())
    }

    /// Sees that the names of blobs and markers survive a loss of power.
    pub(super) async fn sync_names(&self) -> io::Result<()> {
        let folder = self.folders.blobs();
        blocking(move || File::open(&folder).and_then(|folder| folder.sync_all()).map_err(writing(&folder))).await
    }

    /// Reads all of a blob, and says whether it matches its hash.
    pub(super) async fn verify(&self, piece: Piece) -> io::Result<bool> {
        let path = self.path(&piece.hash);
        let own = path.clone();
        let read = blocking(move || Ok((stamp(&own)?, is_next(&mut File::open(own)?, piece)?))).await;
        let mut sound = self.sound.lock();
        sound.remove(&path);
        let (stamp, matches) = read?;
        let is_sound = matches && stamp.0 == piece.size;
        sound.extend(is_sound.then(|| (path, (stamp, Instant::now()))));
        Ok(is_sound)
    }

    /// Whether a blob has lately matched its hash, and shows no sign of a change since.
    pub(super) fn is_known_sound(&self, hash: &[u8; 32]) -> bool {
        let path = self.path(hash);
        let known = self.sound.lock().get(&path).copied();
        known.is_some_and(|(then, at)| at.elapsed() < TRUSTED_FOR && stamp(&path).is_ok_and(|now| now == then))
    }

    /// Protects a blob until Raft refers to it or never will. Call it before storing the blob.
    pub fn lease(&self, hash: &[u8; 32], claim: &Claim, now: Instant) -> io::Result<()> {
        let (path, mut leases) = (self.path(hash), self.leases.lock());
        File::create(claim.marker(&path)).map_err(writing(&path))?;
        leases.entry(path).or_default().push(Lease::Claimed { claim: claim.clone(), since: now });
        Ok(())
    }

    /// Ends the leases of something that has failed.
    pub fn release(&self, claim: &Claim) {
        self.leases.lock().values_mut().for_each(|leases| leases.retain(|lease| !lease.is_for(claim)));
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
        self.leases.lock().retain(|_, leases| {
            leases.retain(|lease| lease.holds(state, now));
            !leases.is_empty()
        });
        for path in folders::entries(&self.folders.blobs()).filter(|path| !used.contains(path)) {
            // Freeing a large file is slow, and is put off until this closes, after the lock has been released.
            let _open = File::open(&path);
            // The lock is held so that a blob is not leased and removed at the same moment.
            let leases = self.leases.lock();
            let is_leased = match Claim::of_marker(&path) {
                Some((blob, claim)) => leases.get(&blob).into_iter().flatten().any(|lease| lease.is_for(&claim)),
                None => leases.contains_key(&path),
            };
            if !is_leased {
                self.sound.lock().remove(&path);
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

fn stamp(path: &Path) -> io::Result<Stamp> {
    let file = fs::metadata(path)?;
    Ok((file.len(), file.modified()?))
}

#[cfg(test)]
mod tests {
    use gale_raft::state::{Blob, Command};

    use super::super::lease::{Round, SUBMISSION_WAIT};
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
        BlobStore::open(&store.folders).unwrap().sweep(&state, now).unwrap();
        assert!(path.exists(), "a restart must not end the lease");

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
