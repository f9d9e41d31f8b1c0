//! A spout that emits what a test gives it, and remembers what became of each tuple.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::Waker;

use gale_dataplane::PackError;
use parking_lot::Mutex;

use crate::rows::OwnedRow;
use crate::{Context, Error, Next, Result, Row, Spout, SpoutOutput, Topology};

/// A test's end of a spout, from [`Topology::feed`]. A tuple that fails is not replayed, unless the topology has a
/// retry limit and reads the spout's dead letters.
#[derive(Clone, Default)]
pub struct Feed(Arc<Mutex<Shared>>);

#[derive(Default)]
struct Shared {
    waiting: VecDeque<(u64, Result<OwnedRow, PackError>)>,
    sent: u64,
    ended: bool,
    acked: Vec<u64>,
    failed: Vec<u64>,
    waker: Option<Waker>,
}

impl Topology {
    /// Adds a spout with these fields that a test feeds by hand, for a topology that runs in this process.
    pub fn feed(&mut self, id: &str, fields: impl IntoIterator<Item: Into<String>>) -> Feed {
        let feed = Feed::default();
        let shared = Arc::clone(&feed.0);
        self.spout(id, move || FedSpout(Arc::clone(&shared))).emits(fields);
        feed
    }
}

impl Feed {
    /// Queues a tuple, and returns its number. They count from 0.
    pub fn send(&self, row: impl Row) -> u64 {
        let mut shared = self.0.lock();
        let number = shared.sent;
        shared.sent += 1;
        shared.waiting.push_back((number, OwnedRow::new(row)));
        shared.waker.iter().for_each(Waker::wake_by_ref);
        number
    }

    /// Ends the input, after the tuples that have been sent.
    pub fn end(&self) {
        let mut shared = self.0.lock();
        shared.ended = true;
        shared.waker.iter().for_each(Waker::wake_by_ref);
    }

    /// The numbers of the tuples that have been fully processed, in that order.
    pub fn acked(&self) -> Vec<u64> {
        self.0.lock().acked.clone()
    }

    /// The numbers of the tuples that have failed or timed out, in that order.
    pub fn failed(&self) -> Vec<u64> {
        self.0.lock().failed.clone()
    }
}

struct FedSpout(Arc<Mutex<Shared>>);

impl Spout for FedSpout {
    fn open(&mut self, context: &mut Context) -> Result {
        self.0.lock().waker = Some(context.waker());
        Ok(())
    }

    fn next(&mut self, out: &mut SpoutOutput<'_>) -> Result<Next> {
        let mut shared = self.0.lock();
        let Some((number, row)) = shared.waiting.pop_front() else {
            return Ok(if shared.ended { Next::End } else { Next::Wait });
        };
        out.emit_with_id(number, row.map_err(Error::fatal)?);
        Ok(Next::Poll)
    }

    fn ack(&mut self, number: u64, _: &mut SpoutOutput<'_>) -> Result {
        self.0.lock().acked.push(number);
        Ok(())
    }

    fn fail(&mut self, number: u64, out: &mut SpoutOutput<'_>) -> Result {
        out.give_up(number);
        self.0.lock().failed.push(number);
        Ok(())
    }

    fn may_block(&self) -> bool {
        false
    }
}
