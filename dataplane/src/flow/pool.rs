//! A worker's recycled batch buffers.

use parking_lot::Mutex;

/// Memory for one buffer on each of a worker's lanes. With many lanes, batches shrink to stay near it.
const LANE_BUDGET: usize = 8 << 20;
const SMALLEST_BATCH: usize = 1 << 10;
const LARGEST_BATCH: usize = 32 << 10;
/// The most memory kept for reuse.
const SPARE_BYTES: usize = 16 << 20;
/// Room for the tuple that takes a batch past its size.
const SLACK: usize = 512;

pub(crate) struct Pool {
    batch_bytes: usize,
    spare: Mutex<Vec<Vec<u8>>>,
}

impl Pool {
    pub fn new(lanes: usize) -> Self {
        Self { batch_bytes: (LANE_BUDGET / lanes.max(1)).clamp(SMALLEST_BATCH, LARGEST_BATCH), spare: Mutex::default() }
    }

    /// The size at which a batch is full.
    pub fn batch_bytes(&self) -> usize {
        self.batch_bytes
    }

    pub fn take(&self) -> Vec<u8> {
        let spare = self.spare.lock().pop();
        spare.unwrap_or_else(|| Vec::with_capacity(self.batch_bytes + SLACK))
    }

    pub fn give(&self, mut buffer: Vec<u8>) {
        if buffer.capacity() <= 2 * (self.batch_bytes + SLACK) {
            buffer.clear();
            let mut spare = self.spare.lock();
            if spare.len() * self.batch_bytes < SPARE_BYTES {
                spare.push(buffer);
            }
        }
    }
}
