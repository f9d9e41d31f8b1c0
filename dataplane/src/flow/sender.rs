//! What a task keeps for one lane that it sends on: the batch being filled, and any that wait for credit.

use std::collections::VecDeque;

use gale_topology::TaskId;

use super::lane::{Marker, Message, Tx};

/// Where a lane lies in relation to the topology's loops.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Course {
    /// Its ends are in no loop together.
    Open,
    /// It leads onward inside a loop.
    Looping,
    /// It closes a loop. It never holds its sender back, or the loop could deadlock.
    Back,
}

pub(crate) struct Sender {
    pub open: Vec<u8>,
    /// The size at which `open` needs attention.
    pub limit: usize,
    /// Identifies the stream and anchors of the run that `open` ends with; 0 if there is none.
    pub run: u64,
    /// Whether the outbox lists this lane as having something unsent.
    pub listed: bool,
    pub task: TaskId,
    pub course: Course,
    backlog: VecDeque<Message>,
    backlog_bytes: usize,
    tx: Tx,
}

impl Sender {
    pub fn new(tx: Tx, task: TaskId, course: Course) -> Self {
        let backlog = VecDeque::new();
        Self { open: Vec::new(), limit: 0, run: 0, listed: false, task, course, backlog, backlog_bytes: 0, tx }
    }

    /// Whether a full batch or a marker waits to leave.
    #[inline]
    pub fn is_stalled(&self) -> bool {
        !self.backlog.is_empty()
    }

    pub fn backlog_bytes(&self) -> usize {
        self.backlog_bytes
    }

    pub fn has_unsent(&self) -> bool {
        self.is_stalled() || !self.open.is_empty()
    }

    /// The size of a full batch: half the credit, so that one is filled while another is consumed.
    pub fn full_size(&self, batch_bytes: usize) -> usize {
        if self.is_stalled() { batch_bytes } else { batch_bytes.min(self.tx.window() / 2) }
    }

    /// Sends as much of the backlog as there is credit for.
    pub fn retry(&mut self) {
        while let Some(message) = self.backlog.pop_front_if(|message| self.tx.may_send(message.bytes() > 0)) {
            self.backlog_bytes -= message.bytes();
            self.tx.send(message);
        }
    }

    /// Sends the open batch if there is credit for it, and says whether it left.
    pub fn flush(&mut self) -> bool {
        self.retry();
        let leaves = !self.is_stalled() && !self.open.is_empty() && self.tx.may_send(true);
        if leaves {
            let batch = self.close();
            self.tx.send(batch);
        }
        leaves
    }

    /// Moves the open batch to the backlog.
    pub fn seal(&mut self) {
        if !self.open.is_empty() {
            self.backlog_bytes += self.open.len();
            let batch = self.close();
            self.backlog.push_back(batch);
        }
    }

    pub fn mark(&mut self, marker: Marker) {
        self.seal();
        // Markers must not pile up on a lane that is stalled.
        self.backlog.pop_back_if(|last| match last {
            Message::Marker(Marker::Time(_)) => matches!(marker, Marker::Time(_)),
            last => matches!(last, Message::Marker(last) if *last == marker),
        });
        self.backlog.push_back(Message::Marker(marker));
        self.retry();
    }

    pub fn discard(&mut self) {
        self.backlog.clear();
        self.backlog_bytes = 0;
    }

    fn close(&mut self) -> Message {
        self.run = 0;
        Message::Batch(std::mem::take(&mut self.open))
    }
}
