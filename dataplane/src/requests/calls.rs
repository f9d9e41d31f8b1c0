//! The open DRPC calls of one spout task.

use std::collections::BTreeMap;
use std::task::Waker;

use gale_wire::request::Refusal;
use parking_lot::Mutex;
use tokio::sync::oneshot;

/// Storm's `drpc.queue.size`.
const MOST_OPEN: usize = 128;

pub(crate) struct Calls(Mutex<Book>);

struct Book {
    open: BTreeMap<u64, oneshot::Sender<Result<String, Refusal>>>,
    /// The arguments of those that the spout has yet to emit.
    unsent: BTreeMap<u64, String>,
    last_id: u64,
    spout: Option<Waker>,
}

impl Default for Calls {
    fn default() -> Self {
        // A late answer, or one kept in a checkpoint, must not reach the callers of a later process.
        let last_id = fastrand::u64(..u64::MAX / 2);
        Self(Mutex::new(Book { open: BTreeMap::new(), unsent: BTreeMap::new(), last_id, spout: None }))
    }
}

/// Forgets a call when its caller stops waiting.
struct Open<'a>(&'a Calls, u64);

impl Drop for Open<'_> {
    fn drop(&mut self) {
        let mut book = self.0.0.lock();
        book.open.remove(&self.1);
        book.unsent.remove(&self.1);
    }
}

impl Calls {
    pub(super) async fn make(&self, args: String) -> Result<String, Refusal> {
        let (reply, answer) = oneshot::channel();
        let _open = self.open(args, reply)?;
        answer.await.map_err(|_| Refusal::restarting())?
    }

    fn open(&self, args: String, reply: oneshot::Sender<Result<String, Refusal>>) -> Result<Open<'_>, Refusal> {
        let mut book = self.0.lock();
        if book.open.len() >= MOST_OPEN {
            return Err(Refusal::Crowded(format!("{MOST_OPEN} calls are already waiting for one task of the spout")));
        }
        let id = book.last_id + 1;
        book.last_id = id;
        book.open.insert(id, reply);
        book.unsent.insert(id, args);
        let spout = book.spout.clone();
        drop(book);
        spout.into_iter().for_each(Waker::wake);
        Ok(Open(self, id))
    }

    pub(super) fn wake_with(&self, spout: Waker) {
        self.0.lock().spout = Some(spout);
    }

    /// The id and arguments of the oldest call that has not been emitted.
    pub(super) fn take_unsent(&self) -> Option<(u64, String)> {
        self.0.lock().unsent.pop_first()
    }

    /// The tree with this id has failed or, if there is no cause, was lost.
    pub fn fail(&self, id: u64, cause: Option<&str>) {
        self.refuse(id, || cause.map_or_else(Refusal::restarting, |cause| Refusal::Failed(cause.to_owned())));
    }

    /// The tree with this id has timed out.
    pub fn time_out(&self, id: u64, cause: &str) {
        self.refuse(id, || Refusal::TimedOut(format!("the call failed: {cause} (topology.message.timeout.secs)")));
    }

    /// Every spout's failures come here, so an id that is no call's costs only a look.
    fn refuse(&self, id: u64, refusal: impl FnOnce() -> Refusal) {
        let reply = self.0.lock().open.remove(&id);
        drop(reply.map(|reply| reply.send(Err(refusal()))));
    }

    /// Ends a call. Whatever comes for it later is dropped.
    pub fn settle(&self, id: u64, outcome: Result<String, Refusal>) {
        let reply = self.0.lock().open.remove(&id);
        drop(reply.map(|reply| reply.send(outcome)));
    }
}
