//! Keeps large files from filling the disk, which Raft and the workers need too, and says what to do when it is full.

use std::io::{self, ErrorKind};
use std::path::Path;

/// What large files must leave free, unless that is more than a tenth of the disk.
const RESERVE_BYTES: u64 = 256 << 20;

/// Refuses to write this many more bytes in a folder if they would eat into the reserve.
pub fn check_room(folder: &Path, bytes: u64) -> io::Result<()> {
    let disk = rustix::fs::statvfs(folder)?;
    let [free, size] = [disk.f_bavail, disk.f_blocks].map(|blocks| blocks.saturating_mul(disk.f_frsize));
    // Some file systems give no figures.
    if size > 0 && free < bytes.saturating_add(RESERVE_BYTES.min(size / 10)) {
        return Err(io::Error::new(ErrorKind::StorageFull, format!("only {} MiB are free", free >> 20)));
    }
    Ok(())
}

/// Whether the disk has no room.
pub fn is_full(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded)
}

/// For `map_err`: names what could not be written, and for a full disk the remedy.
pub fn writing(path: &Path) -> impl FnOnce(io::Error) -> io::Error + '_ {
    move |error| {
        let remedy = if is_full(&error) { "; the disk is full, so free some space there" } else { "" };
        io::Error::new(error.kind(), format!("cannot write {}: {error}{remedy}", path.display()))
    }
}
