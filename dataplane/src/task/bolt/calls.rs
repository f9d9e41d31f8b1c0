//! Calls into the bolt, and what follows from its errors.

use std::sync::Arc;
use std::time::Duration;

use gale_topology::Recovery;

use super::requests::is_call_among_other_work;
use super::{BoltTask, Stage, Survivor};
use crate::ack::Root;
use crate::api::error::Severity;
use crate::task::feed::Feed;
use crate::task::guard::{catch_panic, drop_guarded};
use crate::{Bolt, Error, Output, Result};

const SHORTEST_TICK: Duration = Duration::from_millis(1);

impl BoltTask {
    pub(super) fn build(&mut self) {
        let mut context = self.life.context.clone();
        let survivor = context.job.keep.lock().bolts.remove(&context.task);
        if let Some(Survivor { bolt, tick, closed }) = survivor {
            self.adopt(bolt);
            (self.tick, self.stage) =
                (tick, if closed && self.bolt.is_some() { Stage::Closed } else { Stage::Running });
            return;
        }
        self.life.start_with_latest_settings();
        let prepared = catch_panic(|| {
            let mut bolt = context.job.factory.bolt(&context.component_to_build()?)?;
            bolt.prepare(&mut context)?;
            Ok(bolt)
        });
        match prepared {
            Ok(bolt) => {
                self.set_tick(context.tick);
                self.adopt(bolt);
            }
            Err(error) => self.life.note_false_start("prepare", &error, self.out.acked()),
        }
    }

    fn set_tick(&mut self, period: Option<Duration>) {
        let period = period.map(|period| period.max(SHORTEST_TICK));
        self.tick = period.and_then(|period| Some((period, self.life.control.now().checked_add(period)?)));
    }

    pub(super) fn take_up_settings(&mut self) {
        let (period, bolt) = (self.tick.map(|(period, _)| period), self.bolt.as_mut());
        let open = bolt.filter(|_| self.stage != Stage::Closed);
        let told = self.life.tell_amendment((period, None), |context| open.map_or(Ok(()), |bolt| bolt.update(context)));
        if let Some(context) = told.filter(|context| context.tick != period) {
            self.set_tick(context.tick);
        }
    }

    /// Gives an instance its state, and takes it on.
    fn adopt(&mut self, mut bolt: Box<dyn Bolt>) {
        let extras = self.saver.inherited_extras();
        match self.saver.endow(bolt.as_mut()).and_then(|()| self.restore_results(&extras.pending)) {
            Ok(()) => {
                self.finished |= extras.finished;
                self.out.watermark = self.out.watermark.max(extras.watermark.unwrap_or(i64::MIN));
                self.times.iter_mut().for_each(|times| times.reached = times.reached.max(extras.watermark));
                (self.bolt, self.drained_at) = (Some(bolt), None);
            }
            Err(error) => {
                self.life.note_false_start("its restore", &error, self.out.acked());
                drop_guarded(bolt);
            }
        }
    }

    /// Runs a callback other than `execute`, and says whether it succeeded.
    pub(super) fn call(&mut self, name: &str, callback: impl FnOnce(&mut dyn Bolt, &mut Output) -> Result) -> bool {
        let from_state = name == "finish" || self.life.context.component().traits.stateful;
        let anchor = Some(Root::FINAL).filter(|_| from_state && self.recovery() == Recovery::Replay);
        let Some(bolt) = self.bolt.as_mut().filter(|_| self.stage != Stage::Closed) else { return false };
        self.unsent_since.get_or_insert(self.out.now);
        self.out.outbox.anchors.set(anchor.into_iter());
        let result = catch_panic(|| callback(bolt.as_mut(), &mut self.out));
        self.out.outbox.anchors.set(std::iter::empty());
        self.times.iter_mut().for_each(|times| times.emitted(None, self.out.outbox.take_event_time()));
        let Err(error) = with_emit_fault(result, &mut self.out) else { return true };
        let message = self.life.record(name, &error);
        // No input will be replayed to make up for what this call did not do.
        if from_state && self.recovery() != Recovery::None {
            self.out.loss = Some(message.clone());
        }
        self.recover(&error, &message);
        false
    }

    /// Asks the bolt a question that cannot fail.
    pub(super) fn ask<T>(&self, question: impl FnOnce(&dyn Bolt) -> T) -> Option<T> {
        self.bolt.as_deref().and_then(|bolt| catch_panic(|| Ok(question(bolt))).ok())
    }

    pub(super) fn execute(&mut self) -> bool {
        let waits_for_idle = self.times.as_ref().is_some_and(|times| times.is_overdue(self.out.now));
        let is_stopped = self.life.dead || self.out.loss.is_some() || self.out.outbox.is_blocked() || waits_for_idle;
        if self.cursor.is_none() || is_stopped || self.ask(Bolt::is_ready) == Some(false) {
            return false;
        }
        let (Some(bolt), Some(cursor)) = (&mut self.bolt, &mut self.cursor) else { return false };
        let (index, control) = (cursor.lane, Arc::clone(&self.life.control));
        let lane = &self.inbox.lanes[index];
        let mut feed = Feed { cursor, inputs: &lane.inputs, sender: lane.task, pulse: &control.pulse };
        let result = catch_panic(|| bolt.execute_batch(&mut feed, &mut self.out));
        let error = with_emit_fault(result, &mut self.out).err();
        let message = error.as_ref().map(|error| self.life.record("execute", error));
        let error = error.filter(|_| !is_call_among_other_work(&self.life.context, &self.out));
        feed.pause(&mut self.out, message.as_deref());

        control.note_changes();
        self.times.iter_mut().for_each(|times| times.emitted(Some(index), self.out.outbox.take_event_time()));
        self.unsent_since.get_or_insert(self.out.now);
        let began = std::mem::replace(&mut self.out.now, control.now());
        self.execute_nanos += (self.out.now - began).as_nanos() as u64;
        if let Some(cursor) = self.cursor.take_if(|cursor| cursor.is_done()) {
            self.inbox.finish(index, cursor.batch, self.out.now - cursor.taken_at, &control.pool);
        }
        if let Some((error, message)) = error.zip(message) {
            self.recover(&error, &message);
        }
        true
    }

    fn recover(&mut self, error: &Error, message: &str) {
        if self.recovery() == Recovery::Rollback {
            self.out.loss = Some(message.to_owned());
        } else if error.severity() != Severity::Tuple {
            self.send_acks();
            self.give_up_instance(message);
        }
    }

    pub(super) fn give_up_instance(&mut self, cause: &str) {
        let Some(mut bolt) = self.bolt.take() else { return };
        if !self.saver.stash(bolt.as_mut()) || self.recovery() == Recovery::Rollback {
            self.out.loss = Some(cause.to_owned());
        }
        drop_guarded(bolt);
        let held = std::mem::take(&mut *self.out.dropped.lock());
        self.out.replay_trees(held.into_iter(), cause);
        self.life.plan_rebuild(self.out.acked());
    }

    /// Replaces an instance whose options hold a secret that has been renewed.
    pub(super) fn follow_secrets(&mut self) {
        if self.bolt.is_some() && self.stage == Stage::Running && self.life.takes_renewed_secret() {
            self.send_everything();
            self.give_up_instance("a secret in its options was renewed");
        }
    }

    /// Has the bolt save its work, and only then sends the acks for it.
    pub(super) fn send_acks(&mut self) {
        let open = self.bolt.as_mut().filter(|_| self.stage != Stage::Closed);
        match open.map_or(Ok(()), |bolt| catch_panic(|| bolt.flush())) {
            Ok(()) => self.out.acks.send(),
            Err(error) => {
                let message = self.life.record("flush", &error);
                if self.out.acks.retract() {
                    self.out.loss = Some(message.clone());
                }
                self.give_up_instance(&message);
            }
        }
    }

    pub(super) fn send_everything(&mut self) {
        self.out.outbox.flush();
        if self.unsent_since.take().is_some() {
            self.send_acks();
            self.out.fill_report(&mut self.life.context.monitor.report.lock(), self.execute_nanos);
        }
    }
}

/// Makes a tuple that could not be emitted an error of the call that emitted it.
pub(super) fn with_emit_fault(result: Result, out: &mut Output) -> Result {
    let fault = out.outbox.take_fault();
    result.and(fault.map_or(Ok(()), |fault| Err(Error::with(Severity::Tuple, fault, None))))
}
