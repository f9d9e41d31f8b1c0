//! The thread that takes a sink's batches to its destination, and tries again for as long as that may help.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::time::{Duration, Instant};

use gale_dataplane::{Context, Error, Result};

use super::destination::{Destination, Patience, Receipt, Refusal, Trouble};
use super::rows::Rows;

const PAUSES: (Duration, Duration) = (Duration::from_millis(50), Duration::from_secs(2));
/// How often a task that waits for its writer looks at whether it should stop.
const GLANCE: Duration = Duration::from_millis(50);

pub enum Order {
    /// Connect now, to find mistakes early and to fence off the writer's earlier attempts.
    Open(Option<String>),
    /// Write for good.
    Write(Rows),
    /// Write and undo.
    Try(Arc<Rows>, String),
    /// Write, and leave the transaction open until [`Order::Commit`].
    Begin(Arc<Rows>, Receipt),
    Commit,
}

type Outcome = Result<Vec<Refusal>, Trouble>;

/// A task's end of the thread. `Write`, `Try` and `Commit` each have one outcome, and any order may have an error.
pub struct Writer {
    orders: SyncSender<Order>,
    outcomes: Receiver<Outcome>,
    stopped: Arc<AtomicBool>,
}

impl Writer {
    /// Unless it `may_skip`, a refusal of a row that a checkpoint holds is an error.
    pub fn start(destination: impl Destination, may_skip: bool, context: &Context) -> Result<Self> {
        // At most an `Open`, a `Begin` and its `Commit` wait at once.
        let ((orders, inbox), (outbox, outcomes)) = (mpsc::sync_channel(3), mpsc::sync_channel(2));
        let (stopped, waker) = (Arc::default(), context.waker());
        let patience = Patience { obstacle: context.obstacle(), stopped: Arc::clone(&stopped) };
        let mut desk = Desk { destination, inbox, patience, may_skip };
        std::thread::Builder::new().name("writer".into()).spawn(move || {
            while let Ok(order) = desk.inbox.recv() {
                if let Some(outcome) = desk.carry_out(order).transpose() {
                    drop(outbox.send(outcome));
                    waker.wake_by_ref();
                }
            }
            desk.destination.close();
        })?;
        Ok(Self { orders, outcomes, stopped })
    }

    pub fn order(&self, order: Order) -> Result {
        self.orders.send(order).map_err(|_| gone())
    }

    /// The next outcome, if it comes within `limit`.
    pub fn outcome(&self, limit: Duration) -> Result<Option<Vec<Refusal>>> {
        match self.outcomes.recv_timeout(limit) {
            Ok(outcome) => outcome.map(Some).map_err(Error::fatal),
            Err(RecvTimeoutError::Timeout) => Ok(None),
            Err(RecvTimeoutError::Disconnected) => Err(gone()),
        }
    }

    /// Waits for the next outcome, for as long as the task runs.
    pub fn wait(&self, context: &Context) -> Result<Vec<Refusal>> {
        loop {
            if let Some(refusals) = self.outcome(GLANCE)? {
                return Ok(refusals);
            }
            if context.is_stopping() {
                return Err(Error::unavailable("it was stopped while it wrote; its next attempt will finish that"));
            }
        }
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.stopped.store(true, Relaxed);
    }
}

fn gone() -> Error {
    Error::new("its writing thread has ended")
}

/// The thread's end.
struct Desk<D> {
    destination: D,
    inbox: Receiver<Order>,
    patience: Patience,
    may_skip: bool,
}

impl<D: Destination> Desk<D> {
    fn carry_out(&mut self, order: Order) -> Result<Option<Vec<Refusal>>, Trouble> {
        match order {
            Order::Open(writer) => self.persist(writer.as_deref(), |_| Ok(None)),
            Order::Write(rows) => self.persist(None, |desk| desk.write_and_end(&rows, true)),
            Order::Try(rows, writer) => self.persist(Some(&writer), |desk| desk.write_and_end(&rows, false)),
            Order::Begin(rows, receipt) => self.transact(&rows, &receipt).map(Some),
            // Its `Begin` has failed, and said so.
            Order::Commit => Ok(None),
        }
    }

    fn write_and_end(&mut self, rows: &Rows, commits: bool) -> Result<Option<Vec<Refusal>>, Trouble> {
        let refusals = self.destination.write(rows, None, &self.patience)?;
        self.destination.end(commits, &self.patience).map(|()| Some(refusals))
    }

    /// Writing while the checkpoint is being saved leaves little to do once it is complete.
    fn transact(&mut self, rows: &Rows, receipt: &Receipt) -> Outcome {
        let mut may_commit = false;
        self.persist(Some(&receipt.writer), |desk| {
            let refusals = desk.destination.write(rows, Some(receipt), &desk.patience)?;
            if let Some(Refusal { cause, .. }) = refusals.first().filter(|_| !desk.may_skip) {
                let advice = "Mend the cause and activate the topology, or set `on_error: skip`";
                return Err(Trouble::Lasting(format!("{cause}. {advice}")));
            }
            if !std::mem::replace(&mut may_commit, true) {
                desk.patience.obstacle.clear();
                let Ok(Order::Commit) = desk.inbox.recv() else { return Err(Trouble::Stopped) };
            }
            desk.destination.end(true, &desk.patience).map(|()| refusals)
        })
    }

    fn persist<T>(
        &mut self,
        writer: Option<&str>,
        mut work: impl FnMut(&mut Self) -> Result<T, Trouble>,
    ) -> Result<T, Trouble> {
        let (began, mut pause) = (Instant::now(), PAUSES.0);
        loop {
            // A task that has been replaced must not take the destination back from its successor.
            if self.patience.stopped.load(Relaxed) {
                return Err(Trouble::Stopped);
            }
            let result = self.destination.open(writer, &self.patience).and_then(|()| work(self));
            match result.inspect_err(|_| self.destination.close()) {
                Err(Trouble::Passing(cause)) => self.patience.check(began, || cause)?,
                result => {
                    self.patience.obstacle.clear();
                    return result;
                }
            }
            std::thread::sleep(pause);
            pause = PAUSES.1.min(pause * 2);
        }
    }
}
