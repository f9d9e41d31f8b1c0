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

use serde::Serialize;

use super::{record, sync};
use crate::FatalError;
use crate::types::{LogEntry, LogId, Vote};

const COMMITTED: u8 = b'c';
const ENTRY: u8 = b'e';
const PURGED: u8 = b'p';
const SEQUENCE: u8 = b's';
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

pub(super) struct Database {
    tree: sled::Db,
    /// sled's data file. Its own `flush` hands data to the kernel but does not wait for the disk.
    file: File,
    path: PathBuf,
    /// Counts changes. sled recovers from damage by silently dropping its tail, which `witness` exposes.
    sequence: u64,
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
        let (tree, records) = panic::catch_unwind(|| read_records(&home))
            .map_err(|_| FatalError::corrupt(&path, "sled cannot read it"))?
            .map_err(|error| match error {
                sled::Error::Io(error) => FatalError::disk(&path, error),
                error => FatalError::corrupt(&path, error),
            })?;
        let (contents, sequence) = parse(records, &path)?;

        // The witness is written after each sync and is not itself synced, so it may lag or be torn, but never lead.
        let witnessed = record::load(&witness_path).ok().flatten().map_or(0, u64::from_be_bytes);
        if sequence < witnessed {
            return Err(FatalError::corrupt(&path, format!("it holds {sequence} of {witnessed} confirmed changes")));
        }
        if may_create {
            let absolute = fs::canonicalize(&home).map_err(|error| FatalError::disk(&home, error))?;
            sync(&home.join("conf"))?;
            absolute.ancestors().take(2).try_for_each(sync)?;
            // The folders above may be new as well, or may be another user's and closed to reading.
            absolute.ancestors().skip(2).take(2).for_each(|above| drop(sync(above)));
        }
        let (file, witness) = (open_file(&path)?, open_file(&witness_path)?);
        let database = Self { tree, file, path, sequence, witness, _lock: lock };
        // What a killed process left with the kernel is about to count as stored.
        database.sync().map_err(|error| FatalError::disk(&database.path, error))?;
        Ok((database, contents))
    }

    pub(super) fn is_unused(&self) -> bool {
        self.sequence == 0
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    /// Makes a change, which is not durable before [`Self::sync`].
    pub(super) fn apply(&mut self, change: &Change) -> io::Result<()> {
        let mut batch = sled::Batch::default();
        match change {
            Change::Vote(vote) => put(&mut batch, VOTE, 0, vote)?,
            Change::Committed(committed) => put(&mut batch, COMMITTED, 0, committed)?,
            Change::Append(entries) => {
                for entry in entries {
                    self.remove_entries(&mut batch, entry.log_id.index..=entry.log_id.index)?;
                    put(&mut batch, ENTRY, entry.log_id.index, entry)?;
                }
            }
            Change::TruncateFrom(first) => self.remove_entries(&mut batch, *first..=u64::MAX)?,
            Change::PurgeThrough(last) => {
                self.remove_entries(&mut batch, 0..=last.index)?;
                put(&mut batch, PURGED, 0, last)?;
            }
        }
        self.sequence += 1;
        put(&mut batch, SEQUENCE, 0, &self.sequence)?;
        Ok(self.tree.apply_batch(batch)?)
    }

    pub(super) fn sync(&self) -> io::Result<()> {
        self.tree.flush()?;
        self.file.sync_data()?;
        self.witness.write_all_at(&record::seal(&self.sequence.to_be_bytes())?, 0)
    }

    fn remove_entries(&self, batch: &mut sled::Batch, indexes: RangeInclusive<u64>) -> io::Result<()> {
        for key in self.tree.range(key(ENTRY, *indexes.start(), 0)..=key(ENTRY, *indexes.end(), u32::MAX)).keys() {
            batch.remove(key?);
        }
        Ok(())
    }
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

fn put(batch: &mut sled::Batch, kind: u8, index: u64, value: &impl Serialize) -> io::Result<()> {
    for (number, chunk) in (0..).zip(record::seal(value)?.chunks(CHUNK_BYTES)) {
        batch.insert(key(kind, index, number), chunk);
    }
    Ok(())
}

/// Whole records, by their keys without the chunk number.
type Records = BTreeMap<Vec<u8>, Vec<u8>>;

fn read_records(home: &Path) -> sled::Result<(sled::Db, Records)> {
    let tree = sled::Config::new().path(home).cache_capacity(8 << 20).open()?;
    let mut records = Records::new();
    for pair in tree.iter() {
        let (key, chunk) = pair?;
        records.entry(key[..key.len().saturating_sub(size_of::<u32>())].to_vec()).or_default().extend(&*chunk);
    }
    Ok((tree, records))
}

fn parse(records: Records, path: &Path) -> Result<(Contents, u64), FatalError> {
    let (mut contents, mut sequence) = (Contents::default(), 0);
    for (key, bytes) in records {
        match key.first().copied() {
            Some(VOTE) => contents.vote = Some(record::unseal(&bytes, path)?),
            Some(COMMITTED) => contents.committed = record::unseal(&bytes, path)?,
            Some(PURGED) => contents.purged = Some(record::unseal(&bytes, path)?),
            Some(SEQUENCE) => sequence = record::unseal(&bytes, path)?,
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
        None => Ok((contents, sequence)),
    }
}
