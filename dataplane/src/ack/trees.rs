//! One spout task's table of trees. It does no I/O, and time is passed in, in microseconds.

use std::collections::VecDeque;

use gale_topology::TaskId;

use super::{MOST_TREES, Root};

/// A tree's place in the table, which it keeps through replays.
pub(crate) type Slot = usize;

struct Entry<T> {
    /// Changes with each opening, so that news of an earlier tree in this slot is ignored.
    root: Root,
    open: bool,
    edges: u64,
    born: u64,
    /// When its time-out started.
    touched: u64,
    payload: T,
}

pub(crate) struct Trees<T> {
    task: TaskId,
    /// Differs between tables, so that acks meant for a task's earlier life miss.
    first_generation: u64,
    entries: Vec<Entry<T>>,
    free: Vec<Slot>,
    /// The earliest birth among the trees completed since the last sweep.
    oldest_completed: u64,
    /// The same for recent sweeps, with their times.
    history: VecDeque<(u64, u64)>,
}

impl<T: Default> Trees<T> {
    pub fn new(task: TaskId, first_generation: u64) -> Self {
        let (entries, free, history) = Default::default();
        Self { task, first_generation, entries, free, oldest_completed: u64::MAX, history }
    }

    /// Slots in use: open trees, and closed ones that have not been released.
    pub fn len(&self) -> usize {
        self.entries.len() - self.free.len()
    }

    /// A slot, whose payload is as its last user left it; `None` if the table is full.
    #[inline]
    pub fn claim(&mut self) -> Option<Slot> {
        self.free.pop().or_else(|| {
            let slot = self.entries.len();
            let root = Root::new(self.task, self.first_generation, slot);
            let entry = Entry { root, open: false, edges: 0, born: 0, touched: 0, payload: T::default() };
            (slot < MOST_TREES).then(|| self.entries.push(entry)).map(|()| slot)
        })
    }

    #[inline]
    pub fn release(&mut self, slot: Slot) {
        self.entries[slot].open = false;
        self.free.push(slot);
    }

    #[inline]
    pub fn payload(&mut self, slot: Slot) -> &mut T {
        &mut self.entries[slot].payload
    }

    pub fn payloads(&mut self) -> impl Iterator<Item = &mut T> {
        self.entries.iter_mut().map(|entry| &mut entry.payload)
    }

    /// Starts a tree in a claimed slot.
    #[inline]
    pub fn open(&mut self, slot: Slot, now: u64) -> Root {
        let entry = &mut self.entries[slot];
        (entry.root, entry.open, entry.edges, entry.born, entry.touched) = (entry.root.successor(), true, 0, now, now);
        entry.root
    }

    #[inline]
    fn find(&mut self, root: Root) -> Option<&mut Entry<T>> {
        self.entries.get_mut(root.slot()).filter(|entry| entry.open && entry.root == root)
    }

    /// Adds or acks edges. If that completes the tree, closes it and returns its slot and time of birth.
    #[inline]
    pub fn toggle(&mut self, root: Root, edges: u64) -> Option<(Slot, u64)> {
        let entry = self.find(root)?;
        entry.edges ^= edges;
        if entry.edges != 0 {
            return None;
        }
        entry.open = false;
        let born = entry.born;
        self.oldest_completed = self.oldest_completed.min(born);
        Some((root.slot(), born))
    }

    /// Closes a tree that is still open.
    pub fn fail(&mut self, root: Root) -> Option<Slot> {
        self.find(root)?.open = false;
        Some(root.slot())
    }

    pub fn fail_all(&mut self) -> Vec<Slot> {
        self.close_where(|_| true)
    }

    pub fn extend(&mut self, root: Root, now: u64) {
        if let Some(entry) = self.find(root) {
            entry.touched = now;
        }
    }

    /// Closes the trees that have timed out.
    ///
    /// A tree is spared while trees no younger than it are still completing: it is queued, not lost, and
    /// replaying it would only lengthen the queue.
    pub fn sweep(&mut self, now: u64, timeout: u64) -> Vec<Slot> {
        self.history.push_back((now, std::mem::replace(&mut self.oldest_completed, u64::MAX)));
        while self.history.pop_front_if(|(at, _)| now - *at >= timeout).is_some() {}
        let progress = self.history.iter().map(|(_, born)| *born).min().unwrap_or(u64::MAX);
        self.close_where(|entry| now.saturating_sub(entry.touched) >= timeout && entry.born < progress)
    }

    fn close_where(&mut self, closes: impl Fn(&Entry<T>) -> bool) -> Vec<Slot> {
        let open = self.entries.iter_mut().enumerate().filter(|(_, entry)| entry.open && closes(entry));
        open.map(|(slot, entry)| {
            entry.open = false;
            slot
        })
        .collect()
    }
}
