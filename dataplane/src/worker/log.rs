//! Keeps a worker's log within bounds and free of secrets. The worker does it, since it outlives its node's process.

use std::fs::{self, File};
use std::io::{self, Seek, SeekFrom, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, sync_channel};
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;

use crate::lines_without_secrets;

const POLL: Duration = Duration::from_millis(100);
/// How long an exit waits for the last lines. A child may be holding the pipe open.
const LAST_WAIT: Duration = Duration::from_millis(500);

/// While output is filtered: the log, and a channel that disconnects when all has been written there.
static FILTER: Mutex<Option<(File, Receiver<()>)>> = Mutex::new(None);

/// From now on, moves the log's content to `LOG.1` whenever it is past `limit` bytes.
pub(super) fn rotate(log: PathBuf, limit: u64) -> io::Result<()> {
    let watch = move || {
        loop {
            if fs::metadata(&log).is_ok_and(|log| log.len() > limit)
                && let Err(error) = turn(&log, limit)
            {
                tracing::warn!("the log's earlier lines are lost: {error}");
            }
            thread::sleep(POLL);
        }
    };
    thread::Builder::new().name("log".into()).spawn(watch).map(drop)
}

/// Empties the log in place, since this process and its children keep it open. It is emptied even on a full disk.
fn turn(log: &Path, limit: u64) -> io::Result<()> {
    let mut file = File::options().read(true).write(true).open(log)?;
    let most = limit.saturating_mul(2);
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(limit + limit / 2)))?;
    let earlier = File::create(log.with_added_extension("1"));
    let copied = earlier.and_then(|mut earlier| io::copy(&mut io::Read::take(&file, most), &mut earlier));
    file.set_len(0).and(copied.map(drop))
}

/// Sends standard output and error through a thread that hides secrets, unless that has been done.
///
/// Only a worker that has secrets does this, as what it prints in the instant of an abort may be lost.
pub(super) fn filter() -> io::Result<()> {
    let mut filter = FILTER.lock();
    if filter.is_none() {
        let log = File::from(io::stderr().as_fd().try_clone_to_owned()?);
        let ((reader, writer), (open, done), mut copy) = (io::pipe()?, sync_channel(0), log.try_clone()?);
        thread::Builder::new().name("log-filter".into()).spawn(move || {
            let _open = open;
            // A full disk must not stop the worker.
            lines_without_secrets(reader, |line| drop(copy.write_all(line)));
        })?;
        redirect(&writer)?;
        *filter = Some((log, done));
    }
    Ok(())
}

/// Before an exit, waits for what is still on its way to the log.
pub(super) fn finish() {
    if let Some((log, done)) = FILTER.lock().take()
        && io::stdout().flush().and_then(|()| redirect(&log)).is_ok()
    {
        _ = done.recv_timeout(LAST_WAIT);
    }
}

#[allow(unsafe_code)]
fn redirect(target: &impl AsRawFd) -> io::Result<()> {
    for stream in [libc::STDOUT_FILENO, libc::STDERR_FILENO] {
        // SAFETY: `target` is open, and the standard streams are replaced in one step, so they are never closed.
        if unsafe { libc::dup2(target.as_raw_fd(), stream) } < 0 {
            return Err(io::Error::last_os_error());
        }
    }
    Ok(())
}
