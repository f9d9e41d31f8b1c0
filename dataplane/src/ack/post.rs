//! Carries acks and notices to the spouts. They need no credit, so a slow bolt never delays them.

use std::sync::Arc;

use gale_topology::TaskId;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::Root;
use crate::flow::bell::Bell;

/// The most that a mailbox holds. Beyond it mail is dropped, and its trees time out.
const MOST_ACKS: usize = 1 << 22;
const MOST_NOTICES: usize = 1 << 18;
/// A bolt sends its acks when it has this many, without waiting to be idle.
const ACK_BATCH: usize = 1024;

/// News for a spout other than an ack.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Notice {
    /// A bolt failed a tuple of this tree.
    Failed(Root, String),
    /// A tuple of this tree was lost through no fault of its own.
    Lost(Root),
    /// Restart this tree's time-out.
    Extend(Root),
    /// A link broke, so any open tree may have lost a tuple or an ack.
    AllLost,
    /// A loop is filling up: pause briefly. It lapses by itself, so it cannot get stuck.
    Hold,
    /// A bolt waits for another system, which is no fault of any tuple: put time-outs off.
    Stalled,
    /// This checkpoint has begun. It is for the other workers rather than for a spout.
    Checkpoint(u64),
    /// The result of a call that this spout task emitted.
    Answer { task: TaskId, call: u64, text: Arc<str> },
}

#[derive(Default)]
pub(crate) struct Mail {
    /// Values to XOR into trees.
    pub acks: Vec<(Root, u64)>,
    pub notices: Vec<Notice>,
}

impl Mail {
    pub fn is_empty(&self) -> bool {
        self.acks.is_empty() && self.notices.is_empty()
    }

    pub fn clear(&mut self) {
        self.acks.clear();
        self.notices.clear();
    }
}

/// The mail for one spout task, or for all those behind one link.
pub(crate) struct Mailbox {
    mail: Mutex<Mail>,
    bell: Arc<Bell>,
    local: bool,
}

impl Mailbox {
    pub fn new(bell: Arc<Bell>, local: bool) -> Arc<Self> {
        Arc::new(Self { mail: Mutex::default(), bell, local })
    }

    fn deliver(&self, acks: &[(Root, u64)], notices: impl ExactSizeIterator<Item = Notice>) {
        let mut mail = self.mail.lock();
        if mail.acks.len() + acks.len() <= MOST_ACKS {
            mail.acks.extend_from_slice(acks);
        }
        if mail.notices.len() + notices.len() <= MOST_NOTICES {
            mail.notices.extend(notices);
        }
        drop(mail);
        self.bell.ring();
    }

    /// Replaces `mail` with what has arrived.
    pub fn collect(&self, mail: &mut Mail) {
        mail.clear();
        std::mem::swap(mail, &mut self.mail.lock());
    }
}

/// Where each spout task's mail goes.
#[derive(Default)]
pub(crate) struct Directory {
    /// Those of the links come first.
    pub mailboxes: Vec<Arc<Mailbox>>,
    /// A mailbox's index, for each task id that is a spout's.
    pub by_task: Vec<Option<usize>>,
}

impl Directory {
    #[inline]
    fn find(&self, task: TaskId) -> Option<usize> {
        *self.by_task.get(task as usize)?
    }

    fn mailbox_of(&self, task: TaskId) -> &[Arc<Mailbox>] {
        self.find(task).map_or(&[], |index| &self.mailboxes[index..=index])
    }

    /// Sends a notice at once: to its tree's spout, or else to all. `relay` lets it leave this worker.
    pub fn notify(&self, notice: &Notice, relay: bool) {
        let addressees = match notice {
            Notice::Failed(root, _) | Notice::Lost(root) | Notice::Extend(root) => self.mailbox_of(root.task()),
            Notice::Answer { task, .. } => self.mailbox_of(*task),
            Notice::AllLost | Notice::Hold | Notice::Stalled => &self.mailboxes,
            Notice::Checkpoint(_) => &self.mailboxes[..self.mailboxes.partition_point(|mailbox| !mailbox.local)],
        };
        for mailbox in addressees.iter().filter(|mailbox| mailbox.local || relay) {
            mailbox.deliver(&[], std::iter::once(notice.clone()));
        }
    }
}

/// The acks that a task has not sent yet.
pub(crate) struct AckBuffer {
    pub directory: Arc<Directory>,
    /// By mailbox.
    unsent: Vec<Vec<(Root, u64)>>,
    count: usize,
    /// Whether a final result is among them. Nobody waits for its ack, but its loss must be noticed.
    has_final: bool,
}

impl AckBuffer {
    pub fn new(directory: Arc<Directory>) -> Self {
        Self { unsent: vec![Vec::new(); directory.mailboxes.len()], directory, count: 0, has_final: false }
    }

    #[inline]
    pub fn add(&mut self, root: Root, edges: u64) {
        let Some(index) = self.directory.find(root.task()) else {
            self.has_final |= root == Root::FINAL;
            return;
        };
        let unsent = &mut self.unsent[index];
        match unsent.last_mut() {
            Some((last, folded)) if *last == root => *folded ^= edges,
            _ => {
                unsent.push((root, edges));
                self.count += 1;
            }
        }
    }

    pub fn is_full(&self) -> bool {
        self.count >= ACK_BATCH
    }

    pub fn send(&mut self) {
        self.has_final = false;
        if std::mem::take(&mut self.count) > 0 {
            for (acks, mailbox) in self.unsent.iter_mut().zip(&self.directory.mailboxes) {
                if !acks.is_empty() {
                    mailbox.deliver(acks, std::iter::empty());
                    acks.clear();
                }
            }
        }
    }

    /// Has the trees replayed instead, because the work that the acks stand for was not saved.
    /// Returns whether a final result, which cannot be replayed, was among them.
    pub fn retract(&mut self) -> bool {
        self.count = 0;
        for (root, _) in self.unsent.iter_mut().flat_map(|acks| acks.drain(..)) {
            self.directory.notify(&Notice::Lost(root), true);
        }
        std::mem::take(&mut self.has_final)
    }
}
