//! A lane: a single-producer ring from one task to another, and the credit that comes back.
//!
//! Between workers a link stands at the far end of a ring in each, and relays messages and credit.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use rtrb::{Consumer, Producer, RingBuffer};
use serde::{Deserialize, Serialize};

use super::bell::Port;
use super::credit::FIRST_WINDOW;
use crate::time::Watermark;

/// Messages that a sender may have unconsumed on one lane.
pub(crate) const DEPTH: usize = 12;

pub(crate) enum Message {
    Batch(Vec<u8>),
    Marker(Marker),
}

impl Message {
    /// The credit that it takes. Markers take none, but keep their place among the batches.
    pub fn bytes(&self) -> usize {
        match self {
            Self::Batch(batch) => batch.len(),
            Self::Marker(_) => 0,
        }
    }
}

/// What a task says about everything that it sent before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Marker {
    /// Only replays can follow: release held tuples.
    Drain { epoch: u64 },
    /// Nothing follows. The input is `complete` unless the topology was killed. If it `has_news`, final results that
    /// an earlier run emitted are out of date, also in the tasks that got none of it.
    End { epoch: u64, complete: bool, has_news: bool },
    /// Everything before it belongs to this checkpoint, and nothing after it.
    Barrier { checkpoint: u64 },
    /// How far event time has come.
    Time(Watermark),
    /// The tuples that follow are out of their source's order, until the next [`Self::Time`].
    Mixed,
    /// One round of a loop's search for its own end, with the last round in which any of its tasks worked.
    Probe { epoch: u64, round: u64, last_busy: u64 },
}

/// An amount that has passed some point on a lane.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Tally {
    pub messages: u64,
    pub bytes: u64,
}

impl Tally {
    pub fn add(&mut self, bytes: usize) {
        self.messages += 1;
        self.bytes += bytes as u64;
    }

    pub fn plus(self, other: Self) -> Self {
        Self { messages: self.messages.saturating_add(other.messages), bytes: self.bytes.saturating_add(other.bytes) }
    }

    pub fn minus(self, other: Self) -> Self {
        Self { messages: self.messages.saturating_sub(other.messages), bytes: self.bytes.saturating_sub(other.bytes) }
    }
}

struct Shared {
    messages_consumed: AtomicU64,
    bytes_consumed: AtomicU64,
    window: AtomicUsize,
    sender_waits: AtomicBool,
    sender: Port,
    receiver: Port,
}

pub(crate) fn lane(capacity: usize, sender: Port, receiver: Port) -> (Tx, Rx) {
    let (ring, consumer) = RingBuffer::new(capacity);
    let shared = Arc::new(Shared {
        messages_consumed: AtomicU64::new(0),
        bytes_consumed: AtomicU64::new(0),
        window: AtomicUsize::new(FIRST_WINDOW),
        sender_waits: AtomicBool::new(false),
        sender,
        receiver,
    });
    (
        Tx { ring, shared: Arc::clone(&shared), sent: Tally::default() },
        Rx { ring: consumer, shared, taken: Tally::default() },
    )
}

/// A lane's sending end.
pub(crate) struct Tx {
    ring: Producer<Message>,
    shared: Arc<Shared>,
    pub sent: Tally,
}

impl Tx {
    pub fn consumed(&self) -> Tally {
        Tally { messages: self.shared.messages_consumed.load(SeqCst), bytes: self.shared.bytes_consumed.load(SeqCst) }
    }

    /// The bytes that may be unconsumed before the next batch has to wait.
    pub fn window(&self) -> usize {
        self.shared.window.load(SeqCst)
    }

    /// Asks to be called when the receiver next consumes something.
    pub fn call_on_credit(&self) {
        self.shared.sender_waits.store(true, SeqCst);
    }

    /// Whether a message may leave now. If not, the sender is called when that may have changed.
    pub fn may_send(&self, needs_credit: bool) -> bool {
        let has_room = || {
            let unconsumed = self.sent.minus(self.consumed());
            unconsumed.messages < DEPTH as u64 && (!needs_credit || unconsumed.bytes < self.window() as u64)
        };
        has_room() || {
            self.call_on_credit();
            has_room()
        }
    }

    /// Returns false if the ring is full, which [`Self::may_send`] rules out.
    pub fn send(&mut self, message: Message) -> bool {
        let bytes = message.bytes();
        let sent = self.ring.push(message).is_ok();
        if sent {
            self.sent.add(bytes);
            self.shared.receiver.call();
        }
        sent
    }
}

/// A lane's receiving end.
pub(crate) struct Rx {
    ring: Consumer<Message>,
    shared: Arc<Shared>,
    pub taken: Tally,
}

impl Rx {
    pub fn take(&mut self) -> Option<Message> {
        let message = self.ring.pop().ok()?;
        self.taken.add(message.bytes());
        Some(message)
    }

    pub fn is_empty(&self) -> bool {
        self.ring.is_empty()
    }

    pub fn granter(&self) -> Granter {
        Granter(Arc::clone(&self.shared))
    }

    /// Returns the credit for everything taken so far.
    pub fn release(&self, window: usize) {
        self.shared.grant(self.taken, window);
    }
}

/// Returns credit on behalf of a receiver in another worker.
pub(crate) struct Granter(Arc<Shared>);

impl Granter {
    pub fn grant(&self, consumed: Tally, window: usize) {
        self.0.grant(consumed, window);
    }
}

impl Shared {
    fn grant(&self, consumed: Tally, window: usize) {
        self.window.store(window, SeqCst);
        self.bytes_consumed.store(consumed.bytes, SeqCst);
        self.messages_consumed.store(consumed.messages, SeqCst);
        if self.sender_waits.swap(false, SeqCst) {
            self.sender.call();
        }
    }
}
