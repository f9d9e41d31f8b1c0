//! Tuples that no spout can replay, and that a barrier leaves behind: those that a bolt holds, and those on their
//! way round a loop. A checkpoint saves them, and a restore gives them to the bolt again.

use super::BoltTask;
use crate::ack::Root;
use crate::flow::batch;
use crate::task::feed::Cursor;
use crate::task::saver::{read_pending, write_pending};
use crate::{Error, Result};

impl BoltTask {
    pub(super) fn save_results(&mut self) -> Vec<u8> {
        let mut saved = Vec::new();
        for result in self.out.held_results() {
            let tuple = result.tuple();
            write_pending(&mut saved, &tuple.input().component, &tuple.input().stream, None, tuple.bytes());
        }
        saved
    }

    /// Adds the batch in hand to the checkpoint, if the barrier overtook it on a back edge.
    pub(super) fn save_looping_results(&mut self) {
        let Some(Cursor { lane, batch, .. }) = &self.cursor else { return };
        let (lane, mut at) = (&self.inbox.lanes[*lane], 0);
        let is_overtaken = lane.loops_across(self.saver.passed);
        let Some(saved) = self.saver.pending().filter(|_| is_overtaken) else { return };
        while let Some(run) = batch::read_run(batch, at) {
            let input = lane.inputs.get(run.stream).and_then(Option::as_deref);
            let input = input.filter(|_| run.roots().any(|root| root == Root::FINAL));
            at = run.body;
            while let Some((start, length)) = batch::read_tuple(batch, at) {
                at = start + length;
                if let Some(input) = input {
                    write_pending(saved, &input.component, &input.stream, None, &batch[start..at]);
                }
            }
        }
    }

    pub(super) fn restore_results(&mut self, saved: &[u8]) -> Result {
        for pending in read_pending(saved)? {
            let place = self.inbox.lanes.iter().enumerate().find_map(|(index, lane)| {
                let mut inputs = lane.inputs.iter().map(Option::as_deref);
                let stream = inputs.position(|input| {
                    input.is_some_and(|input| input.component == pending.component && input.stream == pending.stream)
                });
                Some((index, stream?))
            });
            let (lane, stream) = place.ok_or_else(|| {
                Error::fatal(format!(
                    "the checkpoint has tuples for it from `{}`, which it no longer reads",
                    pending.component
                ))
            })?;
            let mut bytes = Vec::new();
            batch::write_run(&mut bytes, stream, fastrand::u64(1..), &[Root::FINAL]);
            batch::write_tuple(&mut bytes, &pending.values);
            self.restored_results.push_back(Cursor::new(lane, bytes, self.out.now));
        }
        Ok(())
    }
}
