//! Drives one bolt instance: its input, ticks, acks, errors and end.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::feed::{Cursor, Feed};
use super::guard::{catch_panic, drop_guarded};
use super::life::Life;
use super::progress::Progress;
use super::{LINGER, Task, WakeFlag, earliest};
use crate::ack::Root;
use crate::ack::post::Notice;
use crate::api::error::Severity;
use crate::control::{Control, Halt};
use crate::flow::inbox::Inbox;
use crate::flow::lane::{Marker, Message};
use crate::{Bolt, Context, Error, Output, Result};

/// How often a crowded loop renews its hold on the spouts.
const HOLD_PERIOD: Duration = Duration::from_millis(20);
const SHORTEST_TICK: Duration = Duration::from_millis(1);

pub(crate) struct BoltTask {
    life: Life,
    bolt: Option<Box<dyn Bolt>>,
    /// Its instance has cleaned up. Only more input, from a replaced worker, builds another.
    closed: bool,
    inbox: Inbox,
    cursor: Option<Cursor>,
    progress: Progress,
    out: Output,
    /// The period, and when the next is due.
    tick: Option<(Duration, Instant)>,
    /// When it first did work whose output or acks have not all been sent.
    unsent_since: Option<Instant>,
    /// The count of executed tuples at the last `drain`.
    drained_at: Option<u64>,
    next_hold: Instant,
    execute_nanos: u64,
}

impl BoltTask {
    pub fn new(
        context: Context,
        control: Arc<Control>,
        wake: Arc<WakeFlag>,
        inbox: Inbox,
        loop_size: usize,
        out: Output,
    ) -> Self {
        Self {
            next_hold: control.now(),
            life: Life::new(context, control, wake),
            bolt: None,
            closed: false,
            progress: Progress::new(inbox.lanes.iter().map(|lane| lane.course), loop_size),
            inbox,
            cursor: None,
            out,
            tick: None,
            unsent_since: None,
            drained_at: None,
            execute_nanos: 0,
        }
    }

    fn take_input(&mut self) {
        while self.cursor.is_none()
            && let Some((lane, message)) = self.inbox.take()
        {
            match message {
                Message::Marker(marker) => self.progress.note(lane, marker),
                Message::Batch(batch) => self.cursor = Some(Cursor::new(lane, batch, self.out.now)),
            }
        }
        if self.cursor.is_some() && std::mem::take(&mut self.closed) {
            self.life.set_ended(None);
        }
    }

    fn build(&mut self) {
        let mut context = self.life.context.clone();
        let built = catch_panic(|| {
            let mut bolt = context.job.factory.bolt(context.component())?;
            bolt.prepare(&mut context)?;
            Ok(bolt)
        });
        match built {
            Ok(bolt) => {
                self.bolt = Some(bolt);
                self.drained_at = None;
                let period = context.tick.map(|period| period.max(SHORTEST_TICK));
                self.tick = period.and_then(|period| Some((period, self.life.control.now().checked_add(period)?)));
            }
            Err(error) => {
                self.life.record("prepare", &error);
                self.life.plan_rebuild(self.out.acked());
            }
        }
    }

    /// Runs a callback other than `execute`.
    fn call(&mut self, name: &str, callback: impl FnOnce(&mut dyn Bolt, &mut Output) -> Result) {
        let Some(bolt) = &mut self.bolt else { return };
        self.unsent_since.get_or_insert(self.out.now);
        let result = catch_panic(|| callback(bolt.as_mut(), &mut self.out));
        if let Err(error) = with_emit_fault(result, &mut self.out) {
            let message = self.life.record(name, &error);
            self.recover(&error, &message);
        }
    }

    fn execute(&mut self) -> bool {
        let (Some(bolt), Some(cursor)) = (&mut self.bolt, &mut self.cursor) else { return false };
        if self.out.outbox.is_blocked() || !catch_panic(|| Ok(bolt.is_ready())).unwrap_or(true) {
            return false;
        }
        let (lane, control) = (&self.inbox.lanes[cursor.lane], Arc::clone(&self.life.control));
        let mut feed = Feed { cursor, inputs: &lane.inputs, sender: lane.task, pulse: &control.pulse };
        let result = catch_panic(|| bolt.execute_batch(&mut feed, &mut self.out));
        let error = with_emit_fault(result, &mut self.out).err();
        let message = error.as_ref().map(|error| self.life.record("execute", error));
        feed.pause(&mut self.out, message.as_deref());

        self.unsent_since.get_or_insert(self.out.now);
        let began = std::mem::replace(&mut self.out.now, control.now());
        self.execute_nanos += (self.out.now - began).as_nanos() as u64;
        if let Some(cursor) = self.cursor.take_if(|cursor| cursor.is_done()) {
            self.inbox.finish(cursor.lane, cursor.batch, self.out.now - cursor.taken_at, &control.pool);
        }
        if let Some((error, message)) = error.zip(message) {
            self.recover(&error, &message);
        }
        true
    }

    fn recover(&mut self, error: &Error, message: &str) {
        if error.severity() != Severity::Tuple {
            self.send_acks();
            self.give_up_instance(message);
        }
    }

    fn give_up_instance(&mut self, cause: &str) {
        let Some(bolt) = self.bolt.take() else { return };
        drop_guarded(bolt);
        let held = std::mem::take(&mut *self.out.dropped.lock());
        self.out.replay_trees(held.into_iter(), cause);
        self.life.plan_rebuild(self.out.acked());
        if self.life.context.component().traits.stateful {
            self.life.lose_results(cause.to_owned());
        }
    }

    /// Has the bolt save its work, and only then sends the acks for it.
    fn send_acks(&mut self) {
        match self.bolt.as_mut().map_or(Ok(()), |bolt| catch_panic(|| bolt.flush())) {
            Ok(()) => self.out.acks.send(),
            Err(error) => {
                let message = self.life.record("flush", &error);
                if self.out.acks.retract() {
                    self.out.lost_final = Some(message.clone());
                }
                self.give_up_instance(&message);
            }
        }
    }

    fn send_everything(&mut self) {
        self.out.outbox.flush();
        if self.unsent_since.take().is_some() {
            self.send_acks();
            self.out.fill_report(&mut self.life.context.monitor.report.lock(), self.execute_nanos);
        }
    }

    fn tick(&mut self) -> bool {
        let now = self.out.now;
        let Some((period, due)) = self.tick.filter(|(_, due)| self.bolt.is_some() && *due <= now) else { return false };
        // Ticks keep their rhythm, but ones that were missed altogether are not made up.
        self.tick = Some((period, if due + period > now { due + period } else { now + period }));
        self.call("tick", |bolt, out| bolt.tick(out));
        true
    }

    /// Acts on the markers received: drains, probes and ends.
    fn advance(&mut self) -> bool {
        let Some(epoch) = self.life.orders.epoch.filter(|epoch| self.progress.has_drained(*epoch)) else {
            return false;
        };
        let executed = self.out.executed();
        if self.bolt.is_some() && self.cursor.is_none() && self.drained_at.replace(executed) != Some(executed) {
            self.call("drain", |bolt, out| bolt.drain(out));
            return true;
        }
        let mut advanced = self.life.announce(Marker::Drain { epoch }, &mut self.out.outbox);
        if self.bolt.as_ref().map_or(!self.closed, |bolt| catch_panic(|| Ok(bolt.is_busy())).unwrap_or(false)) {
            return advanced;
        }
        if let Some(probe) = self.progress.next_probe(epoch, executed + self.out.outbox.emitted()) {
            advanced |= self.life.announce(probe, &mut self.out.outbox);
        }
        if let Some(complete) = self.progress.end(epoch).filter(|_| self.cursor.is_none()) {
            self.close(complete);
            if self.closed && !self.life.dead && self.out.lost_final.is_none() {
                advanced |= self.life.announce(Marker::End { epoch, complete }, &mut self.out.outbox);
                self.life.set_ended(Some(epoch));
            }
        }
        advanced
    }

    /// Errors are fatal here: a new instance would not have the results that this one failed to deliver.
    fn close(&mut self, complete: bool) {
        if complete {
            self.out.outbox.anchors.set(std::iter::once(Root::FINAL));
            self.call("finish", |bolt, out| {
                with_emit_fault(catch_panic(|| bolt.finish(out)), out).map_err(Error::fatal)
            });
            self.out.outbox.anchors.set(std::iter::empty());
        }
        self.send_everything();
        self.call("cleanup", |bolt, _| catch_panic(|| bolt.cleanup()).map_err(Error::fatal));
        if let Some(bolt) = self.bolt.take() {
            drop_guarded(bolt);
            self.closed = true;
        }
    }

    fn hold_spouts_if_crowded(&mut self) {
        if self.out.outbox.is_loop_crowded() && self.out.now >= self.next_hold {
            self.next_hold = self.out.now + HOLD_PERIOD;
            self.out.acks.directory.notify(&Notice::Hold, true);
        }
    }
}

impl Task for BoltTask {
    fn step(&mut self) -> bool {
        if let Some(cause) = self.out.lost_final.take() {
            self.life.lose_results(format!("a final result was lost: {cause}"));
        }
        if self.life.dead {
            return false;
        }
        let _logging_as_task = self.life.span.clone().entered();
        self.out.now = self.life.control.now();
        self.out.dropped.lock().clear();
        self.life.follow_orders(&mut self.out.outbox);
        self.out.outbox.judge_rate(self.out.now);
        self.out.outbox.retry();
        self.hold_spouts_if_crowded();
        self.take_input();

        if self.bolt.is_none() && !self.closed && self.out.now >= self.life.rebuild_at {
            self.build();
            return true;
        }
        let mut worked = self.tick();
        if self.life.wake.take() {
            self.call("woken", |bolt, out| bolt.woken(out));
            worked = true;
        }
        worked |= self.advance();
        worked |= self.execute();

        if self.unsent_since.is_some_and(|since| self.out.now - since >= LINGER) {
            self.send_everything();
        } else if self.out.acks.is_full() {
            self.send_acks();
        }
        worked
    }

    fn rest(&mut self) -> Option<Instant> {
        if self.life.dead {
            return None;
        }
        let _logging_as_task = self.life.span.clone().entered();
        // A task that waits for credit will soon have more to add to its other batches.
        let lingers = self.unsent_since.filter(|_| self.out.outbox.is_blocked()).map(|since| since + LINGER);
        let was_blocked = self.out.outbox.is_blocked();
        if lingers.is_none() {
            self.send_everything();
        }
        let goes_on = was_blocked != self.out.outbox.is_blocked() || self.out.lost_final.is_some();
        earliest([
            lingers,
            goes_on.then_some(self.out.now),
            self.tick.filter(|_| self.bolt.is_some()).map(|(_, due)| due),
            (self.bolt.is_none() && !self.closed).then_some(self.life.rebuild_at),
            self.out.outbox.is_loop_crowded().then_some(self.next_hold),
        ])
    }

    fn halt(&mut self, halt: Halt) {
        let _logging_as_task = self.life.span.clone().entered();
        if halt == Halt::CleanUp {
            self.send_everything();
            self.call("cleanup", |bolt, _| bolt.cleanup());
        }
        self.bolt.take().into_iter().for_each(drop_guarded);
    }
}

/// Makes a tuple that could not be emitted an error of the call that emitted it.
fn with_emit_fault(result: Result, out: &mut Output) -> Result {
    let fault = out.outbox.take_fault();
    result.and(fault.map_or(Ok(()), |fault| Err(Error::with(Severity::Tuple, fault, None))))
}
