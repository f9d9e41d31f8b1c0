//! Waits for a child's pipes, so that a bolt's executor never does.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::task::Waker;
use std::thread;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};

/// The longest wait for a pipe. A task looks at its child at least this often.
pub(super) const PULSE: Duration = Duration::from_millis(250);

/// Waits until one of the pipes is ready or closed, or for `limit`.
pub(super) fn wait(pipes: &mut [PollFd<'_>], limit: Duration) {
    // An interrupted wait is only a shorter one.
    _ = poll(pipes, Some(&Timespec::try_from(limit).unwrap_or_default()));
}

/// A thread that wakes a task when a pipe is ready. It ends soon after this is dropped.
pub(super) struct Watcher(SyncSender<Duration>);

impl Watcher {
    pub fn start(pipe: BorrowedFd<'_>, ready: PollFlags, waker: Waker) -> io::Result<Self> {
        let pipe = pipe.try_clone_to_owned()?;
        let (orders, pauses) = sync_channel(1);
        thread::Builder::new().name("shell-watcher".to_owned()).spawn(move || {
            for pause in pauses {
                thread::sleep(pause);
                wait(&mut [PollFd::from_borrowed_fd(pipe.as_fd(), ready)], PULSE);
                waker.wake_by_ref();
            }
        })?;
        Ok(Self(orders))
    }

    /// Has the task woken once: when the pipe is ready after this pause, or else after a [`PULSE`].
    pub fn watch(&self, pause: Duration) {
        // If the channel is full, a wake is coming anyway.
        _ = self.0.try_send(pause);
    }
}
