//! Drives one spout instance: when it is opened, called, told of its trees, and closed.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use gale_topology::Recovery;
use gale_wire::worker::Mode;
use parking_lot::Mutex;

use super::companion::Companion;
use super::guard::{catch_panic, drop_guarded};
use super::life::Life;
use super::pacing::Pacing;
use super::saver::{Extras, Saver};
use super::source::{Outcome, Source};
use super::{Task, earliest};
use crate::api::error::Severity;
use crate::control::{Halt, Orders};
use crate::flow::lane::Marker;
use crate::{Error, Next, Result, Spout, SpoutOutput};

/// The most calls to `next` between two looks at the clock and the mail.
const CALLS_IN_A_TURN: u32 = 512;

struct Instance {
    /// First, so that its listener has stopped before the spout is dropped.
    companion: Option<Companion>,
    spout: Box<dyn Spout>,
    may_block: bool,
    has_listener: bool,
    active: bool,
    /// Tuples a second for the whole spout.
    rate: Option<f64>,
    pacing: Pacing,
}

/// An instance on its way to the next attempt.
pub(super) struct Survivor {
    instance: Option<Instance>,
    exhausted: bool,
    closed: bool,
}

pub(crate) struct SpoutTask {
    life: Life,
    saver: Saver,
    source: Arc<Mutex<Source>>,
    instance: Option<Instance>,
    has_stepped: bool,
    exhausted: bool,
    /// Whether the checkpoint that it started from came after the end of its input.
    had_finished: bool,
    /// It has sent `End`, and closes once it has committed this checkpoint.
    last_checkpoint: Option<u64>,
    /// Its instance has closed, and is kept only for its positions.
    closed: bool,
    /// Whether the source had room at the last look.
    has_room: bool,
    emitted: u64,
    outcomes: Vec<Outcome>,
}

impl SpoutTask {
    pub fn new(life: Life, saver: Saver, source: Source) -> Self {
        let mut keep = life.context.job.keep.lock();
        let source = match keep.sources.get(&life.context.task) {
            Some(kept) => {
                kept.lock().rewire(source);
                Arc::clone(kept)
            }
            None => Arc::new(Mutex::new(source)),
        };
        if !life.context.component().traits.rewinds {
            keep.sources.insert(life.context.task, Arc::clone(&source));
        }
        drop(keep);
        Self {
            life,
            saver,
            source,
            instance: None,
            has_stepped: false,
            exhausted: false,
            had_finished: false,
            last_checkpoint: None,
            closed: false,
            has_room: false,
            emitted: 0,
            outcomes: Vec::new(),
        }
    }

    /// The last attempt's instance is free only now: it may have been blocked in `next` until its thread got here.
    fn adopt_survivor(&mut self) {
        if !std::mem::replace(&mut self.has_stepped, true)
            && let Some(survivor) = self.life.context.job.keep.lock().spouts.remove(&self.life.context.task)
        {
            Survivor { instance: self.instance, exhausted: self.exhausted, closed: self.closed } = survivor;
        }
    }

    fn rewinds(&self) -> bool {
        self.life.context.component().traits.rewinds
    }

    /// One that rewinds is opened even while inactive, because checkpoints need its positions.
    fn should_open(&self) -> bool {
        self.instance.is_none() && !self.closed && (self.should_emit() || self.rewinds())
    }

    /// Whether it has emitted anything that the last final results lack. Only a spout that rewinds can know.
    fn has_news(&self) -> bool {
        self.rewinds() && (!self.had_finished || self.emitted > 0)
    }

    fn should_emit(&self) -> bool {
        let Orders { linked, preparing, .. } = self.life.orders;
        let may_start = linked && preparing == 0 || self.instance.as_ref().is_some_and(|instance| instance.active);
        self.life.orders.mode == Mode::Active && may_start && !self.closed
    }

    fn open(&mut self) {
        let mut context = self.life.context.clone();
        self.life.start_with_latest_settings();
        let opened = catch_panic(|| {
            let mut spout = context.job.factory.spout(&context.component_to_build()?)?;
            spout.open(&mut context)?;
            let Extras { pending, finished, .. } = self.saver.inherited_extras();
            self.had_finished = finished;
            self.saver.endow(spout.as_mut())?;
            self.source.lock().restore_pending(&pending)?;
            let (rate, pacing) = (context.rate, Pacing::of(&context, self.life.control.now())?);
            let (listener, may_block) = (spout.listener(), spout.may_block());
            let has_listener = listener.is_some();
            let companion = (has_listener || may_block && !self.life.control.is_stepped())
                .then(|| Companion::start(Arc::clone(&self.source), Arc::clone(&self.life.wake.bell), listener));
            Ok(Instance {
                companion: companion.transpose()?,
                spout,
                may_block,
                has_listener,
                active: false,
                rate,
                pacing,
            })
        });
        match opened {
            Ok(instance) => self.instance = Some(instance),
            Err(error) => self.life.note_false_start("open", &error, self.emitted),
        }
    }

    fn take_up_settings(&mut self, now: Instant) {
        let open = self.instance.as_mut().filter(|_| !self.closed);
        let told = self.life.tell_amendment((None, open.as_ref().and_then(|open| open.rate)), |context| {
            let Some(instance) = open else { return Ok(()) };
            instance.spout.update(context)?;
            // It is called again at once, since what it was waiting for may have changed.
            (instance.rate, instance.pacing) = (context.rate, Pacing::of(context, now)?);
            Ok(())
        });
        if let Some(context) = told {
            self.source.lock().follow_settings(context.settings());
        }
    }

    fn call<T>(
        &mut self,
        name: &str,
        callback: impl FnOnce(&mut dyn Spout, &mut SpoutOutput<'_>) -> Result<T>,
    ) -> Option<T> {
        let instance = self.instance.as_mut().filter(|_| !self.closed)?;
        let mut out = SpoutOutput::new(&self.source, instance.may_block);
        let result = catch_panic(|| callback(instance.spout.as_mut(), &mut out));
        self.emitted += out.emitted;
        drop(out);
        result.inspect_err(|error| self.recover(name, error)).ok()
    }

    fn recover(&mut self, callback: &str, error: &Error) {
        let message = self.life.record(callback, error);
        let is_exact = self.life.context.topology().recovery == Recovery::Rollback;
        if is_exact || self.rewinds() && error.severity() != Severity::Tuple {
            // Only a checkpoint knows a position that agrees with what has been emitted.
            self.life.lose_results(message);
        } else if error.severity() != Severity::Tuple {
            self.give_up_instance();
        }
    }

    fn give_up_instance(&mut self) {
        drop_guarded(self.instance.take());
        self.exhausted = false;
        self.source.lock().forget_ids();
        self.life.plan_rebuild(self.emitted);
    }

    fn follow_mode(&mut self, now: Instant) {
        let wanted = self.should_emit();
        let Some(instance) = self.instance.as_mut().filter(|instance| instance.active != wanted) else { return };
        instance.active = wanted;
        instance.pacing.wake(now);
        match wanted {
            true => self.call("activate", |spout, out| spout.activate(out)),
            false => self.call("deactivate", |spout, out| spout.deactivate(out)),
        };
    }

    /// Calls `ack` and `fail`, and says whether there was a failure among them.
    fn tell_outcomes(&mut self) -> bool {
        let mut outcomes = std::mem::take(&mut self.outcomes);
        let any_failed = outcomes.iter().any(|outcome| matches!(outcome, Outcome::Failed(_)));
        let mut untold = outcomes.drain(..);
        while untold.len() > 0 && self.instance.is_some() && !self.closed && !self.life.dead {
            self.call("ack or fail", |spout, out| {
                untold.try_for_each(|outcome| match outcome {
                    Outcome::Acked(id) => spout.ack(id, out),
                    Outcome::Failed(id) => spout.fail(id, out),
                })
            });
        }
        drop(untold);
        self.outcomes = outcomes;
        any_failed
    }

    fn next_turn(&self) -> Option<Instant> {
        let instance = self.instance.as_ref().filter(|instance| instance.active && self.has_room && !self.exhausted);
        instance?.pacing.due_at()
    }

    fn take_turn(&mut self, now: Instant) {
        let Some(instance) = &mut self.instance else { return };
        let allowance = instance.pacing.allowance(now);
        let (control, before) = (Arc::clone(&self.life.control), self.emitted);
        let beat = control.pulse.load(Relaxed);
        let last_call = self.call("next", |spout, out| {
            for _ in (0..CALLS_IN_A_TURN).take_while(|_| control.pulse.load(Relaxed) == beat) {
                let before = out.emitted;
                if before >= allowance || !out.has_room {
                    break;
                }
                let next = spout.next(out)?;
                if next != Next::Poll || out.emitted == before {
                    return Ok((next, out.emitted == before));
                }
            }
            Ok((Next::Poll, false))
        });
        let (next, idle) = last_call.unwrap_or((Next::Poll, true));
        self.exhausted = next == Next::End;
        self.source.lock().has_started = true;
        if let Some(instance) = &mut self.instance {
            instance.pacing.turn_taken(self.emitted - before, next, idle, control.now());
        }
    }

    /// Commits, cuts and saves for a spout that rewinds. Its source does that for any other.
    fn checkpoint(&mut self) -> Result {
        let finished = !self.has_news() || self.exhausted && self.last_checkpoint.is_some();
        let Some(Instance { spout, .. }) =
            self.instance.as_mut().filter(|_| self.life.context.component().traits.rewinds)
        else {
            return Ok(());
        };
        let Orders { cut, completed, .. } = self.life.orders;
        self.saver.commit(spout.as_mut(), completed)?;
        if cut.checkpoint > self.saver.passed {
            let (mut source, since) = (self.source.lock(), self.life.control.now());
            let extras = Extras { pending: source.prepare_barrier(), finished, ..Extras::default() };
            self.saver.cut(spout.as_mut(), cut, extras, self.closed, since)?;
            source.pass_barrier(cut.checkpoint);
        }
        while self.saver.save_more(spout.as_mut(), true)? {}
        Ok(())
    }

    /// Announces the end of input, and closes the spout once its trees are settled and committed.
    fn wind_down(&mut self) {
        let Some(epoch) = self.life.orders.epoch else { return };
        if !self.exhausted && self.life.orders.mode != Mode::Killed {
            return;
        }
        let mut source = self.source.lock();
        self.life.announce(Marker::Drain { epoch }, &mut source.outbox);
        if !source.is_settled() {
            return;
        }
        source.flush();
        source.stop_watermarks();
        let end = Marker::End { epoch, complete: self.exhausted, has_news: self.has_news() };
        self.life.announce(end, &mut source.outbox);
        let last_checkpoint =
            *self.last_checkpoint.get_or_insert_with(|| self.life.last_checkpoint_after(source.passed));
        let committed = source.committed.max(self.saver.committed());
        drop(source);
        if committed >= last_checkpoint {
            self.close();
            self.life.set_ended(Some(epoch));
        }
    }

    fn close(&mut self) {
        let Some(instance) = self.instance.as_mut().filter(|_| !self.closed) else { return self.closed = true };
        self.closed = true;
        instance.companion = None;
        if let Err(error) = catch_panic(|| instance.spout.close()) {
            self.life.record("close", &error);
        }
    }
}

impl Task for SpoutTask {
    fn step(&mut self) -> bool {
        if self.life.dead {
            return false;
        }
        let _logging_as_task = self.life.span.clone().entered();
        self.adopt_survivor();
        let mut source = self.source.lock();
        self.life.follow_orders(&mut source.outbox);
        source.is_active = self.instance.as_ref().is_some_and(|instance| instance.active) && !self.exhausted;
        let (now, had_mail) = source.tend();
        let fault = source.outbox.take_fault().map(|fault| ("emit", Error::fatal(fault)));
        let error = fault.or(source.error.take());
        let mut any_failed = std::mem::take(&mut source.listening.told_of_failure);
        if !self.instance.as_ref().is_some_and(|instance| instance.has_listener) {
            std::mem::swap(&mut self.outcomes, &mut source.outcomes);
        }
        self.has_room = source.has_room();
        drop(source);

        if let Some((callback, error)) = error {
            self.recover(callback, &error);
            return true;
        }
        if self.instance.is_some() && !self.exhausted && !self.closed && self.life.takes_renewed_secret() {
            self.outcomes.clear();
            self.give_up_instance();
            return true;
        }
        self.take_up_settings(now);
        if self.should_open() && now >= self.life.rebuild_at {
            self.open();
            return true;
        }
        if let Err(error) = self.checkpoint() {
            let message = self.life.record("a checkpoint", &error);
            self.life.lose_results(message);
            return true;
        }
        let (before, had_outcomes) = (self.emitted, !self.outcomes.is_empty());
        self.follow_mode(now);
        any_failed |= self.tell_outcomes();
        self.exhausted &= !any_failed || self.closed;
        if let Some(instance) = self.instance.as_mut().filter(|_| self.life.wake.take() || any_failed) {
            instance.pacing.wake(now);
        }
        // What a callback emitted may have used up the room, or been refused.
        if self.emitted != before || self.life.dead {
            return true;
        }
        if self.next_turn().is_some_and(|due| due <= now) {
            self.take_turn(now);
            return true;
        }
        self.wind_down();
        had_mail || had_outcomes
    }

    fn rest(&mut self) -> Option<Instant> {
        let mut source = self.source.lock();
        // A spout that waits for credit will soon have more to add to its other batches.
        let lingers = Some(source.flush_due()).filter(|_| source.outbox.is_blocked() && source.has_fresh_output());
        if lingers.is_none() {
            source.flush();
        }
        self.has_room = source.has_room();
        let opens = self.should_open();
        let duties = [lingers, source.next_duty(), self.next_turn(), opens.then_some(self.life.rebuild_at)];
        earliest(duties).filter(|_| !self.life.dead)
    }

    fn halt(&mut self, halt: Halt) {
        let _logging_as_task = self.life.span.clone().entered();
        self.adopt_survivor();
        self.source.lock().flush();
        match halt {
            Halt::CleanUp => self.close(),
            Halt::RollBack if !self.rewinds() => {
                let survivor =
                    Survivor { instance: self.instance.take(), exhausted: self.exhausted, closed: self.closed };
                self.life.context.job.keep.lock().spouts.insert(self.life.context.task, survivor);
            }
            Halt::RollBack | Halt::Abandon => (),
        }
        if halt != Halt::RollBack {
            // A source refers to what keeps it.
            self.life.context.job.keep.lock().sources.remove(&self.life.context.task);
        }
        drop_guarded(self.instance.take());
    }
}
