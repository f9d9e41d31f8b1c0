//! The files that a node keeps about a worker: its log, and who it is.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use gale_wire::frame;
use gale_wire::worker::WorkerId;

use crate::server::folders::{self, unless_missing};

const LAST_WORDS_BYTES: u64 = 2000;
const LAST_WORDS_LINES: usize = 10;

/// `worker-N.log`, the log before it in `worker-N.log.1`, and `worker-N.pid`.
#[derive(Clone)]
pub struct Records {
    log: PathBuf,
}

impl Records {
    pub fn new(folder: &Path, index: u32) -> Self {
        Self { log: folder.join(format!("worker-{index}.log")) }
    }

    /// Each worker in a topology's folder that was not seen to end, with its process id.
    pub fn all(folder: &Path) -> impl Iterator<Item = (Self, WorkerId, u32)> + use<> {
        folders::entries(folder).filter(|path| path.extension().is_some_and(|end| end == "pid")).filter_map(|path| {
            let bytes = fs::read(&path).ok()?;
            // A damaged process id could be another program's.
            let (checksum, record) = bytes.split_first_chunk()?;
            let (worker, pid) =
                frame::decode(record).ok().filter(|_| crc32fast::hash(record).to_be_bytes() == *checksum)?;
            Some((Self { log: path.with_extension("log") }, worker, pid))
        })
    }

    /// A new log, whose lock lasts for as long as the worker has it open.
    pub fn start_log(&self) -> io::Result<File> {
        unless_missing(fs::rename(&self.log, self.earlier_log()))?;
        let log = File::options().create(true).append(true).open(&self.log)?;
        log.try_lock()?;
        Ok(log)
    }

    pub fn is_log_held(&self) -> bool {
        File::open(&self.log).is_ok_and(|log| matches!(log.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    pub fn log(&self) -> &Path {
        &self.log
    }

    pub fn save(&self, worker: &WorkerId, pid: u32) -> io::Result<()> {
        let record = frame::encode(&(worker, pid)).map_err(io::Error::other)?;
        fs::write(self.log.with_extension("pid"), [&crc32fast::hash(&record).to_be_bytes(), &record[..]].concat())
    }

    /// Notes that the worker has ended, and adds its last words to `cause`.
    pub fn close(&self, cause: String) -> String {
        // A record that stays is harmless, because its log is no longer held.
        let _ = fs::remove_file(self.log.with_extension("pid"));
        with_last_words(cause, &self.log)
    }

    fn earlier_log(&self) -> PathBuf {
        self.log.with_extension("log.1")
    }
}

/// A cause followed by the last few lines of a log, if it has any.
pub fn with_last_words(cause: String, log: &Path) -> String {
    let tail = || -> io::Result<Vec<u8>> {
        let (mut file, mut bytes) = (File::open(log)?, Vec::new());
        file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(LAST_WORDS_BYTES)))?;
        file.take(LAST_WORDS_BYTES).read_to_end(&mut bytes)?;
        Ok(bytes)
    };
    let bytes = tail().unwrap_or_default();
    let text = String::from_utf8_lossy(&bytes);
    let lines: Vec<&str> = text.lines().filter(|line| !line.trim().is_empty()).collect();
    match &lines[lines.len().saturating_sub(LAST_WORDS_LINES)..] {
        [] => cause,
        last => format!("{cause}; its last output:\n{}", last.join("\n")),
    }
}
