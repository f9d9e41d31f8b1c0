//! Where a spout emits.

use std::time::Instant;

use gale_topology::{DEFAULT_STREAM, TaskId};
use parking_lot::{Mutex, MutexGuard};

use crate::task::source::{Address, Source, Tracking};
use crate::{Row, SplitState, Value};

/// Where a spout emits.
///
/// A tuple that cannot be emitted, such as one with the wrong number of fields, fails the topology: carrying on
/// would lose it.
pub struct SpoutOutput<'a> {
    access: Access<'a>,
    pub(crate) emitted: u64,
    /// Whether the spout could go on after its last emit.
    pub(crate) has_room: bool,
    tasks: Vec<TaskId>,
}

enum Access<'a> {
    Exclusive(MutexGuard<'a, Source>),
    /// Locked for each emit, so that the companion thread can work while the spout blocks.
    Shared(&'a Mutex<Source>),
}

impl<'a> SpoutOutput<'a> {
    pub(crate) fn new(source: &'a Mutex<Source>, may_block: bool) -> Self {
        let access = if may_block { Access::Shared(source) } else { Access::Exclusive(source.lock()) };
        Self { access, emitted: 0, has_room: true, tasks: Vec::new() }
    }

    /// Emits on the default stream. Gale keeps a copy, and replays it with back-off until it is fully processed.
    #[inline]
    pub fn emit(&mut self, row: impl Row) {
        row.with_values(|values| self.send(Address { stream: None, task: None }, Tracking::Replayed, values, false));
    }

    /// Emits on the default stream as Storm does: the spout gets one `ack` or `fail` with this id, and replays.
    #[inline]
    pub fn emit_with_id(&mut self, id: u64, row: impl Row) {
        row.with_values(|values| self.send(Address { stream: None, task: None }, Tracking::Id(id), values, false));
    }

    /// Starts a tuple on a named stream, to give it an id or a task.
    pub fn on<'o>(&'o mut self, stream: &'o str) -> SpoutEmission<'o, 'a> {
        SpoutEmission { out: self, address: Address { stream: Some(stream), task: None }, tracking: Tracking::Replayed }
    }

    /// Starts a tuple on the default stream that is never acked, failed or replayed.
    pub fn untracked(&mut self) -> SpoutEmission<'_, 'a> {
        self.on(DEFAULT_STREAM).untracked()
    }

    /// Says which split of the input, such as a partition or a file, the tuples that follow come from. Each
    /// split has its own watermark, so that a fast one does not make the others' records late.
    pub fn read_split(&mut self, split: u64) {
        self.with_source(|source| source.splits.select(split));
    }

    /// Says how the spout stands with a split. Name every split before the first emit.
    pub fn set_split(&mut self, split: u64, state: SplitState) {
        self.with_source(|source| source.set_split(split, state));
    }

    /// Says that a failed id will not be emitted again, so that windows need not wait for it.
    pub fn give_up(&mut self, id: u64) {
        self.with_source(|source| source.give_up(id));
    }

    fn with_source(&mut self, action: impl FnOnce(&mut Source)) {
        match &mut self.access {
            Access::Exclusive(source) => action(source),
            Access::Shared(source) => action(&mut source.lock()),
        }
    }

    /// The time. Under the test kit, it is the test's time.
    pub fn now(&self) -> Instant {
        match &self.access {
            Access::Exclusive(source) => source.control.now(),
            Access::Shared(source) => source.lock().control.now(),
        }
    }

    fn send(&mut self, address: Address<'_>, tracking: Tracking, values: &[Value<'_>], wants_tasks: bool) {
        let mut locked;
        let source = match &mut self.access {
            Access::Exclusive(source) => source,
            Access::Shared(source) => {
                locked = source.lock();
                locked.resume_after_wait();
                &mut locked
            }
        };
        source.emit(address, tracking, values);
        self.emitted += 1;
        self.has_room = source.has_room();
        if wants_tasks {
            self.tasks.clear();
            self.tasks.extend(source.outbox.last_tasks());
        }
    }
}

/// A tuple that a spout is about to emit.
///
/// ```
/// # use gale_dataplane::*;
/// fn emit_order(out: &mut SpoutOutput, offset: u64, item: &str) {
///     out.on("orders").id(offset).emit((item, 1));
/// }
/// ```
#[must_use = "nothing is sent until `emit`"]
pub struct SpoutEmission<'o, 'a> {
    out: &'o mut SpoutOutput<'a>,
    address: Address<'o>,
    tracking: Tracking,
}

impl<'o> SpoutEmission<'o, '_> {
    /// Has the spout told, by one `ack` or `fail` with this id, what became of it. Replay is then the spout's job.
    ///
    /// With `topology.max.retries` and a reader of the `errors` stream, Gale replays it instead, and the spout
    /// gets `ack` once it has been processed or dead-lettered.
    pub fn id(mut self, id: u64) -> Self {
        self.tracking = Tracking::Id(id);
        self
    }

    /// Tracks nothing: if it fails, it is lost.
    pub fn untracked(mut self) -> Self {
        self.tracking = Tracking::None;
        self
    }

    /// Names the task that gets it, on a stream with a direct grouping.
    pub fn direct(mut self, task: TaskId) -> Self {
        self.address.task = Some(task);
        self
    }

    /// Emits it, and returns the tasks that it goes to.
    pub fn emit(self, row: impl Row) -> &'o [TaskId] {
        row.with_values(|values| self.out.send(self.address, self.tracking, values, true));
        &self.out.tasks
    }
}
