//! Held tuples that no spout can replay. A checkpoint saves them, and a restore gives them to the bolt again.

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
