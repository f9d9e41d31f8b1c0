//! A file on its way to becoming a blob.

use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use ring::digest;
use tempfile::TempPath;

use super::space::{check_room, writing};
use crate::server::blocking;

pub(super) const WRITE_BYTES: usize = 1 << 20;

/// A large file goes to disk in steps of this size: all at once, it would hold up Raft's own syncs for seconds.
const SYNC_BYTES: u64 = 16 << 20;

/// A file that is still arriving. Dropping it removes it.
pub struct Incoming {
    /// Away while another thread writes, and gone once that has failed.
    sink: Option<Box<Sink>>,
    unwritten: Vec<u8>,
    size: u64,
}

struct Sink {
    file: File,
    path: TempPath,
    digest: digest::Context,
    unsynced: u64,
}

/// A whole file that is not stored yet. Dropping it removes it.
pub struct Received {
    pub(super) path: TempPath,
    pub hash: [u8; 32],
    pub size: u64,
}

impl Incoming {
    /// Starts a file in this folder. Any blob may be an author's binary, so all are executable.
    pub(super) fn new(folder: &Path) -> io::Result<Self> {
        let file = tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempfile_in(folder);
        let (file, path) = file.map_err(writing(folder))?.into_parts();
        let sink = Sink { file, path, digest: digest::Context::new(&digest::SHA256), unsynced: 0 };
        Ok(Self { sink: Some(sink.into()), unwritten: Vec::new(), size: 0 })
    }

    pub async fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.size += bytes.len() as u64;
        self.unwritten.extend_from_slice(bytes);
        if self.unwritten.len() >= WRITE_BYTES {
            self.sink = Some(self.flush().await?);
        }
        Ok(())
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    /// Closes the file, as the system will not run one that is open for writing.
    pub async fn finish(mut self) -> io::Result<Received> {
        let Sink { path, digest, .. } = *self.flush().await?;
        let hash = digest.finish().as_ref().try_into().map_err(io::Error::other)?;
        Ok(Received { path, hash, size: self.size })
    }

    async fn flush(&mut self) -> io::Result<Box<Sink>> {
        let (mut sink, bytes) =
            (self.sink.take().ok_or(io::ErrorKind::BrokenPipe)?, std::mem::take(&mut self.unwritten));
        blocking(move || sink.write(&bytes).map_err(writing(&sink.path)).map(|()| sink)).await
    }
}

impl Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        if bytes.len() >= WRITE_BYTES {
            check_room(&self.path, bytes.len() as u64)?;
        }
        self.digest.update(bytes);
        self.file.write_all(bytes)?;
        self.unsynced += bytes.len() as u64;
        if self.unsynced >= SYNC_BYTES {
            self.unsynced = 0;
            self.file.sync_data()?;
        }
        Ok(())
    }
}

impl Received {
    pub fn path(&self) -> &Path {
        &self.path
    }
}
