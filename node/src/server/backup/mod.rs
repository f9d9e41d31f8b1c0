//! Backups: the cluster's state and every blob that it refers to, as one file.

mod export;
mod import;

use std::fs::File;
use std::io::{self, BufReader};
use std::path::Path;

use gale_raft::state::Refusal;
use gale_raft::{Backup, FatalError, RequestError};

pub(super) use self::export::export;
pub(super) use self::import::restore;
use super::blobs::{FetchError, StoreError};
use super::savepoint::{Flaw, Parcel};

const PARCEL: Parcel = Parcel {
    magic: b"gale-backup",
    version: 1,
    max_manifest_bytes: 256 << 20,
    advice: "it is not a backup; `gale cluster backup` writes one",
};

/// Why there is no backup, or one was not restored.
#[derive(Debug, thiserror::Error)]
pub(super) enum BackupError {
    #[error("cannot restore from this file: {0}")]
    Flawed(Flaw),
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error(transparent)]
    Raft(#[from] RequestError),
    #[error("{0}. `gale cluster backup --stale` takes what one node has, without a majority")]
    Incomplete(String),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("this node cannot handle the backup: {0}")]
    Io(#[from] io::Error),
}

impl From<FetchError> for BackupError {
    fn from(error: FetchError) -> Self {
        Self::Incomplete(error.to_string())
    }
}

/// Whether a file starts as a backup does.
pub fn is_backup(path: &Path) -> bool {
    PARCEL.recognises(path)
}

/// Reads a whole file and checks all of it. Returns what it holds, and where its first blob starts.
pub fn verify(path: &Path) -> Result<(Backup, u64), Flaw> {
    let file = &mut BufReader::new(File::open(path)?);
    let (manifest, offset) = PARCEL.read_head(file)?;
    let backup = Backup::decode(&manifest).map_err(|error| match error {
        FatalError::Format { found, .. } => Flaw::Version(found),
        _ => Flaw::Damaged("its manifest cannot be read"),
    })?;
    Parcel::check_blobs(file, backup.pieces())?;
    Ok((backup, offset))
}
