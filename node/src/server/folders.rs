//! Where things are in a node's data folder.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

/// A node's data folder.
#[derive(Clone)]
pub struct Folders {
    root: PathBuf,
}

impl Folders {
    /// Makes what is missing, closed to other users: topologies' settings and files may hold secrets.
    pub fn create(root: &Path) -> io::Result<Self> {
        let folders = Self { root: std::path::absolute(root)? };
        for folder in [folders.raft(), folders.blobs(), folders.scratch(), folders.cache(), folders.topologies()] {
            DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        }
        Ok(folders)
    }

    /// Removes what an earlier process was in the middle of.
    pub fn clear_scratch(&self) -> io::Result<()> {
        fs::remove_dir_all(self.scratch())?;
        DirBuilder::new().mode(0o700).create(self.scratch())
    }

    pub fn raft(&self) -> PathBuf {
        self.root.join("raft")
    }

    /// A replica's folder that was damaged or replaced.
    pub fn old_raft(&self) -> PathBuf {
        self.root.join("raft.old")
    }

    pub fn blobs(&self) -> PathBuf {
        self.root.join("blobs")
    }

    /// For files that are still arriving or being checked.
    pub fn scratch(&self) -> PathBuf {
        self.root.join("scratch")
    }

    /// Shared by all workers.
    pub fn cache(&self) -> PathBuf {
        self.root.join("cache")
    }

    pub fn topologies(&self) -> PathBuf {
        self.root.join("topologies")
    }

    /// Holds a topology's files and its workers' logs.
    pub fn topology(&self, id: &str) -> PathBuf {
        self.topologies().join(id)
    }
}

/// The paths of what a folder holds, or nothing if it cannot be read.
pub fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// Treats a file that was not there as success.
pub fn unless_missing(result: io::Result<()>) -> io::Result<()> {
    result.or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}
