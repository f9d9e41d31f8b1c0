//! The queries that wait for one bolt task, which answers them between batches.

use std::collections::VecDeque;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, OnceLock};

use gale_wire::request::{Query, Reading, Refusal};
use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::flow::bell::Bell;

const MOST_WAITING: usize = 256;

type Answer = Result<Reading, Refusal>;

#[derive(Default)]
pub(crate) struct Questions {
    /// The task's executor.
    pub bell: OnceLock<Arc<Bell>>,
    waiting: Mutex<VecDeque<(Arc<Query>, oneshot::Sender<Answer>)>>,
    any: AtomicBool,
}

impl Questions {
    pub(super) fn ask(&self, query: &Arc<Query>) -> Result<oneshot::Receiver<Answer>, Refusal> {
        let mut waiting = self.waiting.lock();
        waiting.retain(|(_, reply)| !reply.is_closed());
        if waiting.len() >= MOST_WAITING {
            return Err(Refusal::Crowded(format!("{MOST_WAITING} queries are already waiting for one task")));
        }
        let (reply, answer) = oneshot::channel();
        waiting.push_back((Arc::clone(query), reply));
        self.any.store(true, SeqCst);
        self.bell.get().into_iter().for_each(|bell| bell.ring());
        Ok(answer)
    }

    /// Answers the oldest, so that tuples get a turn between two long scans. Says whether there was one.
    pub fn answer_one(&self, answer: impl FnOnce(&Query) -> Answer) -> bool {
        if !self.any.load(SeqCst) {
            return false;
        }
        let mut waiting = self.waiting.lock();
        let oldest = waiting.pop_front();
        self.any.store(!waiting.is_empty(), SeqCst);
        drop(waiting);
        if let Some((query, reply)) = oldest.filter(|(_, reply)| !reply.is_closed()) {
            drop(reply.send(answer(&query)));
        }
        true
    }
}
