//! A spout's trees and checkpoints.
//!
//! A spout that rewinds saves its open tuples with its position, and emits them again after a restore. One that
//! does not keeps each completed tree until a checkpoint holds its effects, and only then acks it.

use std::time::Duration;

use gale_topology::Recovery;

use super::{Address, MOST_KEPT_BYTES, Outcome, Source, Tracking};
use crate::checkpoint::blob::Section;
use crate::flow::lane::Marker;
use crate::task::saver::{self, PendingTuple, read_pending, write_pending};
use crate::{Result, Row};

/// The spout pauses while this many completed trees wait for a checkpoint.
pub(super) const MOST_UNCOMMITTED: usize = 1 << 20;

impl Source {
    /// Completed trees that wait for a checkpoint.
    pub(super) fn backlog(&self) -> usize {
        self.uncommitted.len() + self.committing.len()
    }

    pub(in crate::task) fn pass_barrier(&mut self, checkpoint: u64) {
        self.passed = checkpoint;
        self.committing.append(&mut self.uncommitted);
        self.outbox.mark(Marker::Barrier { checkpoint });
    }

    /// A spout that does not rewind has nothing to save, so its barriers need not wait for `next` to return.
    pub(super) fn follow_checkpoints(&mut self) {
        if let Some(orders) = self.control.new_orders(&mut self.orders_version).filter(|_| !self.rules.rewinds) {
            self.commit(orders.completed);
            if orders.cut.checkpoint > self.passed {
                self.flush();
                self.pass_barrier(orders.cut.checkpoint);
                self.control
                    .deposit(Section { header: saver::header(&self.context), segments: Vec::new() }, Duration::ZERO);
            }
        }
        if !self.uncommitted.is_empty() {
            self.control.note_changes();
            if self.uncommitted.len() >= MOST_UNCOMMITTED / 4 || self.kept_bytes >= MOST_KEPT_BYTES / 2 {
                self.control.want_checkpoint(self.passed + 1);
            }
        }
    }

    fn commit(&mut self, completed: u64) {
        if self.passed <= completed {
            for slot in std::mem::take(&mut self.committing) {
                self.outcomes.extend(self.trees.payload(slot).id.map(Outcome::Acked));
                self.release(slot);
            }
            self.committed = self.passed;
            self.context.monitor.set_committed(self.committed, &self.control);
        }
    }

    /// Carries on with the lanes of a new attempt, and fails every tree whose effects its checkpoint lacks.
    pub(in crate::task) fn rewire(&mut self, mut next: Self) {
        self.commit(next.passed);
        // Oldest first, so that they are emitted again in about their order.
        let mut lost = std::mem::take(&mut self.committing);
        lost.append(&mut self.uncommitted);
        lost.append(&mut self.trees.fail_all());
        std::mem::swap(self, &mut next);
        let old = next;
        (self.trees, self.replays, self.kept_bytes, self.outcomes) =
            (old.trees, old.replays, old.kept_bytes, old.outcomes);
        (self.listening, self.splits, self.wave) = (old.listening, old.splits, old.wave.restarted());
        self.started = old.started;
        self.read_clock();
        lost.into_iter().for_each(|slot| self.fail(slot, None));
    }

    /// Publishes the figures that the next checkpoint holds, and returns the tuples whose trees have not completed.
    pub(in crate::task) fn prepare_barrier(&mut self) -> Vec<u8> {
        if self.context.topology().recovery == Recovery::Rollback && !self.rules.tracked {
            // No tree says that a tuple has been processed; its checkpoint does.
            self.counts.acked = self.outbox.emitted();
        }
        self.flush();
        let mut saved = Vec::new();
        for pending in self.trees.payloads().filter(|pending| pending.kept) {
            let stream = &self.outbox.streams[pending.stream].declared.name;
            write_pending(&mut saved, &self.context.component().id, stream, pending.task, &pending.values);
        }
        saved
    }

    pub(in crate::task) fn restore_pending(&mut self, saved: &[u8]) -> Result {
        for PendingTuple { stream, task, values, .. } in read_pending(saved)? {
            values.with_values(|values| self.track(Address { stream: Some(stream), task }, Tracking::Replayed, values));
        }
        // They belong to no split that is being read now.
        self.outbox.take_event_time();
        Ok(())
    }
}
