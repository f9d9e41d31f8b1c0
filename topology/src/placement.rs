//! Which worker runs each executor, and which node runs each worker.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::{TaskId, Topology};

/// A thread that runs some tasks of one component.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Executor {
    /// The component's id.
    pub component: String,
    /// Its tasks.
    pub tasks: Range<TaskId>,
}

/// One worker process.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WorkerSlot {
    /// The name of the node that runs it.
    pub node: String,
    /// Its threads.
    pub executors: Vec<Executor>,
}

/// Where all of a topology runs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Placement {
    /// A worker is known by its index here, which it keeps when it moves to another node.
    pub workers: Vec<WorkerSlot>,
}

impl Placement {
    /// Everything in one worker, on a node named `local`.
    pub fn single(topology: &Topology) -> Self {
        Self { workers: vec![WorkerSlot { node: "local".to_owned(), executors: topology.executors() }] }
    }
}
