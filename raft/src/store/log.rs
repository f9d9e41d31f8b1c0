//! openraft's log: read from memory, and written to disk in order by one thread.

use std::fmt::Debug;
use std::ops::RangeBounds;
use std::sync::{Arc, OnceLock};
use std::{io, iter, thread};

use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::{LogIdOptionExt, LogState, RaftLogReader};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};

use super::database::{Change, Contents, Database};
use super::record;
use crate::FatalError;
use crate::types::{LogEntry, LogId, Types, Vote};

/// The most changes that wait for the disk, and the most that share one sync.
pub(super) const QUEUE_LENGTH: usize = 256;

/// A message to a follower takes entries until it is this long.
const MESSAGE_BYTES: usize = 1 << 20;

type Done = Box<dyn FnOnce(io::Result<()>) + Send>;

/// Snapshots keep the log short, so all of it stays in memory.
#[derive(Clone)]
pub(crate) struct Log {
    contents: Arc<Mutex<Contents>>,
    /// `None` ends the writer.
    jobs: mpsc::Sender<Option<(Change, Done)>>,
    writer: Arc<Mutex<Option<thread::JoinHandle<()>>>>,
    failure: Arc<OnceLock<FatalError>>,
}

impl Log {
    pub(super) fn start(database: Database, contents: Contents) -> io::Result<Self> {
        let (log, queue) = Self::unwritten(contents);
        let failure = log.failure.clone();
        let writer =
            thread::Builder::new().name("raft-log".to_owned()).spawn(move || write(database, queue, &failure))?;
        *log.writer.lock() = Some(writer);
        Ok(log)
    }

    /// A log, and the queue that its writer must serve.
    pub(super) fn unwritten(contents: Contents) -> (Self, mpsc::Receiver<Option<(Change, Done)>>) {
        let (jobs, queue) = mpsc::channel(QUEUE_LENGTH);
        (
            Self { contents: Arc::new(Mutex::new(contents)), jobs, writer: Arc::default(), failure: Arc::default() },
            queue,
        )
    }

    /// Why the log cannot be written any more, if so.
    pub(crate) fn failure(&self) -> Option<FatalError> {
        self.failure.get().cloned()
    }

    /// Finishes the queued changes and releases the folder.
    pub(crate) async fn close(&self) {
        let _ = self.jobs.send(None).await;
        let writer = self.writer.clone();
        let _ = tokio::task::spawn_blocking(move || writer.lock().take().map(thread::JoinHandle::join)).await;
    }

    /// The change is readable on return, and `done` is called once it is durable.
    async fn submit(&self, change: Change, done: impl FnOnce(io::Result<()>) + Send + 'static) -> io::Result<()> {
        let slot = self.jobs.reserve().await.map_err(|_| closed())?;
        self.contents.lock().apply(&change);
        slot.send(Some((change, Box::new(done))));
        Ok(())
    }

    async fn persist(&self, change: Change) -> io::Result<()> {
        let (sender, durable) = oneshot::channel();
        self.submit(change, |result| drop(sender.send(result))).await?;
        durable.await.map_err(|_| closed())?
    }
}

fn closed() -> io::Error {
    io::Error::other("the log is closed")
}

/// A failure is final: after a failed sync, nobody knows what the disk holds.
fn write(mut database: Database, mut queue: mpsc::Receiver<Option<(Change, Done)>>, failure: &OnceLock<FatalError>) {
    let mut open = true;
    while open && let Some(first) = queue.blocking_recv() {
        let waiting = iter::once(first).chain(iter::from_fn(|| queue.try_recv().ok())).take(QUEUE_LENGTH);
        let jobs: Vec<_> = waiting.inspect(|job| open &= job.is_some()).flatten().collect();
        if failure.get().is_none()
            && let Err(error) = database.write(jobs.iter().map(|(change, _)| change))
        {
            failure.get_or_init(|| FatalError::disk(database.path(), error));
        }
        for (_, done) in jobs {
            done(failure.get().map_or(Ok(()), |error| Err(io::Error::other(error.clone()))));
        }
    }
}

impl RaftLogReader<Types> for Log {
    async fn try_get_log_entries<R>(&mut self, range: R) -> io::Result<Vec<LogEntry>>
    where
        R: RangeBounds<u64> + Clone + Debug + Send,
    {
        // `BTreeMap::range` would panic on a backward range.
        let contents = self.contents.lock();
        let tail = contents.entries.range((range.start_bound(), std::ops::Bound::Unbounded));
        Ok(tail.take_while(|(index, _)| range.contains(index)).map(|(_, entry)| entry.clone()).collect())
    }

    async fn limited_get_log_entries(&mut self, start: u64, end: u64) -> io::Result<Vec<LogEntry>> {
        let mut bytes = 0usize;
        let fitting = self.try_get_log_entries(start..end).await?.into_iter().take_while(|entry| {
            let has_room = bytes < MESSAGE_BYTES;
            bytes = bytes.saturating_add(record::size(entry));
            has_room
        });
        Ok(fitting.collect())
    }

    async fn read_vote(&mut self) -> io::Result<Option<Vote>> {
        Ok(self.contents.lock().vote)
    }
}

impl RaftLogStorage<Types> for Log {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let contents = self.contents.lock();
        let last_log_id = contents.entries.values().next_back().map(|entry| entry.log_id).or(contents.purged);
        Ok(LogState { last_purged_log_id: contents.purged, last_log_id })
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &Vote) -> io::Result<()> {
        self.persist(Change::Vote(*vote)).await
    }

    /// Nothing waits for this, since a leader can always tell it again.
    async fn save_committed(&mut self, committed: Option<LogId>) -> io::Result<()> {
        self.submit(Change::Committed(committed), drop).await
    }

    async fn read_committed(&mut self) -> io::Result<Option<LogId>> {
        Ok(self.contents.lock().committed)
    }

    async fn append<I>(&mut self, entries: I, callback: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = LogEntry> + Send,
    {
        self.submit(Change::Append(entries.into_iter().collect()), |result| callback.io_completed(result)).await
    }

    async fn truncate_after(&mut self, last: Option<LogId>) -> io::Result<()> {
        self.persist(Change::TruncateFrom(last.next_index())).await
    }

    /// Raft sends no heartbeat until this returns, and entries that outlive a crash are only purged again.
    async fn purge(&mut self, last: LogId) -> io::Result<()> {
        self.submit(Change::PurgeThrough(last), drop).await
    }
}
