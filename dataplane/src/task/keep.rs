//! What a worker keeps from one attempt to the next.
//!
//! A checkpoint cannot restore a spout that does not rewind or a bolt that keeps its own state, so their
//! instances live on. Whatever they may hold from their context must therefore live on too.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::mpsc::SyncSender;

use gale_topology::TaskId;
use parking_lot::Mutex;

use super::WakeFlag;
use super::monitor::Monitor;
use super::source::Source;
use crate::flow::bell::Bell;

#[derive(Default)]
pub(crate) struct Keep {
    /// By each executor's first task.
    pub bells: BTreeMap<TaskId, Arc<Bell>>,
    /// A component may be tied to its thread, so the same one runs its executor in every attempt.
    pub threads: BTreeMap<TaskId, SyncSender<Box<dyn FnOnce() + Send>>>,
    pub tasks: BTreeMap<TaskId, (Arc<WakeFlag>, Arc<Monitor>)>,
    pub(super) bolts: BTreeMap<TaskId, super::bolt::Survivor>,
    /// The trees of the spouts that do not rewind.
    pub(super) sources: BTreeMap<TaskId, Arc<Mutex<Source>>>,
    pub(super) spouts: BTreeMap<TaskId, super::spout::Survivor>,
}
