//! What a bolt does about barriers and the end of its input.

use gale_topology::Recovery;

use super::calls::with_emit_fault;
use super::{BoltTask, Stage};
use crate::ack::Root;
use crate::flow::lane::Marker;
use crate::task::guard::catch_panic;
use crate::task::saver::{Extras, Saver};
use crate::{Bolt, Error, Result};

impl BoltTask {
    /// Commits, cuts and saves, as far as each is due.
    pub(super) fn checkpoint(&mut self) -> bool {
        if !self.life.control.takes_checkpoints() || self.bolt.is_none() {
            return false;
        }
        let completed = self.life.orders.completed;
        self.with_saver("commit", |saver, bolt| saver.commit(bolt, completed));
        // A barrier that follows `End` stays behind the final results, so that all of a bolt's tasks are on the
        // same side of their end, and a result that always fails is not taken for progress.
        let ends_first = self.stage == Stage::Running && self.progress.has_ended_outside_loops();
        let cuts = self.inbox.is_aligned() && !ends_first && self.is_ready_for_barrier();
        if cuts {
            self.cut();
        }
        let is_whole = !self.inbox.awaits_loop(self.saver.passed);
        self.with_saver("a checkpoint", |saver, bolt| saver.save_more(bolt, is_whole)).unwrap_or(false) || cuts
    }

    /// A kill that does not wait can fall between a cut and the news of its checkpoint.
    pub(super) fn settle_staged(&mut self) {
        if let Some(last) = self.life.control.orders().last_ever {
            self.with_saver("commit", |saver, bolt| saver.commit(bolt, last).and_then(|()| saver.abort(bolt)));
        }
    }

    fn with_saver<T>(
        &mut self,
        doing: &str,
        action: impl FnOnce(&mut Saver, &mut (dyn Bolt + 'static)) -> Result<T>,
    ) -> Option<T> {
        let bolt = self.bolt.as_mut().filter(|_| !self.life.dead && self.out.loss.is_none())?;
        action(&mut self.saver, bolt.as_mut())
            .map_err(|error| self.out.loss = Some(self.life.record(doing, &error)))
            .ok()
    }

    /// Where no tree is tracked, nothing would bring back the work that a busy bolt has in hand.
    fn is_ready_for_barrier(&self) -> bool {
        self.recovery() != Recovery::Rollback || self.ask(Bolt::is_busy) != Some(true)
    }

    fn cut(&mut self) {
        let (cut, since) = (self.life.orders.cut, self.life.control.now());
        if self.stage == Stage::Running {
            self.call("before_checkpoint", |bolt, out| bolt.before_checkpoint(out));
        }
        self.send_everything();
        let watermark = self.times.as_ref().and_then(|times| times.reached);
        let (extras, closed) =
            (Extras { finished: self.finished, watermark, pending: self.save_results() }, self.stage == Stage::Closed);
        if self.with_saver("a checkpoint", |saver, bolt| saver.cut(bolt, cut, extras, closed, since)).is_some() {
            self.out.outbox.mark(Marker::Barrier { checkpoint: cut.checkpoint });
            self.inbox.resume();
            self.save_looping_results();
        }
    }

    /// Drains, probes, finishes and closes, as far as the markers received allow.
    pub(super) fn advance(&mut self) -> bool {
        let Some(epoch) = self.life.orders.epoch.filter(|epoch| self.progress.has_drained(*epoch)) else {
            return false;
        };
        let executed = self.out.executed();
        if self.stage == Stage::Running
            && self.bolt.is_some()
            && self.cursor.is_none()
            && self.drained_at.replace(executed) != Some(executed)
        {
            self.call("drain", |bolt, out| bolt.drain(out));
            return true;
        }
        let mut advanced = self.life.announce(Marker::Drain { epoch }, &mut self.out.outbox);
        if self.bolt.is_none() || self.stage == Stage::Running && self.ask(Bolt::is_busy) == Some(true) {
            return advanced;
        }
        if let Some(probe) = self.progress.next_probe(epoch, executed + self.out.outbox.emitted()) {
            advanced |= self.life.announce(probe, &mut self.out.outbox);
        }
        match self.progress.end(epoch).filter(|_| self.cursor.is_none()) {
            Some(complete) => self.end(epoch, complete) || advanced,
            None => advanced,
        }
    }

    fn end(&mut self, epoch: u64, complete: bool) -> bool {
        if self.stage == Stage::Running {
            // The event timers all fire before `finish`.
            if complete && std::mem::replace(&mut self.out.watermark, i64::MAX) != i64::MAX {
                return true;
            }
            // Errors are fatal here: a new instance would not have the results that this one failed to deliver.
            if complete && !self.finished {
                self.has_news = true;
                self.finished = self.call("finish", |bolt, out| {
                    with_emit_fault(catch_panic(|| bolt.finish(out)), out).map_err(Error::fatal)
                });
            }
            // It emits nothing after `End`, so this is the call for its last checkpoint.
            if self.life.control.takes_checkpoints() && !self.life.dead {
                self.call("before_checkpoint", |bolt, out| bolt.before_checkpoint(out));
            }
            self.send_everything();
            if !self.check_for_loss() || self.bolt.is_none() {
                return true;
            }
            self.stage = Stage::Ended(self.life.last_checkpoint_after(self.saver.passed));
        }
        let mut advanced =
            self.life.announce(Marker::End { epoch, complete, has_news: self.has_news }, &mut self.out.outbox);
        if matches!(self.stage, Stage::Ended(checkpoint) if checkpoint <= self.saver.committed()) {
            advanced = self.call("cleanup", |bolt, _| catch_panic(|| bolt.cleanup()).map_err(Error::fatal));
            self.stage = Stage::Closed;
            // It has executed them and cleaned up without an error, and a rollback would end the same way.
            if std::mem::take(&mut *self.out.dropped.lock()).contains(&Root::FINAL) {
                self.life.context.report_error("it cleaned up without acking some final results");
            }
        }
        if self.stage == Stage::Closed && !self.life.dead {
            self.life.set_ended(Some(epoch));
        }
        advanced
    }
}
