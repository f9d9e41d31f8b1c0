//! Waking whoever has work, and telling them which lane has it.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::time::Instant;

use parking_lot::{Condvar, Mutex};
use tokio::sync::Notify;

/// Wakes an executor's threads or a link's task. Ringing costs no system call unless one of them sleeps.
#[derive(Default)]
pub(crate) struct Bell {
    rings: AtomicU64,
    sleepers: AtomicU32,
    lock: Mutex<()>,
    threads: Condvar,
    task: Option<Notify>,
}

impl Bell {
    pub fn for_task() -> Self {
        Self { task: Some(Notify::new()), ..Self::default() }
    }

    pub fn ring(&self) {
        if let Some(task) = &self.task {
            return task.notify_one();
        }
        self.rings.fetch_add(1, SeqCst);
        if self.sleepers.load(SeqCst) > 0 {
            drop(self.lock.lock());
            self.threads.notify_all();
        }
    }

    /// Read this before looking for work, and pass it to [`Self::sleep`], so that no ring is missed.
    pub fn rings(&self) -> u64 {
        self.rings.load(SeqCst)
    }

    pub fn sleep(&self, rings_seen: u64, until: Option<Instant>) {
        let mut guard = self.lock.lock();
        self.sleepers.fetch_add(1, SeqCst);
        if self.rings() == rings_seen {
            match until {
                Some(until) => drop(self.threads.wait_until(&mut guard, until)),
                None => self.threads.wait(&mut guard),
            }
        }
        self.sleepers.fetch_sub(1, SeqCst);
    }

    /// Whether a thread sleeps until this rings.
    pub fn is_waited_on(&self) -> bool {
        self.sleepers.load(Relaxed) > 0
    }

    /// Waits on a bell made by [`Self::for_task`].
    pub async fn rung(&self) {
        if let Some(task) = &self.task {
            task.notified().await;
        }
    }
}

/// Which of many lanes need attention, so that their owner does not scan them all.
pub(crate) struct ReadySet(Box<[AtomicU64]>);

impl ReadySet {
    pub fn new(lanes: usize) -> Arc<Self> {
        Arc::new(Self((0..lanes.div_ceil(64)).map(|_| AtomicU64::new(0)).collect()))
    }

    /// Clears the set, visiting each lane that was in it.
    pub fn drain(&self, mut visit: impl FnMut(usize)) {
        for (index, word) in self.0.iter().enumerate().filter(|(_, word)| word.load(Relaxed) != 0) {
            let mut bits = word.swap(0, SeqCst);
            while bits != 0 {
                visit(index * 64 + bits.trailing_zeros() as usize);
                bits &= bits - 1;
            }
        }
    }
}

/// How to call one end of a lane.
pub(crate) struct Port {
    pub bell: Arc<Bell>,
    /// The owner's set and the lane's index in it.
    pub entry: Option<(Arc<ReadySet>, usize)>,
}

impl Port {
    pub fn call(&self) {
        if let Some((set, index)) = &self.entry {
            set.0[index / 64].fetch_or(1 << (index % 64), SeqCst);
        }
        self.bell.ring();
    }
}
