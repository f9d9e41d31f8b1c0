//! The trees that a task's emitted tuples join.

use super::Root;

pub(crate) struct Anchors {
    roots: Vec<Root>,
    /// Changes with `roots`. It leaves room for a stream's index.
    version: u64,
    /// The XOR of the edges made since it was last taken.
    edges: u64,
    random: fastrand::Rng,
}

impl Anchors {
    const VERSION_STEP: u64 = 1 << 16;

    pub fn new() -> Self {
        Self { roots: Vec::new(), version: Self::VERSION_STEP, edges: 0, random: fastrand::Rng::new() }
    }

    /// Identifies a run on this stream under the current anchors. It is never 0.
    #[inline(always)]
    pub fn run(&self, stream: usize) -> u64 {
        self.version + stream as u64
    }

    /// Edges that have not been taken are forgotten: they were made under no anchor.
    #[inline]
    pub fn set(&mut self, roots: impl ExactSizeIterator<Item = Root>) {
        self.edges = 0;
        if roots.len() > 0 || !self.roots.is_empty() {
            self.version += Self::VERSION_STEP;
            self.roots.clear();
            self.roots.extend(roots);
        }
    }

    #[inline]
    pub fn roots(&self) -> &[Root] {
        &self.roots
    }

    /// A new edge in the anchors' trees.
    #[inline]
    pub fn new_edge(&mut self) -> u64 {
        let edge = self.random.u64(..);
        self.edges ^= edge;
        edge
    }

    #[inline]
    pub fn take_edges(&mut self) -> u64 {
        std::mem::take(&mut self.edges)
    }
}
