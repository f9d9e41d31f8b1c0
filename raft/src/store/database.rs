//! The log's layout in sled, and what it takes to make sled durable.
//!
//! A key is a kind, an index and a chunk number, the last two big-endian. Only entries have an index other than 0.

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::ops::RangeInclusive;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{io, panic, thread};

use serde::{Deserialize, Serialize};

use super::{record, sync};
use crate::FatalError;
use crate::types::{LogEntry, LogId, Vote};

const COMMITTED: u8 = b'c';
const ENTRY: u8 = b'e';
const PURGED: u8 = b'p';
const TALLY: u8 = b't';
const VOTE: u8 = b'v';

/// sled moves large pages to files that it never syncs. Values this small keep every page out of them.
const CHUNK_BYTES: usize = 4 << 10;

/// A lock can outlast its owner for a moment, in sled's threads or in a child between fork and exec.
const LOCK_PATIENCE: Duration = Duration::from_secs(1);

/// All that the log holds.
#[derive(Clone, Default)]
pub(super) struct Contents {
    pub(super) vote: Option<Vote>,
    pub(super) committed: Option<LogId>,
    pub(super) purged: Option<LogId>,
    pub(super) entries: BTreeMap<u64, LogEntry>,
}

/// One atomic change to the log.
pub(super) enum Change {
    Vote(Vote),
    Committed(Option<LogId>),
    Append(Vec<LogEntry>),
    TruncateFrom(u64),
    PurgeThrough(LogId),
}

impl Contents {
    pub(super) fn apply(&mut self, change: &Change) {
        match change {
            Change::Vote(vote) => self.vote = Some(*vote),
            Change::Committed(committed) => self.committed = *committed,
            Change::Append(entries) => {
                self.entries.extend(entries.iter().map(|entry| (entry.log_id.index, entry.clone())));
            }
            Change::TruncateFrom(first) => self.entries.retain(|index, _| index < first),
            Change::PurgeThrough(last) => {
                self.purged = Some(*last);
                self.entries.retain(|index, _| *index > last.index);
            }
        }
    }
}

/// Stored with each change. sled recovers from damage by silently dropping what it cannot read.
#[derive(Default, Serialize, Deserialize)]
struct Tally {
    /// Counts changes, so that the witness exposes a lost tail.
    sequence: u64,
    /// Sums up all other records, and so exposes a loss elsewhere.
    digest: u32,
}

/// Each key's new chunk, or `None` to remove it.
type Edits = BTreeMap<Vec<u8>, Option<Vec<u8>>>;

pub(super) struct Database {
    tree: sled::Db,
    /// sled's data file. Its own `flush` hands data to the kernel but does not wait for the disk.
    file: File,
    path: PathBuf,
    tally: Tally,
    /// Holds the tally's sequence, apart from sled.
    witness: File,
    /// Declared last, so that it is released last.
    _lock: File,
}

impl Database {
    pub(super) fn open(folder: &Path, lock: File, may_create: bool) -> Result<(Self, Contents), FatalError> {
        let (home, witness_path) = (folder.join("log"), folder.join("synced"));
        let path = home.join("db");
        if path.exists() {
            drop(self::lock(&path, folder)?);
        } else if !may_create {
            return Err(FatalError::corrupt(&path, "it is missing"));
        }
        // Read first, because sled changes its files as it opens them.
        let witnessed = record::load(&witness_path)?.map(u64::from_be_bytes);
        // sled's settings are constants, and it writes them anew, so no damage to them can matter.
        let _ = fs::remove_file(home.join("conf"));
        let (tree, records, digest) = panic::catch_unwind(|| read_records(&home))
            .map_err(|_| FatalError::corrupt(&path, "sled cannot read it"))?
            .map_err(|error| match error {
                sled::Error::Io(error) if error.raw_os_error().is_some() => FatalError::disk(&path, error),
                // Only damage to its own snapshot has no place in the data file.
                sled::Error::Corruption { at: None, .. } => {
                    FatalError::corrupt(&snapshot_of(&home).unwrap_or(path.clone()), "a checksum does not match")
                }
                error => FatalError::corrupt(&path, error),
            })?;
        let (contents, tally) = parse(records, &path)?;

        // The witness is written after each sync, so it may lag, but never lead.
        let held = tally.sequence;
        match witnessed {
            Some(confirmed) if held < confirmed => {
                return Err(FatalError::corrupt(&path, format!("it holds {held} of {confirmed} confirmed changes")));
            }
            _ if tally.digest != digest => return Err(FatalError::corrupt(&path, "some of its records are lost")),
            None if held == 0 && !may_create => return Err(FatalError::corrupt(&path, "it is empty")),
            None if !may_create => {
                tracing::warn!("{} is missing, so the log is taken as it is", witness_path.display())
            }
            _ => {}
        }
        // What a killed process left with the kernel is about to count as stored.
        let file = open_file(&path)?;
        flush(&tree, &file).map_err(|error| FatalError::disk(&path, error))?;
        let absolute = std::path::absolute(&home).map_err(|error| FatalError::disk(&home, error))?;
        absolute.ancestors().take(2).try_for_each(sync)?;
        // The folders above may be new as well, or may be another user's and closed to reading.
        absolute.ancestors().skip(2).for_each(|above| drop(sync(above)));
        record::save(&witness_path, &held.to_be_bytes())?;
        Ok((Self { tree, file, path, tally, witness: open_file(&witness_path)?, _lock: lock }, contents))
    }

    pub(super) fn is_unused(&self) -> bool {
        self.tally.sequence == 0
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    /// Makes these changes, and returns once they are durable.
    pub(super) fn write<'a>(&mut self, changes: impl Iterator<Item = &'a Change>) -> io::Result<()> {
        let mut is_promise = false;
        for change in changes {
            self.apply(change)?;
            is_promise |= !matches!(change, Change::Committed(_));
        }
        flush(&self.tree, &self.file)?;
        self.witness.write_all_at(&record::seal(&self.tally.sequence.to_be_bytes())?, 0)?;
        // Losing a note of what is committed would break no promise, so it need not be noticed.
        if is_promise { self.witness.sync_data() } else { Ok(()) }
    }

    fn apply(&mut self, change: &Change) -> io::Result<()> {
        let mut edits = Edits::new();
        match change {
            Change::Vote(vote) => put(&mut edits, VOTE, 0, vote)?,
            Change::Committed(committed) => put(&mut edits, COMMITTED, 0, committed)?,
            Change::Append(entries) => {
                for entry in entries {
                    self.remove_entries(&mut edits, entry.log_id.index..=entry.log_id.index)?;
                    put(&mut edits, ENTRY, entry.log_id.index, entry)?;
                }
            }
            Change::TruncateFrom(first) => self.remove_entries(&mut edits, *first..=u64::MAX)?,
            Change::PurgeThrough(last) => {
                self.remove_entries(&mut edits, 0..=last.index)?;
                put(&mut edits, PURGED, 0, last)?;
            }
        }
        for (key, new) in &edits {
            let old = self.tree.get(key)?;
            self.tally.digest ^= fingerprint(key, old.as_deref()) ^ fingerprint(key, new.as_deref());
        }
        self.tally.sequence += 1;
        put(&mut edits, TALLY, 0, &self.tally)?;
        let mut batch = sled::Batch::default();
        for (key, new) in edits {
            match new {
                Some(chunk) => batch.insert(key, chunk),
                None => batch.remove(key),
            }
        }
        Ok(self.tree.apply_batch(batch)?)
    }

    fn remove_entries(&self, edits: &mut Edits, indexes: RangeInclusive<u64>) -> io::Result<()> {
        for key in self.tree.range(key(ENTRY, *indexes.start(), 0)..=key(ENTRY, *indexes.end(), u32::MAX)).keys() {
            edits.insert(key?.to_vec(), None);
        }
        Ok(())
    }
}

fn snapshot_of(home: &Path) -> Option<PathBuf> {
    let files = fs::read_dir(home).ok()?.flatten().map(|entry| entry.path());
    files.filter(|path| path.file_stem().is_some_and(|stem| stem == "snap")).max()
}

fn flush(tree: &sled::Db, file: &File) -> io::Result<()> {
    tree.flush()?;
    file.sync_data()
}

/// What a chunk adds to [`Tally::digest`].
fn fingerprint(key: &[u8], chunk: Option<&[u8]>) -> u32 {
    let Some(chunk) = chunk.filter(|_| key.first() != Some(&TALLY)) else { return 0 };
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(key);
    hasher.update(chunk);
    // A CRC is linear, so without this the fingerprints of similar records could cancel out.
    hasher.finalize().wrapping_mul(0x9e37_79b1)
}

/// Locks the file at `path`, or says that `folder` is in use.
pub(super) fn lock(path: &Path, folder: &Path) -> Result<File, FatalError> {
    let file = open_file(path)?;
    let start = Instant::now();
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::Error(error)) => return Err(FatalError::disk(path, error)),
            Err(TryLockError::WouldBlock) if start.elapsed() < LOCK_PATIENCE => thread::sleep(LOCK_PATIENCE / 50),
            Err(TryLockError::WouldBlock) => return Err(FatalError::InUse(folder.to_owned())),
        }
    }
}

fn open_file(path: &Path) -> Result<File, FatalError> {
    File::options().write(true).create(true).truncate(false).open(path).map_err(|error| FatalError::disk(path, error))
}

fn key(kind: u8, index: u64, chunk: u32) -> Vec<u8> {
    [&[kind][..], &index.to_be_bytes(), &chunk.to_be_bytes()].concat()
}

fn put(edits: &mut Edits, kind: u8, index: u64, value: &impl Serialize) -> io::Result<()> {
    for (number, chunk) in (0..).zip(record::seal(value)?.chunks(CHUNK_BYTES)) {
        edits.insert(key(kind, index, number), Some(chunk.to_vec()));
    }
    Ok(())
}

/// Whole records, by their keys without the chunk number.
type Records = BTreeMap<Vec<u8>, Vec<u8>>;

/// The open database, what it holds, and the digest of that.
fn read_records(home: &Path) -> sled::Result<(sled::Db, Records, u32)> {
    let tree = sled::Config::new().path(home).cache_capacity(8 << 20).open()?;
    let (mut records, mut digest) = (Records::new(), 0);
    for pair in tree.iter() {
        let (key, chunk) = pair?;
        digest ^= fingerprint(&key, Some(&chunk));
        records.entry(key[..key.len().saturating_sub(size_of::<u32>())].to_vec()).or_default().extend(&*chunk);
    }
    Ok((tree, records, digest))
}

fn parse(records: Records, path: &Path) -> Result<(Contents, Tally), FatalError> {
    let (mut contents, mut tally) = (Contents::default(), Tally::default());
    for (key, bytes) in records {
        match key.first().copied() {
            Some(VOTE) => contents.vote = Some(record::unseal(&bytes, path)?),
            Some(COMMITTED) => contents.committed = record::unseal(&bytes, path)?,
            Some(PURGED) => contents.purged = Some(record::unseal(&bytes, path)?),
            Some(TALLY) => tally = record::unseal(&bytes, path)?,
            Some(ENTRY) => {
                let entry: LogEntry = record::unseal(&bytes, path)?;
                contents.entries.insert(entry.log_id.index, entry);
            }
            _ => return Err(FatalError::corrupt(path, "it has an unknown key")),
        }
    }
    let first = contents.purged.map_or(0, |purged| purged.index + 1);
    match (first..).zip(contents.entries.keys()).find(|(expected, found)| expected != *found) {
        Some((missing, _)) => Err(FatalError::corrupt(path, format!("entry {missing} is missing"))),
        None => Ok((contents, tally)),
    }
}
