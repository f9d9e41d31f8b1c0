//! Acking: Storm's XOR trees, each kept by the spout task that owns its root.

pub(crate) mod anchors;
pub(crate) mod post;
#[cfg(test)]
mod tests;
pub(crate) mod trees;

use gale_topology::TaskId;
use serde::{Deserialize, Serialize};

/// Names a tree: the owning task, then a generation and a slot in that task's table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Root(pub u64);

const SLOT_BITS: u32 = 22;
const TASK_SHIFT: u32 = 48;
const GENERATION_MASK: u64 = (1 << (TASK_SHIFT - SLOT_BITS)) - 1;

/// The most trees that one task can have open.
pub(crate) const MOST_TREES: usize = 1 << SLOT_BITS;

impl Root {
    /// Anchors what bolts emit from their state. No spout can replay it, so its failure is the topology's.
    pub const FINAL: Self = Self(0);

    fn new(task: TaskId, generation: u64, slot: usize) -> Self {
        Self(u64::from(task) << TASK_SHIFT | (generation & GENERATION_MASK) << SLOT_BITS | slot as u64)
    }

    fn successor(self) -> Self {
        Self::new(self.task(), (self.0 >> SLOT_BITS) + 1, self.slot())
    }

    #[inline]
    pub fn task(self) -> TaskId {
        (self.0 >> TASK_SHIFT) as TaskId
    }

    #[inline]
    fn slot(self) -> usize {
        self.0 as usize & (MOST_TREES - 1)
    }
}
